"""Where the loss and the metric part ways. Raw losses of different objectives are never compared."""

from collections import defaultdict

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.errors import count
from harness.estimation.lineup import Lineup
from harness.records.comparisons import Comparison, Interval, Number, record
from harness.records.run import Trace
from harness.review.audits.finding import NOTHING_TRAINED, Finding, audit
from harness.review.contest import Contest
from harness.review.evaluator import Evaluator

_NOT_OF_THE_LOSS = ("ranker", "data.features", "data.without", "seed")
_WORST_SHOWN = 3


@record
class QueriesAtOdds:
    """The test queries whose loss improved over the second half of training, and those whose metric fell even so."""

    loss_improved: int
    metric_fell: int
    worst: tuple[str, ...]


@record
class AlongTraining:
    lost: Number  # by stopping on the loss
    interval: Interval
    best_metric_round: float
    best_loss_round: float
    queries_at_odds: QueriesAtOdds


@record
class AcrossRuns(Comparison):
    """Among runs that share a loss: the one with the best validation metric, less the one with the best loss."""

    by_metric: str
    by_loss: str


@record
class Gaps:
    along: dict[str, AlongTraining]
    across: tuple[AcrossRuns, ...]


@audit
def surrogate_gap(contest: Contest) -> Finding:
    evaluator, lineup = contest.evaluator, contest.lineup
    if not lineup.trained:
        return Finding.not_assessable(NOTHING_TRAINED)
    gaps = Gaps(along=_along_training(evaluator), across=_across_runs(evaluator))
    costs = {name: gap.lost or 0 for name, gap in gaps.along.items() if (gap.interval[0] or 0) > 0}
    costs |= {gap.by_loss: gap.difference or 0 for gap in gaps.across if (gap.interval[0] or 0) > 0}
    flagged = [name for name, cost in costs.items() if cost >= lineup.config.eval.min_effect]
    if not flagged:
        return Finding.clear("Choosing a round or a run by the loss costs no clear amount of the metric.", gaps)
    most = max(costs.values())
    message = f"For {count(len(flagged), 'run')}, choosing by the loss costs up to {most:.3f} {lineup.metric}."
    action = "Stop and select on the metric, as this review does, or use a metric-weighted objective."
    return Finding.about(contest, flagged, message, gaps, action)


def _along_training(evaluator: Evaluator) -> dict[str, AlongTraining]:
    lineup = evaluator.lineup
    by_metric, by_loss = (evaluator.checkpoints[name] for name in ("at_best_metric", "at_best_loss"))
    second_half = by_metric - evaluator.checkpoints["at_half"]
    along = {}
    for name, lost in evaluator.average(by_metric - by_loss, lineup.trained).items():
        run = lineup.seeds[name][0]
        assert run.trace is not None
        along[name] = AlongTraining(
            lost=lost.mean,
            interval=lost.interval,
            best_metric_round=float(np.median(run.record.best_metric_rounds)),
            best_loss_round=float(np.median(run.record.best_loss_rounds)),
            queries_at_odds=_queries_at_odds(lineup, run.trace, second_half[:, lineup.runs.index(run)]),
        )
    return along


def _queries_at_odds(lineup: Lineup, trace: Trace, gained: Array) -> QueriesAtOdds:
    improved = pd.Index(lineup.collection.queries).get_indexer(trace.loss_queries[trace.loss_change < 0])
    improved = improved[improved >= 0]
    improved = improved[~np.isnan(gained[improved])]
    fell = improved[gained[improved] < -1e-9]
    worst = lineup.collection.query_ids[fell[np.argsort(gained[fell], kind="stable")[:_WORST_SHOWN]]]
    return QueriesAtOdds(loss_improved=len(improved), metric_fell=len(fell), worst=tuple(worst))


def _across_runs(evaluator: Evaluator) -> tuple[AcrossRuns, ...]:
    families, metric, loss = defaultdict(list), {}, {}
    for name in evaluator.lineup.trained:
        records = [run.record for run in evaluator.lineup.seeds[name]]
        metric[name] = float(np.mean([each.validation or 0.0 for each in records]))
        loss[name] = float(np.mean([each.validation_loss or 0.0 for each in records]))
        of_the_loss = {key: value for key, value in records[0].settings.items() if not key.startswith(_NOT_OF_THE_LOSS)}
        families[repr(of_the_loss)].append(name)
    choices = [(max(names, key=metric.__getitem__), min(names, key=loss.__getitem__)) for names in families.values()]
    choices = [(by_metric, by_loss) for by_metric, by_loss in choices if by_metric != by_loss]
    found = evaluator.compare_together([[choice] for choice in choices], evaluator.judged_view)
    return tuple(
        AcrossRuns(by_metric=by_metric, by_loss=by_loss, **difference.as_comparison())
        for (by_metric, by_loss), difference in zip(choices, found, strict=True)
    )
