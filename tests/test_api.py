"""The whole product from Python: the command line's numbers, on DataFrames, in scripts and in notebooks."""

import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest
from support import QUICK, ROOT, command, summary_of, table

import harness
from harness.config import plain
from harness.records.summary import read_summary

pytestmark = pytest.mark.usefixtures("here", "shared_store")
FAST = {"ranker.rounds": 20, "ranker.learning_rate": 0.2, "hydra/launcher": "basic"}
FULL = table(60).assign(prod=lambda rows: rows["b"], new=lambda rows: rows["a"] + 0.7 * rows["b"])
POOLED = FULL.assign(label=FULL["label"].where(FULL.groupby("query")["prod"].rank(ascending=False) <= 6))


def figures(summary):
    runs = [(run["name"], run["metrics"], run["against_baseline"]) for run in summary["runs"]]
    summary["effects"] = [each | {"seconds": 0, "reference_seconds": 0} for each in summary["effects"]]
    return runs, [summary[key] for key in ("verdict", "effects", "segments", "audits")]


def test_sweep_gives_the_command_lines_numbers_and_keeps_to_its_root(here):
    frame = POOLED.drop(columns="new")
    grid, settings = {"objective": ["mse", "ranknet"], "objective.sigma": [1, 2]}, {"data.incumbent": "prod"} | FAST
    review = harness.sweep(frame, grid, settings, name="s", root="project")
    assert [path.name for path in here.iterdir()] == ["project"]
    frame.to_csv("data.csv", index=False)
    overrides = ("objective=mse,ranknet", "objective.sigma=1,2", "data.incumbent=prod", "hydra/launcher=basic")
    assert command("-m", "name=s", "data.path=data.csv", *overrides, *QUICK) == 0
    assert figures(plain(review.summary)) == figures(summary_of("s")) == figures(summary_of("s", "project"))
    assert review.markdown() == Path("project/reports/s/report.md").read_text(encoding="utf-8")
    assert harness.open_review("s", "project").summary == review.summary

    assert command("predict", "s", "data.csv", "out=scores.parquet") == 0
    shuffled = frame.sample(frac=1, random_state=0)
    assert review.predict(shuffled).sort_index().equals(pd.read_parquet("scores.parquet"))
    assert list(review.effects["axis"]) == ["objective", "objective.sigma"]
    assert set(review.leaderboard["name"]) == {run.name for run in review.summary.runs}
    with pytest.raises(dataclasses.FrozenInstanceError):
        review.verdict.outcome = "better"


def test_compare_gives_evaluates_numbers_from_every_form_of_run_and_writes_nothing(here):
    review = harness.compare(POOLED, ["prod", "new"])
    assert not list(here.iterdir()) and review.verdict.baseline == "prod"
    POOLED.to_csv("data.csv", index=False)
    for name in ("prod", "new"):
        lines = (f"{row.query} Q0 {row.doc} 0 {getattr(row, name)!r} t\n" for row in POOLED.itertuples())
        Path(name).write_text("".join(lines))
    assert command("evaluate", "data.csv", "prod", "new", "name=e") == 0
    forms = (POOLED["new"].to_numpy(), POOLED["new"][::-1], POOLED.rename(columns={"new": "score"}), Path("new"), "new")
    for other in (review, *(harness.compare(POOLED, {"prod": "prod", "new": form}) for form in forms)):
        assert figures(plain(other.summary)) == figures(summary_of("e"))
    named = harness.compare("data.csv", {"prod": list(POOLED["prod"]), "new": "new"}, name="c")
    assert figures(plain(named.summary)) == figures(summary_of("c")) == figures(summary_of("e"))


def test_compare_agrees_with_the_metric_and_needs_no_document_ids():
    review = harness.compare(FULL.drop(columns="doc"), ["prod", "new"], {"eval.metric": "map"})
    old, new = (harness.evaluate(FULL[run], FULL["label"], FULL["query"], "map")["map"] for run in ("prod", "new"))
    assert (review.verdict.outcome, review.verdict.difference) == ("better", pytest.approx((new - old).mean()))
    assert review.by_query.set_index("query")["difference"].to_dict() == pytest.approx((new - old).dropna().to_dict())
    assert review.to_judge.empty and review.effects.empty


