"""Nothing of the user's is written over, and what is written for them is right."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support import QUICK, ROOT, command, runs_of, summary_of, table

SWEEP = ("hydra/launcher=basic", "name=s", "data.path=data.csv", "split.folds=1", *QUICK)


@pytest.fixture(autouse=True)
def data(here, monkeypatch):
    """A project without MLflow or figures, which take most of a review's time."""
    monkeypatch.setattr("harness.tracking.runs.log_review", lambda summary, *_: (summary, []))
    monkeypatch.setattr("harness.report.figures.names", lambda _: [])
    (frame := table()).to_csv("data.csv", index=False)
    return frame


def holding(words):
    return [path for path in Path().rglob("*") if path.is_file() and words.encode() in path.read_bytes()]


def write_trec(frame):
    Path("runs").mkdir()
    Path("qrels").write_text("".join(f"{r.query} 0 {r.doc} {r.label:g}\n" for r in frame.itertuples()))
    for name in "ab":
        lines = (f"{r.query} Q0 {r.doc} 0 {getattr(r, name)} x\n" for r in frame.itertuples())
        Path(f"runs/{name}.run").write_text("".join(lines))


def test_edits_to_a_report_are_kept_once(capsys):
    assert command(*SWEEP) == command("report", "s", "eval.metric=map") == 0
    assert "kept" not in capsys.readouterr().err
    for name in ("report.md", "runs.csv"):
        with Path("reports/s", name).open("a") as file:
            file.write("My note\n")
    assert command("report", "s") == command("report", "s") == 0
    told, copies = capsys.readouterr().err, holding("My note")
    assert len(copies) == told.count("kept") == 2 and all(str(copy) in told for copy in copies)


def test_a_cloned_report_is_kept(capsys):
    assert command(*SWEEP) == 0
    shutil.rmtree("outputs")
    Path("reports/s/mine.txt").touch()
    before = {name: Path("reports/s", name).read_bytes() for name in ("report.md", "summary.json", "runs.csv")}
    assert command(*SWEEP, "objective=mse") == command("report", "s") == 0
    (shelf,) = Path("outputs/sweeps/s/earlier").glob("*/report")
    assert before == {name: (shelf / name).read_bytes() for name in before}
    assert str(shelf) in capsys.readouterr().err and Path("reports/s/mine.txt").exists()


def test_a_released_report_is_kept_once(here):
    shutil.copytree(ROOT / "tests/stored/format-1", here, dirs_exist_ok=True)
    Path("reports/old/report.md").write_text("My note\n")
    assert command("report", "old") == command("report", "old", "eval.metric=map") == 0
    assert len(holding("My note")) == len(list(Path("outputs/sweeps/old/earlier").iterdir())) == 1


def test_scores_are_never_written_over_an_input_or_a_stored_file(data, here, capsys):
    Path("parts").mkdir()
    data[:240].drop(columns="label").to_csv("parts/a.csv", index=False)
    data[240:].drop(columns="label").to_csv("parts/b.csv", index=False)
    write_trec(data)
    data[:5].to_csv("returned.csv", index=False)
    os.link("parts/b.csv", "link.csv")
    assert command(*SWEEP, f"data.path={here}/parts/*.csv", "data.judgments=qrels") == 0
    assert command("report", "s", "judgments=returned.csv") == command("evaluate", "qrels", "runs", "name=e") == 0
    stored = [runs_of("s")["best_feature"]["scores"], "reports/s/runs.csv", *Path("outputs/data").glob("*/rows.*")]
    attempts = [("export", "s", f"out={out}") for out in ("parts/a.csv", "link.csv", "qrels", "returned.csv", *stored)]
    attempts += [("predict", "s", "data.csv", f"out={out}") for out in ("data.csv", "runs/../parts/a.csv")]
    attempts += [("export", "e", f"out={out}") for out in ("qrels", "runs/a.run")]
    for attempt in attempts:
        assert command(*attempt) == 2 and "Choose another file" in capsys.readouterr().err, attempt
    assert command("export", "s", "out=new.csv") == command("export", "s", "out=new.csv") == 0


def test_a_deleted_cache_is_rebuilt_or_the_cure_is_named(data, capsys):
    data.assign(kind=["x", "y"] * 240).to_csv("data.csv", index=False)
    write_trec(data)
    assert command(*SWEEP, "data.features=[a,kind]") == command("evaluate", "qrels", "runs", "name=e") == 0
    for arguments in (("report", "s"), ("predict", "s", "data.csv"), ("report", "e")):
        shutil.rmtree("outputs/data")
        assert command(*arguments) == 0
    next(Path("outputs/data").glob("*/candidates.arrow")).unlink()
    assert command("report", "e") == 0
    shutil.rmtree("outputs/data")
    data.assign(kind="x").to_csv("data.csv", index=False)
    Path("qrels").unlink()
    for name in "se":
        assert command("report", name) == 2 and "run the sweep again" in capsys.readouterr().err


def test_data_that_was_named_in_full_is_found_after_a_move(here, monkeypatch):
    Path("first").mkdir()
    Path("data.csv").rename("first/data.csv")
    monkeypatch.chdir("first")
    assert command(*SWEEP, f"data.path={here}/first/data.csv") == 0
    monkeypatch.chdir((here / "first").rename(here / "second"))
    shutil.rmtree("outputs/data")
    assert command("report", "s") == 0


def test_the_table_of_runs_has_each_axis_as_it_was_set():
    assert command(*SWEEP, "objective=ranknet", "ties=skip,soft", "seed=123456789") == 0
    rows = pd.read_csv("reports/s/runs.csv", dtype=str, keep_default_na=False).set_index("name")
    for name, run in runs_of("s").items():
        axes = {axis: "" if value is None else str(value) for axis, value in run["axes"].items()}
        assert rows.loc[name, list(axes)].to_dict() == axes
    assert int(rows.loc["ties=soft", "tied_queries"]) == runs_of("s")["ties=soft"]["against_baseline"]["ties"]


def test_scores_carry_the_ids_unchanged(data, capsys):
    data.assign(query="=" + data["query"], doc="-" + data["doc"]).to_csv("data.csv", index=False)
    assert command(*SWEEP) == command("export", "s", "out=out.tsv") == command("predict", "s", "data.csv") == 0
    assert "\n=q0,-d0," in capsys.readouterr().out and "'" not in Path("out.tsv").read_text()
    assert "\n'=q" in Path("reports/s/queries.csv").read_text()


def test_an_experiment_file_names_the_sweep():
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/mine.yaml").write_text("# @package _global_\nname: q${split.seed}\nsplit: {seed: 3}\n")
    arguments = ("--config-dir", "mine", "+experiment=mine", *(word for word in SWEEP if word != "name=s"))
    assert command(*arguments, "seed=range(2)") == command(*arguments, "name=typed") == 0
    assert sorted(path.name for path in Path("reports").iterdir()) == ["q3", "typed"]


def test_a_report_names_no_model_that_could_not_be_made(monkeypatch, capsys):
    monkeypatch.setattr("harness.training.runner.Fit", None)
    assert command(*SWEEP, "split.folds=3") == 0
    assert summary_of("s")["model"] is None and "model was not made" in capsys.readouterr().err
    assert "models/final" not in Path("reports/s/report.md").read_text(encoding="utf-8")
