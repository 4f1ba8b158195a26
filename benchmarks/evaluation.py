"""Evaluation against pytrec_eval and ranx, and how often the statistics mislead.

python benchmarks/evaluation.py [speed] [errors] [trained]
"""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytrec_eval
from common import best_time, public_data, run_parts, run_process, show, web_like
from scenarios import contest_of, in_parallel, train, untrained

import harness

RANX = """
import sys, ranx
qrels = ranx.Qrels.from_file(sys.argv[1], kind="trec")
runs = [ranx.Run.from_file(path, kind="trec") for path in sys.argv[2:]]
print(ranx.compare(qrels, runs, ["ndcg@10", "ndcg@5", "map", "mrr"], make_comparable=True, stat_test="student"))
"""


def speed():
    _, grades, numbers = web_like(500_000, features=2)
    scores, queries = np.random.default_rng(0).normal(grades), pd.Series(numbers).astype("str")
    table = pd.DataFrame(
        {"query": queries, "doc": np.arange(len(grades)).astype(str), "label": grades.astype(int), "score": scores}
    )
    qrels, run = (
        {query: dict(zip(rows["doc"], rows[column].tolist(), strict=True)) for query, rows in table.groupby("query")}
        for column in ("label", "score")
    )
    evaluator = pytrec_eval.RelevanceEvaluator(qrels, {"ndcg_cut_10"})
    theirs, rows = best_time(lambda: evaluator.evaluate(run)), []
    for kind, ids in {
        "integers": numbers,
        "a text column": queries,
        "Python strings": queries.to_numpy(object),
    }.items():
        ours = best_time(lambda: harness.evaluate(scores, grades, ids))  # noqa: B023
        rows.append([kind, f"{theirs * 1e3:.0f}", f"{ours * 1e3:.1f}", f"{theirs / ours:.0f}x"])
    show(["500,000 rows; query ids as", "pytrec_eval, ms", "Ours, ms", "Ratio"], rows)

    qrels, zipped = public_data() / "robust03/robust03_qrels.txt", sorted((public_data() / "robust03/runs").iterdir())
    with tempfile.TemporaryDirectory() as folder:
        runs = [Path(folder, path.stem) for path in zipped]
        for plain, path in zip(runs, zipped, strict=True):
            plain.write_bytes(gzip.decompress(path.read_bytes()))
        theirs = min(run_process(["-c", RANX, qrels, *runs], folder).seconds for _ in range(2))
        first, later = (run_process(["-m", "harness", "evaluate", qrels, *runs], folder).seconds for _ in range(2))
        rows = [["17 runs, new MLflow store", f"{theirs:.1f}", f"{first:.1f}", f"{theirs / first:.1f}x"]]
        rows += [["17 runs", f"{theirs:.1f}", f"{later:.1f}", f"{theirs / later:.1f}x"]]
        many = [Path(folder, f"noisy{number}") for number in range(200)]
        for number, path in enumerate(many):
            run = pd.read_csv(runs[number % 17], sep=r"\s+", header=None, usecols=range(6))
            run[4] += np.random.default_rng(number).normal(0, run[4].std() / 20, len(run))
            run.to_csv(path, sep=" ", header=False, index=False)
        cost = run_process(["-m", "harness", "evaluate", qrels, *many], folder)
        show(
            ["Robust03", "ranx, s", "Ours, s", "Ratio"],
            [*rows, ["200 runs", "", f"{cost.seconds:.0f} ({cost.gigabytes:.1f} GB)", ""]],
        )


def simulated_sweep(seed, queries, edge):
    """Twenty challengers and a baseline that see the grades through equal noise, but for one challenger's edge."""
    random = np.random.default_rng(seed)
    grades = random.choice(4, (queries, 15), p=[0.7, 0.18, 0.09, 0.03]).ravel()
    data = harness.load(
        pd.DataFrame({"query": np.arange(len(grades)) // 15, "label": grades, "doc": np.arange(len(grades))})
    )
    shared = random.normal(data.labels, 1)
    signals = {"incumbent": 0, "edge": edge} | {f"run{number}": 0 for number in range(19)}
    runs = {name: untrained(random.normal(shared + more * data.labels, 0.7)) for name, more in signals.items()}
    contest = contest_of(data, runs)
    lead = contest.against_baseline["edge"]
    return *better_and_covered(contest), lead.mean, lead.detectable


def better_and_covered(contest):
    """Whether the winner is said to be better, and whether its interval holds 0."""
    low, high = contest.against_baseline[contest.winner].interval
    return contest.outcome(contest.winner)[0] == "better", low <= 0 <= high


def errors():
    rows = []
    for queries, edge, sweeps in ((30, 0, 1000), (200, 0, 1000), (200, 0.2, 300), (200, 0.4, 300)):
        better, covered, lead, detectable = np.mean(
            in_parallel(simulated_sweep, [(seed, queries, edge) for seed in range(sweeps)]), axis=0
        )
        rows.append(
            [queries, sweeps, lead if edge else 0, detectable, f"{better:.1%}", "" if edge else f"{covered:.1%}"]
        )
    show(
        ["Queries", "Sweeps", "True lead of one challenger", "Stated as detectable", "Said better", "Winner covered"],
        rows,
    )


def trained_sweep(seed):
    """Cross-validated runs that differ only in their seed, so none is better in expectation."""
    data = harness.load(simulator={"queries": 100, "seed": seed}, pool={"depth": 10_000})
    runs = {str(n): train(data, seed=n, ranker={"rounds": 30, "learning_rate": 0.2}) for n in range(11)}
    return better_and_covered(contest_of(data, runs))


def trained():
    better, covered = np.sum(in_parallel(trained_sweep, [(seed,) for seed in range(60)]), axis=0)
    show(["Trained sweeps of 10 equal challengers", "Said better", "Winner covered"], [[60, better, covered]])


if __name__ == "__main__":
    run_parts(speed, errors, trained)
