"""Which unjudged documents would best settle a comparison."""

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import JudgeConfig
from harness.data.hashing import pair_keys
from harness.estimation.relevance import RelevanceModel
from harness.files import digest
from harness.metrics.collection import Collection
from harness.metrics.grades import gains, ideal_dcg

PER_QUERY = 3  # judgments, by default: enough to halve the estimate's error on the measured pools
_IDEAL_LIST_STAKE = 0.05  # of the mean stake goes to every document, as any of them may belong in the ideal list


def choose_to_judge(
    collection: Collection, model: RelevanceModel | None, stake: Array, tested: Array, depth: int, config: JudgeConfig
) -> pd.DataFrame:
    """A shuffled list for an assessor, with the `probability` that each row had of being on it.

    `stake` is how differently the runs count on each document. `item` survives a spreadsheet that mangles ids.
    """
    worth = _worth(collection, model, stake, depth) * (collection.unjudged & collection.spread(tested))
    by_worth = np.flatnonzero(worth > 0)
    by_worth = by_worth[np.argsort(-worth[by_worth], kind="stable")]
    budget = min(config.budget or PER_QUERY * int(tested.sum()), len(by_worth))
    at_random = max(round(budget * config.random_share), min(budget, 1))
    certain = budget - at_random
    chances = np.append(np.ones(certain), _inclusion(worth[by_worth[certain:]], at_random))
    drawn = _systematic_sample(chances, np.random.default_rng(int(collection.grades.judged.sum())))

    shown = [name for name in ("query", "text", "doc") if collection.data.has(name)]
    chosen = collection.data.rows[shown].iloc[collection.source[by_worth[drawn]]].reset_index(drop=True)
    name = digest(pair_keys(chosen).tolist(), chances[drawn].tolist())[:6]
    chosen.insert(0, "item", [f"j{name}-{number + 1}" for number in range(len(chosen))])
    return chosen.assign(label=np.nan, probability=chances[drawn])


def _worth(collection: Collection, model: RelevanceModel | None, stake: Array, depth: int) -> Array:
    """How far a document's grade could move the comparison: its stake × the deviation of its gain / the ideal DCG."""
    stake = stake + _IDEAL_LIST_STAKE * stake.sum() / len(stake) + 1e-9
    if model is None:
        return np.asarray(stake)
    chances, gain = model.chances(), gains(model.grades, collection.conventions.gain, "eval.gain")
    expected, deviation = collection.grades.gains.copy(), np.zeros(len(stake))
    expected[model.unjudged] = chances @ gain
    deviation[model.unjudged] = np.sqrt((chances @ gain**2 - (chances @ gain) ** 2).clip(1e-9))
    ideal = collection.spread(ideal_dcg(expected, collection.offsets, depth)) + gain[1]  # were this one relevant
    return np.asarray(stake * (deviation / ideal))


def _inclusion(worth: Array, count: int) -> Array:
    """Chances in proportion to the falling `worth`, none above 1, that add up to `count`."""
    rest = np.cumsum(worth[::-1])[::-1]
    sure = int(np.sum(worth * (count - np.arange(len(worth))) >= rest))
    if sure == len(worth):
        return np.ones(sure)
    return np.append(np.ones(sure), worth[sure:] * (count - sure) / rest[sure])


def _systematic_sample(chances: Array, random: np.random.Generator) -> Array:
    """Lay the chances end to end in a random order, and take the item at each whole step: the exact budget."""
    order = random.permutation(len(chances))
    steps = np.floor(np.append(0, np.cumsum(chances[order])) + random.uniform(1e-6, 1 - 1e-6))
    return np.asarray(random.permutation(order[np.diff(steps) > 0]))
