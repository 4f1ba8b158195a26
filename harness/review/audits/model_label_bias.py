"""How well each model judge agrees with people, what it saved them, and whether its errors favour a run."""

import numpy as np

from harness.arrays import Array, kept_offsets
from harness.errors import count, quoted, some
from harness.estimation.estimator import Estimator
from harness.estimation.judges import MIN_CHECKED, Judge, is_favoured
from harness.estimation.to_judge import judgments_saved
from harness.metrics.definitions import pair_accuracy
from harness.metrics.metric import average
from harness.metrics.ranking import rank
from harness.records.comparisons import Number, record
from harness.review.audits.finding import Finding, audit
from harness.review.contest import Contest


@record
class JudgeQuality:
    name: str
    labelled: int
    checked: int  # of those, by a person
    pair_agreement: Number  # the share of a query's pairs of unequal grade that it orders as people do
    kappa: Number  # Cohen's, if it uses the same grades
    leniency: Number  # its mean label less people's, in their grades
    correlation: Number  # with people, beyond what is known without it
    used: bool
    favour: dict[str, Number]  # by configuration, as a share of its scale


@record
class ModelLabels:
    judges: tuple[JudgeQuality, ...]
    odds: dict[str, float]  # the factor by which they move each configuration's unjudged results
    range_share: float  # of the range of assumptions, for the results that they labelled
    judgments_saved: int | None
    prediction_powered: bool


@audit
def model_label_bias(contest: Contest) -> Finding:
    lineup = contest.lineup
    estimator, assisted = contest.estimator, contest.estimator.assistance
    if not lineup.data.evidence.judges.names:
        return Finding.not_assessable("There are no model labels.")
    if not estimator.judges:
        return Finding.not_assessable("No person has judged anything, so the model labels cannot be checked.")
    runs = {name: contest.representative(name) for name in lineup.configurations}
    tops = {name: lineup.discounts(run.ranking) for name, run in runs.items()}
    evidence = ModelLabels(
        judges=tuple(_quality(estimator, judge, tops) for judge in estimator.judges),
        odds={name: assisted.shift(top) for name, top in tops.items()} if assisted else {},
        range_share=assisted.doubt if assisted else 1.0,
        judgments_saved=judgments_saved(assisted, np.abs(contest.discount_gap(contest.winner)), lineup.depth)
        if assisted and contest.winner
        else None,
        prediction_powered=estimator.is_prediction_powered,
    )
    if all(judge.checked < MIN_CHECKED for judge in evidence.judges):
        why = "Too few pairs have both a human and a model label. Have the judged pairs labelled too."
        return Finding.not_assessable(why, evidence)
    faults = {
        name: _shifted(name, evidence.odds[name]) for name in runs if assisted and assisted.is_shifted(tops[name])
    }
    for judge, quality in zip(estimator.judges, evidence.judges, strict=True):
        faults |= {
            name: _favoured(quality, name, runs[name].record.features)
            for name in runs
            if is_favoured(lineup, runs[name], judge)
        }
    if not faults:
        return Finding.clear(
            f"No run is clearly favoured by {some(map(quoted, lineup.data.evidence.judges.names), 3)}.", evidence
        )
    worst = next(name for name in (contest.winner, contest.baseline, *faults) if name in faults)
    cure = (
        "The estimate does not use these labels."
        if assisted is None
        else "Random human judgments correct the interval for that."
        if estimator.is_calibrated
        else "The verdict must hold without model labels too."
    )
    others = f" The errors bear on {count(len(faults) - 1, 'other run')} as well." * (len(faults) > 1)
    action = cure + " Have `to_judge.csv` filled in." * bool(assisted and not estimator.is_calibrated)
    caution = (lambda name: f"{faults[name]} {cure}") if assisted else None
    return Finding.about(contest, list(faults), faults[worst] + others, evidence, action, caution)


def _shifted(name: str, odds: float) -> str:
    side = "higher" if odds > 1 else "lower"
    return f"Model labels rate the unjudged results of {quoted(name)} far {side} than the judged ones suggest."


def _favoured(judge: JudgeQuality, name: str, features: tuple[str, ...]) -> str:
    if judge.name in features:
        return f"The judge {quoted(judge.name)} is a feature of {quoted(name)}."
    side = "above" if (judge.favour[name] or 0) > 0 else "below"
    return f"{quoted(judge.name)} rates the results of {quoted(name)} {side} others that people graded alike."


def _quality(estimator: Estimator, judge: Judge, tops: dict[str, Array]) -> JudgeQuality:
    collection, scale = estimator.lineup.collection, estimator.lineup.data.evidence.deciding.scale
    both = collection.grades.judged & ~np.isnan(judge.labels)
    theirs, ours, enough = judge.labels[both], collection.grades.labels[both], len(judge.checked) >= MIN_CHECKED
    ranking = rank(theirs, kept_offsets(both, collection.offsets))
    ranking = ranking._replace(rows=np.flatnonzero(both)[ranking.rows])
    in_order = np.where(ranking.sizes > 0, pair_accuracy(ranking, collection.grades, None), np.nan)
    given, top = np.unique(judge.labels[~np.isnan(judge.labels)]), scale.best - scale.worst
    if len(given) > 1:
        theirs = (theirs - given[0]) / (given[-1] - given[0]) * top
    same_grades = len(given) > 1 and given[-1] - given[0] == top and not (given % 1).any() and not (ours % 1).any()
    return JudgeQuality(
        name=judge.name,
        labelled=int(np.sum(~np.isnan(judge.labels))),
        checked=int(both.sum()),
        pair_agreement=average(in_order) if enough else None,
        kappa=_kappa(theirs.round().astype(int), ours.astype(int)) if enough and same_grades else None,
        leniency=float(np.mean(theirs - ours)) if enough and len(given) > 1 else None,
        correlation=judge.correlation if enough else None,
        used=judge.is_useful and estimator.assistance is not None,
        favour={name: judge.favour(top > 0)[0] for name, top in tops.items()},
    )


def _kappa(first: Array, second: Array) -> float:
    grades = max(first.max(), second.max()) + 1
    by_chance = np.bincount(first, minlength=grades) @ np.bincount(second, minlength=grades) / len(first) ** 2
    return float((np.mean(first == second) - by_chance) / max(1 - by_chance, 1e-9))
