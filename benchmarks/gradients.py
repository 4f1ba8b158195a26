"""Gradient speed on one thread: against LightGBM's own, and for every objective by list length."""

import time

import lightgbm
import numpy as np
from common import best_time, run_parts, show, web_like

import harness
from harness.objectives.loss import LOSSES

ROWS = 250_000


def against_lightgbm():
    features, grades, queries = web_like(ROWS, features=2)

    def round_time(objective):
        data = lightgbm.Dataset(features, grades, group=np.bincount(queries))
        booster = lightgbm.Booster({"objective": objective, "num_threads": 1, "verbosity": -1}, data)
        times = []
        for _ in range(60):
            start = time.perf_counter()
            booster.update()
            times.append(time.perf_counter() - start)
        return np.median(times), booster.predict(features)

    trees, _ = round_time("regression")
    rows = []
    for ours, theirs in (("lambdarank", "lambdarank"), ("xendcg", "rank_xendcg")):
        whole, scores = round_time(theirs)
        bound = harness.objective(ours).bind(grades, queries)
        own = np.median([best_time(lambda: bound(scores, None), 1) for _ in range(30)])  # noqa: B023
        plain = np.median([best_time(lambda: bound.gradients(scores), 1) for _ in range(30)])  # noqa: B023
        for call, seconds in (("in the booster's call", own), ("`gradients` on float64", plain)):
            ratio = (whole - trees) / seconds
            rows.append([f"{ours}, {call}", f"{(whole - trees) * 1e3:.1f}", f"{seconds * 1e3:.1f}", f"{ratio:.1f}x"])
    show(["Objective", "LightGBM, ms", "Ours, ms", "Ratio"], rows)


def by_length():
    lengths = (10, 100, 1_000, 10_000)
    _, grades, _ = web_like(ROWS, features=2)
    scores = np.random.default_rng(1).normal(grades / 2)
    cases = [(name, "auto") for name in LOSSES if name != "builtin"]
    cases += [("ranknet", pairs) for pairs in ("top_k", "per_doc", "per_query", "hard")]
    rows = []
    for name, pairs in cases:
        bounds = [harness.objective(name, pairs=pairs).bind(grades, np.arange(ROWS) // n) for n in lengths]
        times = [best_time(lambda: bound(scores, None), 3) for bound in bounds]  # noqa: B023
        rows.append([name if pairs == "auto" else f"{name}, {pairs}", *(f"{t * 1e3:.1f}" for t in times)])
    show(["ms a round", *(f"{n:,} a query" for n in lengths)], rows)


if __name__ == "__main__":
    run_parts(against_lightgbm, by_length)
