"""Small data sets, and ways to run the product that the tests share."""

import json
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import harness
from harness.__main__ import main
from harness.config import Config, TrackingConfig, parse
from harness.records.run import Run, RunRecord
from harness.review.summary import hold_contest, review
from harness.study.workspace import Workspace
from harness.training.cell import resolve
from harness.training.runner import new_record, run_cell

ROOT = Path(__file__).parent.parent
QUICK = ("ranker.rounds=20", "ranker.learning_rate=0.2")


def table(queries=40, docs=12, seed=0):
    """Grades 0-3 that depend on features a and b, with noise."""
    random = np.random.default_rng(seed)
    a, b, c, noise = random.normal(size=(4, queries * docs)).round(4)
    return pd.DataFrame(
        {
            "query": np.repeat([f"q{number}" for number in range(queries)], docs),
            "doc": [f"d{number}" for number in range(queries * docs)],
            "label": np.digitize(a + 0.7 * b + 0.6 * noise, [0.3, 1.2, 2.0]).astype(float),
            "a": a,
            "b": b,
            "c": c,
        }
    )


def as_letor(frame, names=("a", "b", "c")):
    lines = []
    for row in frame.to_dict("records"):
        features = " ".join(f"{index}:{row[name]!r}" for index, name in enumerate(names, start=1))
        lines.append(f"{np.nan_to_num(row['label'], nan=-1):g} qid:{row['query']} {features} #docid = {row['doc']}\n")
    return "".join(lines)


def configure(**keys):
    groups = ("ranker", "objective", "unjudged", "pairs")
    return parse(Config, {k: {"name": v} if k in groups and isinstance(v, str) else v for k, v in keys.items()})


def train(data, /, **keys):
    """One cell, in this process."""
    config = configure(**keys)
    output = run_cell(config, new_record(resolve(config, data), data), data, 1)
    assert output.record.status == "ok", output.record.traceback
    return output


def scored(data, name, run):
    """A run of that name, from training keys or from a score for each row."""
    if isinstance(run, dict):
        trained = train(data, **{"ranker": {"rounds": 40, "learning_rate": 0.2}} | run)
        return replace(trained, record=replace(trained.record, name=name))
    kind = "baseline" if name == "incumbent" else "imported"
    return run if isinstance(run, Run) else Run(RunRecord(name, kind, "", name), np.arange(len(data)), run)


def _inputs(data, config, runs):
    runs = ({"incumbent": data.incumbent.given} if data.incumbent else {}) | runs
    return data, [scored(data, name, run) for name, run in runs.items()], configure(**config or {})


def contest_of(data, /, config=None, judgments=None, **runs):
    """The incumbent, if the data has one, and these runs."""
    data, runs, config = _inputs(data, config, runs)
    return hold_contest(data if judgments is None else judgments.applied_to(data), runs, config)


def review_of(data, /, config=None, judgments=None, **runs):
    return review(*_inputs(data, config, runs), judgments)


def collection(depth, seed=0, queries=150):
    """The built-in collection, with the incumbent's top judged."""
    return harness.load(simulator={"queries": queries, "seed": seed}, pool={"depth": depth})


def feature(data, name):
    return data.features[:, data.feature_names.index(name)].astype(float)


def with_incumbent(frame):
    return harness.load(frame.assign(incumbent=frame["b"]))


def relabelled(data, labels):
    """With these as people's grades."""
    return replace(data, evidence=replace(data.evidence, grades=data.evidence.grades.with_labels(labels)))


def tracker():
    """MLflow's client and experiment for the current folder."""
    from harness.tracking.client import connect

    return connect(Workspace().tracking(TrackingConfig()))


def scores_of(data, output):
    """Held-out scores in the data's own order; NaN for rows that never test."""
    scores = np.full(len(data), np.nan)
    scores[output.rows] = output.scores
    return scores


def held_out_ndcg(data, output, labels="label"):
    rows = output.rows
    return harness.evaluate(output.scores, data.rows[labels].to_numpy()[rows], data.queries[rows]).mean().iloc[0]


def command(*arguments):
    """The command line, in this process; returns the exit status."""
    return main([str(argument) for argument in arguments])


def start(*arguments, **options):
    """The command line as a real process."""
    words = [sys.executable, "-m", "harness", *map(str, arguments)]
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # as in a shell's background job, whose children inherit it
        signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def finish(process, status=0):
    out, err = process.communicate(timeout=300)
    assert process.returncode == status, err
    assert "Traceback" not in err, err
    return out, err


def summary_of(name, folder="."):
    return json.loads(Path(folder, "reports", name, "summary.json").read_text(encoding="utf-8"))


def runs_of(name, folder="."):
    return {run["name"]: run for run in summary_of(name, folder)["runs"]}


def click_log(queries=150, sessions=20, exponent=1.0, jitter=1.0, shown=8, seed=0):
    """A row an impression, then a row for each candidate that was never shown. The logging ranker sorts by b."""
    frame, random, pages = table(queries, seed=seed), np.random.default_rng([seed, 1]), []
    for session in range(sessions):
        scores = frame["b"] + jitter * random.normal(size=len(frame))
        position = scores.groupby(frame["query"]).rank(ascending=False)
        clicked = random.random(len(frame)) < (0.05 + 0.12 * (2 ** frame["label"] - 1)) / position**exponent
        pages.append(frame.assign(session=session, position=position, clicked=clicked * 1)[position <= shown])
    log = pd.concat(pages)
    return pd.concat([log, frame.drop(index=log.index.unique())], ignore_index=True).drop(columns="label")
