"""Whole sweeps as whole processes, each in an empty folder.

python benchmarks/sweeps.py [grid] [policies] [later] [scale]
"""

import json
import os
import re
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from common import public_data, run_parts, run_process, show, write_web_like

import harness

SCRIPTS = Path(__file__).parent.resolve() / "scripts"
RATES, LEAVES = "0.03,0.05,0.1,0.2", "15,31,47,63"
SAME_LENGTH = ("ranker.rounds=150", "ranker.patience=null")


@contextmanager
def workplace(rows=250_000, text=False):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_web_like(folder / "data.parquet", rows)
        table = pd.read_parquet(folder / "data.parquet")
        table["fold"] = np.array(["train"] * 3 + ["valid", "test"])[table["query"] % 5]
        table.to_parquet(folder / "data.parquet")
        del table
        if text:
            write_web_like(folder / "data.txt", rows)
        yield folder


def sweep(folder, *keys):
    """Its cost, and the mean test NDCG@10 of its runs."""
    cost = run_process(["-m", "harness", "-m", "name=timed", *keys], folder)
    runs = json.loads((folder / "reports/timed/summary.json").read_text())["runs"]
    return cost, np.mean([run["metrics"]["ndcg@10"] for run in runs if run["kind"] == "trained"])


def race(library, objectives, rates, leaves, *more, with_hydra=False):
    with workplace(text=with_hydra) as folder:
        keys = (
            f"ranker={library}",
            f"objective={objectives}",
            f"ranker.learning_rate={rates}",
            f"ranker.leaves={leaves}",
        )
        ours = {}
        for recipe in ("stock", "robust"):
            (own := folder / recipe).mkdir()
            ours[recipe] = sweep(
                own, "data.path=../data.parquet", f"ranker.recipe={recipe}", *SAME_LENGTH, *keys, *more
            )
        careful = run_process([SCRIPTS / "careful.py", library, objectives, rates, leaves], folder).seconds
        quality = np.mean([harness.evaluate(**np.load(path)).mean() for path in folder.glob("scores-*.npz")])
        times = {"careful": careful}
        if with_hydra:  # its jobs share nothing and take alike at any rate, so one rate stands for all
            keys = f"+library={library}", f"+objective={objectives}", "+rate=0.1", f"+leaves={leaves}"
            usual = run_process([SCRIPTS / "usual.py", "-m", *keys], folder)
            jobs = sum(map(float, re.findall(r"job seconds (\S+)", usual.output)))
            times["usual"] = usual.seconds + rates.count(",") * jobs
    rows = [[f"The {script} script", f"{seconds:.0f}", "", f"{quality:.4f}"] for script, seconds in times.items()]
    rows += [
        [f"Ours, `{recipe}`", f"{cost.seconds:.0f}", f"{careful / cost.seconds:.2f}x", f"{ndcg:.4f}"]
        for recipe, (cost, ndcg) in ours.items()
    ]
    show([f"{library}, {objectives}", "Seconds", "Against the careful script", "NDCG@10"], rows)


def grid():
    for library in ("lightgbm", "xgboost"):
        race(library, "lambdarank", RATES, LEAVES, with_hydra=True)


def policies():
    """The script trains only the distinct cells, too."""
    race("lightgbm", "lambdarank,xendcg,mse", "0.05,0.1", "31", "ties=auto,soft", "unjudged=negative,exclude")
    race("xgboost", "lambdarank,ranknet,mse", "0.05,0.1", "31", "ties=auto,skip", "unjudged=negative,exclude")


def later():
    """The commands that follow a sweep, and the cost of compiling."""
    mq2008, dl19 = public_data() / "mq2008", public_data() / "dl19"
    two = dl19 / "human.qrels.gz", *sorted((dl19 / "runs").iterdir())[:2]
    commands = {
        "`check` on MQ2008": ["check", f"data.path={mq2008}"],
        "`predict` on its 15,000 rows": ["predict", "timed", mq2008, "out=scores.csv"],
        "`report` on one run": ["report", "timed"],
        "`export` for Solr": ["export", "timed", "format=solr", "out=solr.json"],
        "`export` of the native file": ["export", "timed", "format=native", "out=live.txt"],
        "`check` with that as the incumbent": ["check", f"data.path={mq2008}", "data.incumbent=live.txt"],
        "`evaluate` on two runs of dl19": ["evaluate", *two],
        "The same with model labels": ["evaluate", *two, f"data.model_labels={sorted((dl19 / 'llm').iterdir())[0]}"],
        "One run on the built-in collection": [],
    }
    with tempfile.TemporaryDirectory() as folder:
        sweep(Path(folder), f"data.path={mq2008}")
        rows = [
            [title, f"{min(run_process(['-m', 'harness', *words], folder).seconds for _ in range(2)):.1f}"]
            for title, words in commands.items()
        ]
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=f"{folder}/kernels"):
            rows.append(["The same with nothing compiled", f"{run_process(['-m', 'harness'], folder).seconds:.1f}"])
    show(["Command", "Seconds"], rows)


def scale():
    rows = []
    for size, seeds in ((380_000, 2), (380_000, 8), (3_800_000, 2)):
        with workplace(size) as folder:
            keys = ("ranker.recipe=stock", "ranker.rounds=50", "ranker.patience=null", f"seed=range({seeds})")
            cost, _ = sweep(folder, "data.path=data.parquet", "objective=lambdarank", *keys)
        rows.append([f"{size:,}", seeds, f"{cost.seconds:.0f}", f"{cost.own_gigabytes:.1f}"])
    show(["Rows", "Cells of 50 rounds", "Seconds", "Peak GB"], rows)


if __name__ == "__main__":
    run_parts(grid, policies, later, scale)
