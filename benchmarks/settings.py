"""How often an axis that changes only the random draws is said to have an effect.

python benchmarks/settings.py
"""

import numpy as np
import pandas as pd
from common import show
from scenarios import full_set, in_parallel, named, some_queries, train, untrained

import harness
from harness.config import Config, parse
from harness.records.study import AskedCell, History
from harness.review.summary import review

SETS, ROUNDS, SWEEPS = ("simulated", "mq2008", "msrd"), (15, 40, 100), 144


def sweep(number):
    """Three values of the axis, and whether the review, or a test over queries alone, tells two of them apart."""
    name, rounds, folds, seeds = SETS[number % 3], ROUNDS[number // 3 % 3], (1, 5)[number // 9 % 2], 1 + (number >= 108)
    if name == "simulated":
        data = harness.load(simulator={"queries": 1000 // folds, "seed": number}, pool={"depth": 10_000})
    else:
        data = some_queries(full_set(name), 2000 // folds, number)
    runs, requests, split = [], [], {"folds": folds}
    for value in range(10 * number, 10 * number + 3):
        for seed in range(seeds):
            draws = dict.fromkeys(("feature_fraction_seed", "extra_seed"), 1000 * value + seed)
            ranker = {"rounds": rounds, "learning_rate": 6 / max(rounds, 30), "params": draws}
            runs.append(run := train(data, ranker=ranker, seed=seed, split=split))
            run.record.settings.clear()
            run.record.settings.update({"ranker": "lightgbm", "ranker.params": str(value), "seed": seed})
            requests.append(AskedCell({"ranker.params": str(value), "seed": str(seed)}, run.record.id))
    config = parse(Config, {"split": split})
    found = review(
        data,
        [*named({"incumbent": untrained(np.zeros(len(data)), kind="baseline")}), *runs],
        config,
        None,
        History(requests=requests),
    )
    by_queries = [run.against_winner.interval for run in found.runs if run.against_winner]
    return (
        name,
        seeds,
        any(low > 0 or high < 0 for low, high in by_queries),
        any(low > 0 or high < 0 for low, high in (effect.interval for effect in found.effects)),
    )


if __name__ == "__main__":
    table = pd.DataFrame(in_parallel(sweep, [(number,) for number in range(SWEEPS)]))
    groups = [*table.groupby([0, 1], sort=False), (("all", ""), table)]
    rows = [[*key, len(part), *np.sum(part[[2, 3]].to_numpy(), axis=0)] for key, part in groups]
    show(["Set", "Seeds", "Sweeps", "False by queries alone", "False effects"], rows)
