"""Evaluation against pytrec_eval and ranx, and how often the statistics mislead.

python benchmarks/evaluation.py [speed] [commands] [deep] [errors] [trained]
"""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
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
PYTREC = """
import sys, pytrec_eval
evaluator = pytrec_eval.RelevanceEvaluator(pytrec_eval.parse_qrel(open(sys.argv[1])), {"ndcg_cut_10", "map"})
for path in sys.argv[2:]:
    evaluator.evaluate(pytrec_eval.parse_run(open(path)))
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


def least(arguments, folder, awaited=None):
    return min(run_process(arguments, folder, awaited).seconds for _ in range(3))


def commands():
    qrels, zipped = public_data() / "robust03/robust03_qrels.txt", sorted((public_data() / "robust03/runs").iterdir())
    with tempfile.TemporaryDirectory() as folder:
        runs, rows = [Path(folder, path.stem) for path in zipped], []
        for plain, path in zip(runs, zipped, strict=True):
            plain.write_bytes(gzip.decompress(path.read_bytes()))
        measures = sum(least(["-m", "ir_measures", qrels, run, "nDCG@10 nDCG@5 AP RR"], folder) for run in runs[:2])
        for title, some, peer, theirs, awaited in (
            ("2 runs, until the verdict shows", runs[:2], "ir_measures", measures, "interval"),
            ("2 runs", runs[:2], "ranx", least(["-c", RANX, qrels, *runs[:2]], folder), None),
            ("17 runs", runs, "ranx", least(["-c", RANX, qrels, *runs], folder), None),
        ):
            ours = least(["-u", "-m", "harness", "evaluate", qrels, *some], folder, awaited)
            rows.append([title, peer, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}x"])
        many = [Path(folder, f"noisy{number}") for number in range(200)]
        for number, path in enumerate(many):
            run = pd.read_csv(runs[number % 17], sep=r"\s+", header=None, usecols=range(6))
            run[4] += np.random.default_rng(number).normal(0, run[4].std() / 20, len(run))
            run.to_csv(path, sep=" ", header=False, index=False)
        cost = run_process(["-m", "harness", "evaluate", qrels, *many], folder)
        rows.append(["200 runs", "", "", f"{cost.seconds:.0f} ({cost.gigabytes:.1f} GB)", ""])
        show(["Robust03", "Peer", "Its seconds", "Ours", "Ratio"], rows)


def deep(queries=7000, depth=1000):
    """Three runs that share about half of their documents, and 30 judgments a query."""
    random = np.random.default_rng(0)
    docs, quality = (
        random.permutation(queries * 2 * depth).reshape(queries, -1),
        random.normal(size=(queries, 2 * depth)),
    )
    with tempfile.TemporaryDirectory() as folder:

        def write(name, kept, **last):
            some = np.take_along_axis(docs, kept, 1).ravel()
            columns = {"query": np.arange(queries).repeat(kept.shape[1]), "zero": np.zeros_like(some), "doc": some}
            options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
            pyarrow.csv.write_csv(pyarrow.table(columns | last), f"{folder}/{name}", options)

        for name in "abc":
            scores = random.normal(quality).round(4)
            top, ranks = np.argsort(-scores)[:, :depth], np.tile(np.arange(depth), queries)
            write(name, top, rank=ranks, score=np.take_along_axis(scores, top, 1).ravel(), tag=ranks * 0)
            if name == "a":
                write(
                    "qrels", top[:, :30], grade=np.digitize(np.take_along_axis(quality, top[:, :30], 1), [2, 3]).ravel()
                )
        programs = {"pytrec_eval": ["-c", PYTREC], "Ours": ["-m", "harness", "evaluate"]}
        costs = {name: run_process([*start, "qrels", *"abc"], folder) for name, start in programs.items()}
    rows = [[name, f"{c.seconds:.0f}", f"{c.processor_seconds:.0f}", f"{c.gigabytes:.1f}"] for name, c in costs.items()]
    show(["21 million lines", "Seconds", "Processor seconds", "Peak GB"], rows)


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
    run_parts(speed, commands, deep, errors, trained)
