"""Verdicts, training and flags on click logs whose truth is known.

python benchmarks/clicks.py [verdicts] [flag] [training] [scale] [expedia]
"""

import tempfile
import time
from itertools import product
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from bias import LARGE, is_wrong
from click_logs import Scenario, impressions, loaded, public_set, true_labels
from common import public_data, run_parts, run_process, show, web_like
from scenarios import contest_of, in_parallel, train, untrained

import harness
from harness.arrays import spread
from harness.config import Config, SplitConfig
from harness.data.splits import split_queries
from harness.estimation.examination import fit_curve
from harness.review.audits.finding import AUDITS
from harness.training.cell import resolve
from harness.training.runner import new_record, run_cell

SETS = ("mq2008", "yahoo-sample", "clueweb09", "msrd")
WEAK, STRONG = 0.5, 1.5
FIXED, VARYING = 0, 2
QUICK = {"rounds": 40, "learning_rate": 0.2, "patience": None}
FIRST_SEED = 1000  # the method was developed on lower ones


def true_ndcg(data, labels, rows, scores):
    return harness.evaluate(scores, labels[rows], data.queries[rows]).mean().iloc[0]


def verdicts_on(scenario):
    """Each challenger alone against the logging ranker, as in a review of one change."""
    data = loaded(scenario)
    labels, random, every = true_labels(scenario, data), np.random.default_rng(scenario.seed), np.arange(len(data))
    incumbent = untrained(data.incumbent.scores, kind="baseline")
    ranks = pd.Series(incumbent.scores).groupby(data.queries).rank(ascending=False).to_numpy()
    challengers = {
        "default": train(data, ranker=QUICK, split={"folds": 3}),
        "raw clicks": train(data, ranker=QUICK, split={"folds": 3}, debias="none"),
        "a feature": untrained(data.features[:, random.integers(data.features.shape[1])].astype(float)),
        "reshuffled": untrained(random.normal(-ranks, 4)),
        "nudged by the truth": untrained(random.normal(3 * labels / labels.max() - ranks, 1)),
    }
    rows, old = [], true_ndcg(data, labels, every, incumbent.scores)
    for name, run in challengers.items():
        contest = contest_of(data, {"incumbent": incumbent, name: run}, split={"folds": 3})
        rows.append(
            scenario._asdict()
            | {
                "run": name,
                "outcome": contest.outcome(name)[0],
                "true": true_ndcg(data, labels, run.rows, run.scores) - old,
                "raw": contest.evaluator.compare(name, "incumbent", "plain").mean,
                "debiased": contest.against_baseline[name].mean,
            }
        )
    return pd.DataFrame(rows)


def is_flagged(scenario):
    data = loaded(scenario)
    contest = contest_of(data, {"incumbent": untrained(data.incumbent.scores, kind="baseline")})
    return AUDITS["position_bias"](contest).status == "raised"


def verdicts():
    kinds = [*product((WEAK, STRONG), (FIXED, VARYING), ["model"], [40]), (1, VARYING, "model", 4)]
    kinds += [*product([WEAK], (FIXED, VARYING), ["cascade"], [40]), *product([1], (FIXED, VARYING), ["trust"], [40])]
    cases = [
        (Scenario(name, *kind, seed),)
        for seed, (name, kind, _) in enumerate(product(SETS, kinds, range(2)), FIRST_SEED)
    ]
    once = enumerate(product(SETS, (WEAK, STRONG), range(3)), FIRST_SEED)
    cases += [(Scenario(name, exponent, FIXED, "model", 1, seed, True),) for seed, (name, exponent, _) in once]
    table = pd.concat(in_parallel(verdicts_on, cases), ignore_index=True)
    outcome, true = table["outcome"], table["true"]
    table["decisive"], table["large"] = outcome != "cannot_tell", true.abs() > LARGE
    table["wrong"] = is_wrong(table)
    fewer = {40: "", 4: ", 4 sessions", 1: ", 1 session with propensities"}
    table["order"] = np.where(table["jitter"] == FIXED, "fixed", "varying") + table["sessions"].map(fewer)
    Path("outputs").mkdir(exist_ok=True)
    table.to_csv("outputs/click_verdicts.csv", index=False)

    def cell(rows):
        called = (rows["decisive"] & ~rows["wrong"])[rows["large"]].mean()
        return f"{rows['wrong'].sum()} of {rows['decisive'].sum()}; " + ("none" if pd.isna(called) else f"{called:.0%}")

    show(
        ["Users, order: wrong; called", *SETS, "all", "Raw clicks have the wrong sign"],
        [
            [
                ", ".join(kind),
                *(cell(rows[rows["name"] == name]) for name in SETS),
                cell(rows),
                f"{(rows['raw'] * rows['true'] < 0)[rows['large']].mean():.0%}",
            ]
            for kind, rows in table.groupby(["users", "order"], sort=False)
        ],
    )


def flag():
    kinds = {
        "biased, varying order": [(WEAK, VARYING, "model"), (STRONG, VARYING, "model"), (WEAK, VARYING, "cascade")],
        "biased, fixed order": [(WEAK, FIXED, "model")],
        "unbiased, varying order": [(0, VARYING, "model"), (0, 1, "model"), (0, 4, "model")],
    }
    rows = []
    for title, each in kinds.items():
        logs = product(SETS, each, (4, 40), range(2))
        raised = in_parallel(
            is_flagged, [(Scenario(name, *kind, n, seed),) for seed, (name, kind, n, _) in enumerate(logs, FIRST_SEED)]
        )
        rows.append([title, f"{sum(raised)} of {len(raised)}"])
    show(["Logs", "`position_bias` raised"], rows)


