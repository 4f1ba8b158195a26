"""Which unjudged documents would best settle the comparison."""

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.audits.standing import Standing, attention_gap
from harness.metrics.grades import gains, ideal_dcg

PER_QUERY = 3
_RUNNERS_UP = 5


def choose_to_judge(standing: Standing) -> pd.DataFrame:
    """`query`, `doc` and the `probability` with which each was drawn, shuffled."""
    evidence, collection = standing.evidence, standing.evidence.collection
    worth = _worth(standing)
    pool = np.flatnonzero(worth > 0)
    pool = pool[np.argsort(-worth[pool], kind="stable")]
    settings = evidence.config.judge
    budget = min(settings.budget or PER_QUERY * int(evidence.tested.sum()), len(pool))
    certain = budget - max(round(budget * settings.random_share), min(budget, 1))
    chances = np.append(np.ones(certain), _inclusion(worth[pool[certain:]], budget - certain))
    random = np.random.default_rng(int(collection.grades.judged.sum()))
    order = random.permutation(len(pool))
    marks = np.floor(np.append(0, np.cumsum(chances[order])) + random.uniform(1e-6, 1 - 1e-6))
    drawn = random.permutation(order[np.diff(marks) > 0])  # systematic sampling spends the exact budget
    shown = [name for name in ("query", "text", "doc") if collection.data.has(name)]
    chosen = collection.data.rows[shown].iloc[collection.source[pool[drawn]]]
    return chosen.assign(probability=chances[drawn]).reset_index(drop=True)


def _worth(standing: Standing) -> Array:
    """How far each document's grade could move the comparisons, mostly the winner's."""
    evidence, collection = standing.evidence, standing.evidence.collection
    scores = np.nan_to_num(standing.selection, nan=-1e9)
    leaders = sorted(standing.rivals, key=lambda name: -scores @ evidence.candidates[name])[: _RUNNERS_UP + 1]
    if standing.winner:
        others = np.mean([attention_gap(standing, name) ** 2 for name in leaders], axis=0)
        stake = np.sqrt(attention_gap(standing, standing.winner) ** 2 + others)
    else:
        stake = evidence.attention(evidence.entries[0].ranking)
    stake = stake + 0.05 * stake.sum() / len(stake) + 1e-9  # any document may belong in the ideal list
    if (model := evidence.relevance) is not None:
        chances, gain = model.chances(), gains(model.grades, collection.conventions.gain, "eval.gain")
        expected = collection.grades.gains.copy()
        expected[model.blank] = chances @ gain
        ideal = collection.spread(ideal_dcg(expected, collection.offsets, evidence.depth)) + gain[1]
        doubt = np.zeros(len(stake))
        doubt[model.blank] = np.sqrt((chances @ gain**2 - (chances @ gain) ** 2).clip(1e-9))
        stake *= doubt / ideal
    return np.asarray(stake * (collection.unjudged & collection.spread(evidence.tested)))


def _inclusion(worth: Array, count: int) -> Array:
    """Chances in proportion to the falling `worth`, none above 1, that add up to `count`."""
    rest = np.cumsum(worth[::-1])[::-1]
    sure = int(np.sum(worth * (count - np.arange(len(worth))) >= rest))
    return np.append(np.ones(sure), worth[sure:] * (count - sure) / rest[sure]) if sure < len(worth) else np.ones(sure)