def test_compare_counts_related_queries_once_and_reports_segments():
    frame = FULL.assign(user=FULL.index // 48, market=np.where(FULL.index < 360, "de", "fr"))
    review = harness.compare(frame, ["prod", "new"], {"data.columns.group": "user", "data.columns.segment": "market"})
    assert review.summary.audits["underpowered"].evidence.independent_queries == 15
    assert [segment.segment for segment in review.summary.segments] == ["de", "fr"]


def test_a_round_of_judging_is_the_same_in_memory_and_on_disk():
    later = []
    for name in (None, "c"):
        review = harness.compare(POOLED, ["prod", "new"], name=name)
        sheet = review.to_judge.drop(columns="label").merge(FULL[["doc", "label"]])
        later.append(review.with_judgments(sheet))
        assert later[-1].verdict.unjudged.calibrated and not review.verdict.unjudged.calibrated
        assert later[-1].summary.before_judgments.verdict == review.verdict
    assert later[0].verdict == later[1].verdict == harness.open_review("c").verdict
    assert summary_of("c")["verdict"]["difference"] == later[0].verdict.difference


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: harness.compare(FULL, ["prod", "neww"]), "Did you mean new?"),
        (lambda: harness.compare(FULL, {"a": "prod", "b": [1, 2]}), "one score for each"),
        (lambda: harness.compare(FULL, [FULL["prod"]]), "list of column names"),
        (lambda: harness.compare(FULL, ["prod", "new"], {"objective": "mse"}), "no use for the key"),
        (lambda: harness.compare(FULL.assign(position=FULL.index % 12), ["position", "new"]), "'-position'"),
        (lambda: harness.compare(FULL, ["prod", "new"]).predict(FULL), "no model"),
        (lambda: harness.sweep(FULL, {"objective": "mse"}), "must be a list"),
        (lambda: harness.sweep(FULL, {"objectve": ["mse"]}), "Did you mean objective?"),
        (lambda: harness.sweep(FULL, {"ranker": ["lightgmb"]}), "Did you mean lightgbm?"),
        (lambda: harness.sweep(FULL, {"eval.metric": ["map", "mrr"]}), "cannot be swept"),
        (lambda: harness.sweep(FULL.to_numpy()), "a path or a pandas DataFrame"),
        (lambda: harness.open_review("nothing"), "No sweep is named"),
    ],
)
def test_a_mistake_is_one_clear_error(call, message):
    with pytest.raises(harness.HarnessError, match=message):
        call()


SCRIPT = """
import harness
print("top of the script")
frame = harness.load(simulator={"queries": 40}).to_frame()
review = harness.sweep(frame, {"objective": ["mse", "listnet"]}, {"ranker.rounds": 5}, name="s")
print([run.status for run in review.summary.runs])
"""


def test_a_script_needs_no_main_guard():
    Path("script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == (f"top of the script\n{['ok'] * 4}\n", "")


def test_a_notebook_sweeps_and_shows_the_review():
    cells = [nbformat.v4.new_code_cell(source) for source in (SCRIPT, "review")]
    notebook = nbformat.v4.new_notebook(cells=cells)
    nbclient.NotebookClient(notebook, timeout=120, extra_arguments=["--ip=127.0.0.1"]).execute()
    assert str(["ok"] * 4) in "".join(output.get("text", "") for output in notebook.cells[0].outputs)
    assert summary_of("s")["headline"] in notebook.cells[1].outputs[0]["data"]["text/html"]


@pytest.mark.parametrize("folder", ["tests/stored/format-1/reports/old", "reports/tour", "reports/mq2008"])
def test_a_stored_summary_opens_whole(folder):
    def holds(new, old):
        if isinstance(old, dict):
            return all(key == "digest" or holds(new[key], value) for key, value in old.items())
        return all(holds(*pair) for pair in zip(new, old, strict=True)) if isinstance(old, list) else new == old

    stored = json.loads((ROOT / folder / "summary.json").read_text(encoding="utf-8"))
    assert holds(plain(read_summary(ROOT / folder)), stored)