def lightgbm_with_positions(scenario, data, folds, **params):
    """`lambdarank` with `position=` on the raw log, for LightGBM's usual 100 rounds.

    It does not stop early, since raw validation clicks reward the bias and would stop it within a few rounds.
    """
    log, scores = impressions(scenario), np.full(len(data), np.nan)
    ours = public_set(scenario.name).rows[["query", "doc"]].merge(data.rows[["query", "doc"]].reset_index())["index"]
    log["row"], start = ours.to_numpy()[log["row"]], time.process_time()
    for fold in folds:
        part, test = log[spread(~fold.test, data.offsets)[log["row"]]], spread(fold.test, data.offsets)
        sizes = np.diff(np.append(np.flatnonzero(part["position"] == 1), len(part)))
        sessions = lightgbm.Dataset(
            data.features[part["row"]], part["clicked"] * 1, group=sizes, position=part["position"] - 1
        )
        model = lightgbm.train({"objective": "lambdarank", "num_threads": 1, "verbosity": -1} | params, sessions)
        scores[test] = model.predict(data.features[test], num_threads=1)
    return scores, time.process_time() - start


def training_on(scenario):
    data, config = loaded(scenario), Config(split=SplitConfig(1 if scenario.name == "msrd" else 3))
    labels, start = true_labels(scenario, data), time.process_time()
    run = run_cell(config, new_record(resolve(config, data), data), data, 1)
    seconds = time.process_time() - start
    folds = split_queries(data, config.split).folds
    theirs, their_seconds = lightgbm_with_positions(scenario, data, folds)
    small_trees, _ = lightgbm_with_positions(scenario, data, folds, num_leaves=8)
    figures = [
        true_ndcg(data, labels, run.rows, scores)
        for scores in (data.incumbent.scores[run.rows], theirs[run.rows], small_trees[run.rows], run.scores)
    ]
    return [scenario.name, *figures, their_seconds, seconds]


def training():
    kinds = [*product((WEAK, STRONG), (FIXED, VARYING), ["model"]), (WEAK, VARYING, "cascade"), (1, VARYING, "trust")]
    cases = [(Scenario(name, *kind, seed=seed),) for seed, (name, kind) in enumerate(product(SETS, kinds), FIRST_SEED)]
    table = pd.DataFrame(in_parallel(training_on, cases)).groupby(0, sort=False).mean()
    show(
        [
            "Set",
            "The logging ranker",
            "LightGBM with `position=`",
            "With 8 leaves",
            "The default",
            "Seconds: LightGBM",
            "Ours",
            "Ratio",
        ],
        [
            [name, *row[:4], f"{row[4]:.1f}", f"{row[5]:.1f}", f"{row[4] / row[5]:.1f}x"]
            for name, row in zip(table.index, table.values, strict=True)
        ],
    )


def scale():
    """Ten million impressions in time order: 20,000 queries of 10 results, 50 sessions each, 20 features."""
    features, grades, _ = web_like(200_000, 20)
    random, query, position = np.random.default_rng(0), np.arange(200_000) // 10, np.arange(200_000) % 10 + 1
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "log.csv").open("wb") as file:
            for session in range(50):
                rows = np.lexsort((random.normal(features[:, 0], 1), query))
                clicked = random.random(len(rows)) < (0.1 + 0.06 * (2 ** grades[rows] - 1)) / position
                columns = {
                    "query": query,
                    "session": query * 50 + session,
                    "doc": rows,
                    "position": position,
                    "clicked": clicked * 1,
                }
                table = pa.table(columns | {f"f{n}": column for n, column in enumerate(features[rows].T)})
                pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=session == 0))
        costs = [run_process(["-m", "harness", *words, "data.path=log.csv"], folder) for words in (["check"], [])]
        size = Path(folder, "log.csv").stat().st_size / 1e9
    steps = (f"Reading {size:.1f} GB of CSV", "Then training and reviewing")
    show(
        ["10,000,000 impressions", "Seconds", "Peak GB"],
        [[s, f"{c.seconds:.0f}", f"{c.gigabytes:.1f}"] for s, c in zip(steps, costs, strict=True)],
    )


def expedia():
    """The randomised searches give an honest curve. The others never vary, so they must only bracket it."""
    log = pd.concat(pd.read_csv(path) for path in sorted((public_data() / "expedia").glob("*.csv.gz")))
    rows = []
    for title, part in (("All searches", log), ("Without the randomised ones", log[log["random_bool"] == 0])):
        data = harness.load(part, columns={"doc": "prop_id"})
        curve = fit_curve(data, data.feature_names)
        rows.append([title, curve.source, f"{curve.exponent:.2f}", "{:.2f} to {:.2f}".format(*curve.exponents)])
    show(["Expedia", "The curve is from", "Exponent", "Interval or range"], rows)
    with tempfile.TemporaryDirectory() as folder:
        review = harness.sweep(log, {"debias": ["none", "ips"]}, {"data.columns.doc": "prop_id"}, root=folder)
    print(review.markdown().partition("## Details")[0])


if __name__ == "__main__":
    run_parts(verdicts, flag, training, scale, expedia)
