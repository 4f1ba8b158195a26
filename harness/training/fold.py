"""One fold: train, stop on the validation part, perhaps refit, and only then score the test part."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.data.dataset import Dataset
from harness.data.splits import Fold
from harness.errors import DataError
from harness.machine import release_memory
from harness.metrics.metric import average
from harness.objectives.builtin import Builtin
from harness.objectives.diagnostics import Census, take_census
from harness.objectives.lists import IMPUTING
from harness.objectives.objective import Bound, Objective
from harness.rankers import ranker_named
from harness.rankers.problem import Problem
from harness.rankers.protocol import Model, Training
from harness.rankers.recipes import Plan
from harness.rankers.scorer import Scorer, Signature
from harness.training.cell import Cell
from harness.training.parts import CondensedMetric, Part
from harness.training.targets import impute, targets_of

_THREADED_VALUES = 2_000_000  # below this, threads gain nothing, and on a busy machine they cost much
_LARGEST_SCORE = 1e19  # losses and their statistics square it in float32


@dataclass(frozen=True)
class FoldResult:
    scorer: Scorer
    curve: pd.DataFrame
    rounds: int
    best_metric_round: int
    best_loss_round: int
    validation: Array  # the condensed metric by validation query
    arrays: dict[str, Array]


class Fit:
    """A cell's model in training on some queries."""

    def __init__(self, cell: Cell, train: Part, valid: Part | None, threads: int) -> None:
        threads = threads if train.data.features.size >= _THREADED_VALUES else 1
        self.cell, self.part = cell, train.only(_trainable(cell, train))
        if np.isnan(self.part.labels).all():
            raise DataError("A fold has no judged row to train on. Judge more queries, or lower split.folds.")
        self.objective: Objective = cell.objective.fitted(self.part.labels)
        self.imputed = None
        if self.objective.unjudged.name in IMPUTING:
            self.imputed, policy = impute(self.part, self.objective.unjudged, cell.features)
            self.objective = replace(self.objective, unjudged=policy)
        bound = self.bind(self.part)
        bound.threads = threads
        builtin = isinstance(self.objective.loss, Builtin)
        self.start = self.objective.loss.start(bound.rows.lists)
        tables = self.part.feature_rows(cell.features), valid.feature_rows(cell.features) if valid else None
        self.problem = Problem(*tables, bound, builtin, self.start, cell.params, threads)
        self.training: Training = ranker_named(cell.config.ranker.name).begin(self.problem)

    def bind(self, part: Part) -> Bound:
        return part.bind(self.objective, self.imputed)

    def run(self, rounds: int) -> Scorer:
        for _ in range(rounds):
            self.training.step()
        return self.scorer(self.training.model(rounds))

    def scorer(self, model: Model) -> Scorer:
        cell, known = self.cell, self.part.data.schema.categories
        categories = {name: known[name] for name in cell.features if name in known}
        meaning = self.objective.loss.meaning
        gaps = Part.of_queries(self.part.data, self.part.targets, self.part.queries).gaps(
            cell.features
        )  # untrained rows are scored too
        signature = Signature(cell.config.ranker.name, list(cell.features), categories, self.start, meaning, gaps)
        return Scorer(signature, model)

    def census(self) -> Census:
        """As of the last round trained."""
        return take_census(self.problem.bound, (self.training.train_scores() + self.start).astype(np.float32))


def train_fold(cell: Cell, data: Dataset, fold: Fold, threads: int, censuses: list[Census]) -> FoldResult:
    part = partial(Part.of_queries, data, targets_of(cell, data, fold.train | fold.valid))
    valid, test = part(fold.valid), part(fold.test)
    fit = Fit(cell, part(fold.train), valid, threads)
    metric = CondensedMetric(valid, cell.config.eval.metric, cell.config.eval.conventions)
    curve, rounds, valid_scores = _watch(fit, valid, metric)
    best_metric_round = int(curve["metric"].fillna(0).to_numpy().argmax()) + 1
    best_loss_round = int(curve["loss"].to_numpy().argmin()) + 1
    if not censuses:
        censuses.append(fit.census())

    if fit.problem.train.is_large:
        release_memory()
    features, held_out = test.feature_rows(cell.features), fit.bind(test)
    half = max(best_metric_round // 2, 1)
    stages = [
        fit.training.scores_at(batch, {half, best_metric_round, best_loss_round, rounds})
        for batch in features.batches()
    ]
    margins = {at: np.concatenate([batch[at] for batch in stages]) + fit.start for at in stages[0]}
    if cell.plan.refit:
        del fit
        scorer = Fit(cell, part(fold.train | fold.valid), None, threads).run(rounds)
        scores = np.concatenate([scorer.score(batch) for batch in features.batches()])
    else:
        scorer = fit.scorer(fit.training.model(rounds))
        scores = scorer.link(margins[rounds])
    losses = [held_out.query_losses(margins[at].astype(np.float32)) for at in (half, best_metric_round)]
    if not np.isfinite(scores).all():
        raise FloatingPointError("The model gave scores that are not finite.")
    arrays = {
        "rows": test.rows,
        "score": scores,
        "at_best_metric": margins[best_metric_round],
        "at_best_loss": margins[best_loss_round],
        "at_half": margins[half],
        "valid_rows": valid.rows,
        "valid_score": valid_scores,
        "loss_queries": np.flatnonzero(fold.test),
        "loss_change": losses[1] - losses[0],
    }
    return FoldResult(scorer, curve, rounds, best_metric_round, best_loss_round, metric(valid_scores), arrays)


def _watch(fit: Fit, valid: Part, metric: CondensedMetric) -> tuple[pd.DataFrame, int, Array]:
    """The validation curves, the round to stop at, and the validation scores there."""
    plan, bound = fit.cell.plan, fit.bind(valid)
    values: list[float] = []
    losses: list[float] = []
    best, best_round, best_scores = -np.inf, 0, np.empty(0)
    for round in range(1, plan.rounds + 1):
        fit.training.step()
        scores = fit.training.valid_scores() + fit.start
        value = average(metric(scores))
        values.append(np.nan if value is None else value)
        losses.append(bound.loss(scores.astype(np.float32)) / max(bound.rows.kept_queries.sum(), 1))
        if np.isinf(losses[-1]) or not (np.abs(scores) < _LARGEST_SCORE).all():
            raise FloatingPointError(f"Training diverged in round {round}. Lower ranker.learning_rate.")
        recent = _steadied(values, plan)
        if plan.patience is None or round <= plan.earliest or not recent <= best:
            best, best_round, best_scores = recent, round, scores
        elif round - best_round >= plan.patience:
            break
    curve = pd.DataFrame({"round": np.arange(1, len(values) + 1), "metric": values, "loss": losses})
    return curve, best_round, best_scores


def _steadied(values: list[float], plan: Plan) -> float:
    recent = values[-plan.smoothing :]
    return sum(recent) / len(recent)


def _trainable(cell: Cell, train: Part) -> Array:
    data, keep = train.data, ~np.isnan(train.targets.labels) | (cell.objective.unjudged.name != "exclude")
    if data.has("weight"):
        keep &= data.column("weight") > 0
    if depth := cell.config.data.candidates.depth:
        keep &= data.incumbent_ranks("data.candidates.depth") < depth
    return np.asarray(keep)
