"""Which unjudged documents would best settle a comparison."""

import numpy as np
import pandas as pd

from harness.arrays import Array
from harness.config import Config
from harness.data.dataset import Dataset
from harness.data.hashing import pair_keys
from harness.estimation.estimator import Estimator, Gains
from harness.estimation.judges import AssistedModel
from harness.files import digest
from harness.metrics.collection import Collection
from harness.metrics.grades import ideal_dcg

PER_QUERY = 3  # judgments, by default: enough to halve the estimate's error on the measured pools
_IDEAL_LIST_STAKE = 0.05  # of the mean stake goes to every document, as any of them may belong in the ideal list


def choose_to_judge(estimator: Estimator, stake: Array, tested: Array) -> pd.DataFrame:
    """A list for an assessor, by query and otherwise shuffled, with the `probability` that each row had of being on it.

    `stake` is how differently the runs count on each document. `item` survives a spreadsheet that mangles ids.
    """
    collection, config = estimator.lineup.collection, estimator.lineup.config
    never_judged = collection.unjudged if collection.data.evidence.grades else collection.is_candidate
    worth = _worth(collection, estimator.gains, stake, estimator.lineup.depth) * (
        never_judged & collection.spread(tested)
    )
    by_worth = np.flatnonzero(worth > 0)
    by_worth = by_worth[np.argsort(-worth[by_worth], kind="stable")]
    budget = min(config.judge.budget or PER_QUERY * int(tested.sum()), len(by_worth))
    at_random = max(round(budget * config.judge.random_share), min(budget, 1))
    certain = budget - at_random
    chances = np.append(np.ones(certain), _inclusion(worth[by_worth[certain:]], at_random))
    drawn = _systematic_sample(chances, np.random.default_rng(int(collection.grades.judged.sum())))

    rows = collection.source[by_worth[drawn]]
    by_query = np.argsort(pd.factorize(collection.data.candidates["query"].iloc[rows])[0], kind="stable")
    return _laid_out(collection.data, rows[by_query], chances[drawn][by_query], config)


def judgments_saved(model: AssistedModel, stake: Array, depth: int) -> int:
    """How many of the best-chosen human judgments would leave a comparison as certain as the model labels do."""
    helped, alone = (_worth(model.collection, Gains.of(each), stake, depth) ** 2 for each in (model, model.unassisted))
    return int(np.sum(np.cumsum(np.sort(alone)) > helped.sum()))


def _laid_out(data: Dataset, rows: Array, chances: Array, config: Config) -> pd.DataFrame:
    name = digest(pair_keys(data.candidates.iloc[rows]).tolist(), chances.tolist())[:6]
    items = [f"j{name}-{number + 1}" for number in range(len(rows))]
    listed = data.for_a_judge(
        rows, {"label": np.nan, "scale": _scale(data, config), "probability": chances, "item": items}
    )
    return listed[["item", *listed.columns[:-1]]]


def _scale(data: Dataset, config: Config) -> str:
    """In the words that the data's own labels use."""
    if (grades := data.evidence.grades) is None:
        return "from 0 (irrelevant) to 3 (best)"
    named = {name: grade for name, grade in (config.data.grades or {}).items() if grade is not None}
    if len(named) > 1:
        return "from worst to best: " + ", ".join(sorted(named, key=named.__getitem__))
    return f"from {grades.scale.worst:g} (irrelevant) to {grades.scale.best:g} (best)"


def _worth(collection: Collection, gains: Gains | None, stake: Array, depth: int) -> Array:
    """How far a document's grade could move the comparison: its stake × the deviation of its gain / the ideal DCG."""
    stake = stake + _IDEAL_LIST_STAKE * stake.sum() / collection.size + 1e-9
    if gains is None:
        return np.asarray(stake)
    ideal = collection.spread(ideal_dcg(gains.mean, collection.offsets, depth)) + gains.least  # were this one relevant
    return np.asarray(stake * (gains.deviation / ideal))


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
