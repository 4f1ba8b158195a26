"""Which of the swept losses is the best guide to the metric, over every held-out prediction that the runs made."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import xxhash
from scipy.special import logit, ndtri

from harness.arrays import Array, kept_offsets, reseed
from harness.config import Config, PairsConfig, UnjudgedConfig, parse
from harness.data.hashing import hash_text
from harness.errors import ConfigError, UnsupportedError
from harness.estimation.lineup import RankedRun
from harness.objectives.builtin import Builtin
from harness.objectives.diagnostics import best_scaling, share_below
from harness.objectives.loss import Loss
from harness.objectives.objective import Bound, Objective
from harness.records.comparisons import Fidelity
from harness.records.study import spell
from harness.review.contest import Contest
from harness.review.evaluator import Evaluator

_MAX_LOSSES, _MAX_PAIRS, _RESAMPLES = 24, 5000, 200
_MAX_ROWS, _SCALING_ROWS = 100_000, 10_000  # on which a loss is taken, and on which its scale is found


def loss_fidelity(contest: Contest, own_losses: Mapping[str, type[Loss]]) -> tuple[Fidelity, ...]:
    """The best guide first. Loss and metric both see only the documents whose grades are known."""
    evaluator, lineup = contest.evaluator, contest.lineup
    if not (runs := [run for run in lineup.runs if run.trace and not lineup.leaky_features(run.configuration)]):
        return ()
    models = {xxhash.xxh3_64_digest(model[0].tobytes()): model for run in runs for model in _models(evaluator, run)}
    scores, by_model = zip(*(models[key] for key in sorted(models)), strict=True)
    sample = _Sample(evaluator, ~np.isnan(by_model[0]))
    metric = np.column_stack(by_model)[sample.queries]
    if len(metric) < 2 or not (agreement := _Agreement(metric, sample.units)).pairs:
        return ()
    found = {}
    for name, (objective, users) in _swept_losses(runs, own_losses).items():
        shares = [share_below(run.trace.gradient_by_rank, lineup.metric.depth) for run in users if run.trace]
        below = float(np.mean(known)) if (known := [share for share in shares if share is not None]) else None
        with suppress(UnsupportedError):  # its settings do not fit the test grades
            bound, few = sample.bind(objective)
            losses = np.column_stack([bound.query_losses(sample.scaled(few, each)) for each in scores])
            found[name] = agreement.of(losses), objective.loss.family, below
    return _ranked(found, len(scores), lineup.config.eval.confidence)


def _models(evaluator: Evaluator, run: RankedRun) -> Iterator[tuple[Array, Array]]:
    """The run and each of its checkpoints: raw scores by row of the data, and the metric by query."""
    assert run.trace is not None
    final = logit(run.scores.clip(1e-12, 1 - 1e-12)) if run.record.meaning == "probability" else run.scores
    place, order = evaluator.lineup.runs.index(run), np.argsort(run.rows)
    yield final[order].astype(np.float32), evaluator.measured(evaluator.judged_view).values[:, place]
    for name, by_run in evaluator.checkpoints.items():
        yield getattr(run.trace, name)[order].astype(np.float32), by_run[:, place]


class _Sample:
    """The test rows with a known grade, in as many queries as are quick to score many times."""

    def __init__(self, evaluator: Evaluator, measured: Array) -> None:
        collection = evaluator.lineup.collection
        labels = (
            evaluator.estimator.known_grades.labels
            if evaluator.estimator.is_modelled
            else np.nan_to_num(collection.grades.labels)
        )
        known = collection.is_candidate & ~np.isnan(labels)
        sizes = collection.total(known) * measured
        self.queries = (sizes > 0) & (np.cumsum(sizes) - sizes < _MAX_ROWS)  # their order is that of a hash
        known &= collection.spread(self.queries)
        tested = np.sort(next(run.rows for run in evaluator.lineup.runs if run.trace))
        self._places, self._labels = np.searchsorted(tested, collection.source[known]), labels[known]
        self._offsets = np.unique(kept_offsets(known, collection.offsets))
        self._keys = reseed(hash_text(collection.query_ids[self.queries]), 0)
        self.units = np.arange(len(self._keys)) if collection.units is None else collection.units[self.queries]

    def bind(self, objective: Objective) -> tuple[Bound, Bound]:
        """To all the rows, and to the first few."""
        objective, few = objective.fitted(self._labels), int(np.sum(self._offsets[:-1] < _SCALING_ROWS))

        def first(queries: int) -> Bound:
            offsets = self._offsets[: queries + 1]
            return objective.bind_groups(self._labels[: offsets[-1]], offsets, self._keys[:queries], None)

        return first(len(self._keys)), first(few)

    def scaled(self, few: Bound, scores: Array) -> Array:
        own = scores[self._places].astype(float)
        return best_scaling(few, own[: len(few.rows.kept)])(own)


def _swept_losses(
    runs: list[RankedRun], own_losses: Mapping[str, type[Loss]]
) -> dict[str, tuple[Objective, list[RankedRun]]]:
    """Each objective with its own settings, and its runs. Policies that were swept are at its usual values."""
    configs = [parse(Config, run.record.config) for run in runs]
    usual: dict[str, Any] = {"ties": "auto", "pairs": PairsConfig(), "weighting": "auto", "gain": Config().gain}
    swept = {key: value for key, value in usual.items() if len({getattr(config, key) for config in configs}) > 1}
    found: dict[tuple[str, str], tuple[Objective, list[RankedRun]]] = {}
    for run, config in zip(runs, configs, strict=True):
        if config.objective.target in (None, *own_losses):
            with suppress(ConfigError):  # a loss of the user's own may have lost a setting since
                plain = replace(config, **swept, unjudged=UnjudgedConfig(), seed=0)
                objective = Objective.of(plain, own_losses.get(str(config.objective.target)))
                found.setdefault((objective.name, repr(objective.loss)), (objective, []))[1].append(run)
    every = [objective for objective, _ in found.values()]
    return {
        _name(each, every): (replace(each, loss=each.loss.stand_in) if isinstance(each.loss, Builtin) else each, users)
        for each, users in (found[key] for key in sorted(found)[:_MAX_LOSSES])
    }


def _name(objective: Objective, every: list[Objective]) -> str:
    own, alike = vars(objective.loss), [vars(other.loss) for other in every if other.name == objective.name]
    differing = [f"{key}={spell(value)}" for key, value in own.items() if any(other[key] != value for other in alike)]
    return "/".join([objective.name, *differing])


class _Agreement:
    """The share of pairs of models that a loss orders as the metric does, on these queries and on resamples of them."""

    def __init__(self, metric: Array, units: Array) -> None:
        random, (distinct, unit) = np.random.default_rng(0), np.unique(units, return_inverse=True)
        draws = random.multinomial(len(distinct), np.full(len(distinct), 1 / len(distinct)), _RESAMPLES)
        self._weights = np.vstack((np.ones(len(unit)), draws[:, unit]))
        first, second = np.triu_indices(metric.shape[1], 1)
        means = np.nan_to_num(metric).mean(axis=0)
        kept = random.permutation(np.flatnonzero(np.abs(means[first] - means[second]) > 1e-12))[:_MAX_PAIRS]
        self.pairs, self._first, self._second = len(kept), first[kept], second[kept]
        self._metric = self._signs(np.nan_to_num(metric))

    def of(self, losses: Array) -> Array:
        """A tie counts half."""
        return np.asarray((1 - (self._signs(losses) * self._metric).mean(axis=1)) / 2)

    def _signs(self, by_query: Array) -> Array:
        sums = self._weights @ by_query
        return np.asarray(np.sign(sums[:, self._first] - sums[:, self._second]))


def _ranked(
    found: Mapping[str, tuple[Array, str, float | None]], models: int, confidence: float
) -> tuple[Fidelity, ...]:
    """The interval covers the sample of queries, and is never narrower than so few models allow (Wilson's)."""
    names, z = sorted(found, key=lambda name: -found[name][0][0]), ndtri((1 + confidence) / 2)
    strict, count = ndtri(1 - (1 - confidence) / 2 / max(len(names) - 1, 1)), models - 1
    ranked = []
    for name in names:
        shares, family, below = found[name]
        share, lag, margin = shares[0], found[names[0]][0] - shares, z * shares[1:].std()
        middle = (count * share + z * z / 2) / (count + z * z)
        reach = z * np.sqrt(count * share * (1 - share) + z * z / 4) / (count + z * z)
        interval = max(min(share - margin, middle - reach), 0), min(max(share + margin, middle + reach), 1)
        is_worse = lag[0] > strict * max(lag[1:].std(), np.sqrt(lag[0] / count))
        ranked.append(
            Fidelity(
                loss=name, family=family, agreement=share, interval=interval, models=models, is_worse=bool(is_worse),
                below_cutoff=below,
            )
        )  # fmt: skip
    return tuple(ranked)
