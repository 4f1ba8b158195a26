"""From an interval to an outcome, and what may overrule it."""

from dataclasses import replace

import numpy as np
import pytest
from review.handmade import as_given, as_trained, at_one, duels, hits, loaded, pooled, scoring
from support import contest_of, table

from harness.data.rounds import Rounds
from harness.review.contest import Contest

BETTER, WORSE, EQUIVALENT = ("better", None), ("worse", None), ("equivalent", None)
NOISE, FEW, UNJUDGED = (("cannot_tell", reason) for reason in ("noise", "few_queries", "unjudged"))


@pytest.fixture
def outcome_given(monkeypatch):
    """The outcome of `new`, if its estimate had this interval."""

    def outcome(contest, low, high, p_value=0.001, **fields):
        measured = contest.evaluator.compare("new", "old", "plain")
        middle = {"mean": (low + high) / 2, "error": (high - low) / 4, "critical": 2}
        lead = replace(measured, low=low, high=high, p_value=p_value, **middle | fields)
        monkeypatch.setattr(Contest, "against_baseline", {"new": lead})
        return contest.outcome("new")

    return outcome


def test_an_interval_is_read_against_zero_and_the_smallest_effect_that_matters(outcome_given):
    contest = contest_of(loaded(duels(30)), old=scoring(hits(20, 10)), new=scoring(hits(21, 9)))
    assert outcome_given(contest, 0.001, 0.2) == outcome_given(contest, 0.001, 0.002, 0.05) == BETTER
    assert outcome_given(contest, -0.2, -0.001) == WORSE
    assert outcome_given(contest, 0.001, 0.2, 0.06) == outcome_given(contest, -0.2, -0.001, 0.06) == NOISE
    assert outcome_given(contest, 0, 0.2) == outcome_given(contest, -0.2, 0) == NOISE
    assert outcome_given(contest, -0.009, 0.009, units=20) == EQUIVALENT
    assert outcome_given(contest, -0.009, 0.009, units=19) == FEW
    assert outcome_given(contest, -0.01, 0.009) == outcome_given(contest, -0.009, 0.01, units=20) == NOISE
    assert outcome_given(contest, -0.1, 0.5, error=0.01) == UNJUDGED  # the model alone would have called it


@pytest.mark.parametrize(
    ("on_judged", "min_effect", "outcomes"),
    [
        (hits(40), 0.01, [BETTER, UNJUDGED, UNJUDGED]),
        (hits(0, 40), 0.01, [UNJUDGED, WORSE, UNJUDGED]),
        (hits(21, 19), 0.01, [BETTER, WORSE, EQUIVALENT]),
        (hits(20, 20), 0.01, [BETTER, WORSE, EQUIVALENT]),
        (hits(40), 0.6, [BETTER, UNJUDGED, EQUIVALENT]),
        (hits(0, 40), 0.6, [UNJUDGED, WORSE, EQUIVALENT]),
    ],
)
def test_no_outcome_stands_that_the_judged_documents_clearly_contradict(outcome_given, on_judged, min_effect, outcomes):
    frame = table(40, 3).assign(label=[1, 0, np.nan] * 40)
    old, new = (np.column_stack((each, 1 - each, np.full(40, 2))).ravel() for each in (hits(20, 20), on_judged))
    contest = contest_of(loaded(frame), at_one(min_effect=min_effect), old=old, new=new)
    assert [outcome_given(contest, *ends) for ends in ((0.1, 0.2), (-0.2, -0.1), (-0.005, 0.005))] == outcomes


@pytest.mark.parametrize(("drawn", "outcome"), [(29, UNJUDGED), (30, BETTER)])
def test_enough_random_judgments_lift_the_veto(outcome_given, drawn, outcome):
    frame = table(40, 3).assign(label=[1, 0, np.nan] * 40)
    added = frame[frame["label"].isna()].head(drawn).assign(label=0.0)
    judgments = Rounds.of(added, np.ones(drawn, bool), np.full(drawn, 0.5))
    runs = {"old": np.tile([2.0, 1, 0], 40), "new": np.tile([1.0, 2, 0], 40)}
    assert outcome_given(contest_of(loaded(frame), at_one(), judgments, **runs), 0.1, 0.2) == outcome


@pytest.mark.parametrize(
    ("name", "kind", "missed", "outcome"),
    [
        ("incumbent", "baseline", 10, UNJUDGED),
        ("best_feature", "baseline", 0, WORSE),
        ("old", "imported", 2, UNJUDGED),
        ("old", "imported", 3, WORSE),
    ],
)
def test_nothing_is_worse_than_the_run_that_chose_which_documents_were_marked(name, kind, missed, outcome):
    frame = duels(40).assign(label=[1, np.nan] * 40)
    old = as_given(name, scoring(hits(40)), kind, rows=~np.isin(frame.index, 2 * np.arange(missed)))
    assert contest_of(loaded(frame), at_one(), old=old, new=scoring(hits(0, 40))).outcome("new") == outcome


def test_a_baseline_or_a_leaky_run_cannot_win():
    frame = table(60).assign(boost=lambda rows: rows["label"])
    labels, a, b, c = (frame[name].to_numpy() for name in ("label", "a", "b", "c"))
    contest = contest_of(
        loaded(frame),
        old=c,
        leaky=as_trained("leaky", labels, importance={"a": 0.1, "boost": 0.9}),
        simple=as_given("best_feature", a + 0.7 * b, "baseline"),
        weak=as_trained("weak", b, importance={"b": 1}),
        honest=as_trained("honest", a, importance={"a": 1}),
    )
    assert contest.ranked_challengers == ["leaky", "honest", "weak", "best_feature"] and contest.winner == "honest"
    assert set(contest.against_winner) == {"best_feature", "weak"}
    assert contest.lineup.honest_features == ("a", "b", "c")


@pytest.mark.parametrize(
    ("old", "standing"), [(hits(0, 60), "worse"), (hits(60), "better"), (hits(38, 22), "cannot_tell")]
)
def test_each_run_stands_against_the_winner(old, standing):
    runs = {"old": old, "poor": hits(10, 50), "close": hits(0, 3, 39, 18), "best": hits(40, 20), "twin": hits(40, 20)}
    contest = contest_of(loaded(duels(60)), at_one(), **{name: scoring(each) for name, each in runs.items()})
    assert contest.winner == "best" and contest.against_winner["poor"].mean == pytest.approx(-0.5)
    found = [contest.outcome_against_winner(name) for name in ("old", "poor", "close", "twin")]
    assert found == [standing, "worse", "cannot_tell", "equivalent"]


def test_with_unjudged_documents_the_winner_is_chosen_halfway_to_the_most_cautious_estimate():
    frame = pooled(table(20), 4)
    runs = {"old": frame["b"].to_numpy(), "new": as_trained("new", frame["a"].to_numpy())}
    contest = contest_of(loaded(frame), **runs)
    estimator, assumptions = contest.estimator, contest.estimator.range.assumptions
    cautious = min(assumptions, key=lambda each: (each.odds, -each.trust))
    (low,), (modelled,) = (
        estimator.estimate([contest.lineup.runs[1].ranking], [each])[0].means for each in (cautious, assumptions[0])
    )
    assert low != modelled and contest.selection_scores[1] == pytest.approx((low + modelled) / 2)
