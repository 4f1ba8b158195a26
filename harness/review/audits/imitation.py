"""Whether a run has learned who gets judged rather than what is relevant.

Judged documents came from the pool's top, so any good ranker likes them somewhat. The yardstick is therefore the
relevance model, which learns from judged documents alone.
"""

import numpy as np

from harness.arrays import Array
from harness.errors import count, quoted
from harness.metrics.definitions import separation
from harness.metrics.paired import standard_errors
from harness.metrics.ranking import Ranking
from harness.records.comparisons import Interval, Number, record
from harness.review.audits.finding import Finding, audit, without_a_pool
from harness.review.contest import Contest

_TAUGHT = ("negative", "downweight")  # the policies that call unjudged documents irrelevant
_MIN_EXCESS, _MIN_MISLABELLED = 0.02, 0.1
_NEARLY_ALL_THE_WAY = 0.75  # from the model's preference to a perfect one


@record
class Preference:
    """For a document that was judged over one that was not."""

    auc: float
    excess: Number  # over the relevance model's
    interval: Interval
    top_shared_with_incumbent: Number
    mislabelled: float = 0.0  # the estimated share of the relevant documents that its training called irrelevant

    def is_undue(self) -> bool:
        """Some preference does harm if wrong labels taught it. Any other must be extreme, as a mild one is prudent."""
        if not (self.excess and (self.interval[0] or 0) > 0 and self.excess >= _MIN_EXCESS):
            return False
        return self.mislabelled >= _MIN_MISLABELLED or self.excess >= _NEARLY_ALL_THE_WAY * (1 - self.auc + self.excess)


@audit
def imitation(contest: Contest) -> Finding:
    lineup = contest.lineup
    evaluator, collection = contest.evaluator, lineup.collection
    if finding := without_a_pool(lineup):
        return finding
    names = [name for name, (run, *_) in lineup.seeds.items() if run.record.kind != "baseline"]
    pooled = {*lineup.config.judge.contributors, *([] if lineup.trained else [contest.baseline])}
    names = [name for name in names if name not in pooled]
    if not ((model := contest.estimator.relevance) and names):
        return Finding.not_assessable("It needs a challenger, and documents that were judged irrelevant.")
    signal_score, hidden = model.signal_score, (1 - model.chances()[:, 0]).sum()
    hidden /= hidden + (collection.grades.labels > 0).sum()

    def preference(ranking: Ranking) -> Array:
        return separation(ranking, collection.grades.judged, collection.unjudged)

    own = np.column_stack([preference(run.tied) for run in lineup.runs])
    neutral = np.column_stack(
        [preference(run.tied._replace(scores=signal_score[run.tied.rows])) for run in lineup.runs]
    )
    aucs = np.nan_to_num(standard_errors(own)[0])
    incumbent = next((run for run in lineup.runs if run.record.is_incumbent), lineup.seeds[contest.baseline][0])
    in_its_top = lineup.discounts(incumbent.tied) > 0
    evidence = {
        name: Preference(
            auc=float(lineup.mean_of(name, aucs)),
            excess=excess.mean,
            interval=excess.interval,
            top_shared_with_incumbent=in_its_top[lineup.seeds[name][0].tied.top(lineup.depth).rows].mean(),
            mislabelled=hidden * (lineup.seeds[name][0].record.settings.get("unjudged") in _TAUGHT),
        )
        for name, excess in evaluator.average(own - neutral, names).items()
    }
    flagged = {name: found for name, found in evidence.items() if found.is_undue()}
    if not flagged:
        return Finding.clear("No run favours judged over unjudged documents unduly.", evidence)
    excess, auc = max((found.excess or 0, found.auc) for found in flagged.values())
    message = (
        f"In {count(len(flagged), 'run')}, a judged document outranks an unjudged one up to "
        f"{auc:.0%} of the time; by relevance alone it would {auc - excess:.0%} of the time."
    )
    action = "Do not train on unjudged rows as plain negatives; compare with the other values of `unjudged`."
    caution = "{} partly learned which results get judged, so it may bury good results that are new."
    return Finding.about(contest, list(flagged), message, evidence, action, lambda name: caution.format(quoted(name)))
