"""Files that could pass for evidence, from the command line to the verdict."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import QUICK, command, finish, runs_of, start, summary_of, table

pytestmark = pytest.mark.usefixtures("here", "shared_store")


def sweep(frame, *keys):
    frame.to_csv("data.csv", index=False)
    return command("hydra/launcher=basic", "data.path=data.csv", "name=s", *QUICK, *keys)


def pure_noise():
    frame = table(80)
    return frame.assign(label=table(80, seed=1)["label"], incumbent=frame["c"])


def by_label(rows):
    return rows.groupby("query")["label"].rank(method="first", ascending=False)


def test_noise_beside_a_second_label_and_a_rank_is_not_better_and_all_three_views_say_what_was_left_out(capsys):
    assert sweep(pure_noise().assign(rating=lambda rows: rows["label"] + 1, rank=by_label)) == 0
    assert (
        summary_of("s")["verdict"]["outcome"] == "cannot_tell"
        and summary_of("s")["audits"]["leakage"]["status"] == "clear"
    )
    terminal = capsys.readouterr().out
    assert command("check", "data.path=data.csv") == 0
    first_screen = Path("reports/s/report.md").read_text(encoding="utf-8").split("\n## ")[0].replace("`", "")
    for text in (terminal, capsys.readouterr().out):
        assert "`rating` (a label), `rank` (a display position)" in text
    assert "rating, rank" in first_screen


def test_noise_that_is_searched_again_in_other_letters_is_not_better():
    frame = pure_noise().assign(query=lambda rows: "red shoes " + rows["query"], age=np.arange(960))
    later = frame.assign(query=frame["query"].str.title(), age=frame["age"] + 1)
    assert sweep(pd.concat([frame, later]), "ranker.leaves=60") == 0
    assert (summary_of("s")["verdict"]["outcome"], summary_of("s")["verdict"]["reason"]) == ("cannot_tell", "noise")


def test_a_leaky_run_neither_wins_nor_ships_and_the_advice_cures_it(capsys):
    frame = table(80).assign(**{"my (boost)": by_label})
    assert sweep(frame, "fail_on=[leakage]") == 3
    summary = summary_of("s")
    assert (summary["verdict"]["winner"], summary["verdict"]["reason"], summary["model"]) == (None, "leakage", None)
    assert command("predict", "s", "data.csv") == command("predict", "s", "data.csv", "run=lightgbm/blend") == 2
    assert "my (boost)" in capsys.readouterr().err.splitlines()[-1]

    drop, trust = (shlex.split(text)[0] for text in re.findall("`(.+?)`", summary["flags"][0]["action"]))
    assert sweep(frame, drop, "fail_on=[leakage]") == 0
    assert summary_of("s")["verdict"]["outcome"] == "better"
    assert all(run["metrics"]["ndcg@10"] < 0.97 for run in summary_of("s")["runs"])
    frame.drop(columns="my (boost)").to_csv("new.csv", index=False)
    assert command("predict", "s", "new.csv", "out=scores.csv") == 0
    assert sweep(frame, trust, "fail_on=[leakage]") == 0


def test_beside_a_leaky_run_the_honest_one_wins_and_the_leak_feeds_no_estimate():
    frame = table(80).assign(incumbent=lambda rows: rows["c"], boost=lambda rows: rows["label"])
    frame["label"] = frame["label"].where(frame["c"] > -0.5)
    assert sweep(frame, "data.features=[a,b],[a,b,boost]") == 0
    verdict = summary_of("s")["verdict"]
    assert (verdict["winner"], runs_of("s")["data.features=a+b+boost"]["leaks"]) == ("data.features=a+b", ["boost"])
    assert sweep(frame.drop(columns="boost"), "data.features=[a,b]") == 0
    assert summary_of("s")["verdict"]["difference"] == pytest.approx(verdict["difference"])


def test_a_given_split_that_parts_related_queries_withholds_the_verdict_with_examples():
    frame = table().assign(query=lambda rows: "red shoes " + rows["query"], fold="train")
    assert sweep(pd.concat([frame, frame.assign(query=frame["query"].str.upper(), fold="test")])) == 0
    assert summary_of("s")["verdict"]["reason"] == "leakage"
    assert "'RED SHOES Q" in summary_of("s")["flags"][0]["message"]


@pytest.mark.parametrize("keys", [("data.scale=[0,4]", "eval.metric=map"), ("eval.metric=recall@100",)])
def test_a_metric_that_is_blind_to_order_is_an_error(keys, capsys):
    frame = table().assign(label=lambda rows: rows["label"] + 1)
    assert sweep(frame, *keys) == 2
    assert "cannot compare runs" in capsys.readouterr().err and not Path("reports").exists()
    assert sweep(frame, *keys[:-1]) == 0
    assert command("report", "s", keys[-1]) == 2


def test_judgments_that_return_on_another_scale_are_refused_until_it_is_stated(capsys):
    frame = table(60)
    assert sweep(frame.assign(label=frame["label"].where(frame["c"] > 0))) == 0
    sheet = pd.read_csv("reports/s/to_judge.csv").drop(columns="label").merge(frame[["doc", "label"]])
    sheet.to_csv("right.csv", index=False)
    sheet.assign(label=sheet["label"] + 1).to_csv("shifted.csv", index=False)
    assert command("report", "s", "judgments=shifted.csv") == 2
    assert re.search("from 1 to 4, .* from 0 to 3", capsys.readouterr().err)
    assert command("report", "s", "judgments=shifted.csv", "data.scale=[1,4]") == 0
    stated = summary_of("s")["verdict"]["difference"]
    assert command("report", "s", "judgments=null") == command("report", "s", "judgments=right.csv") == 0
    assert summary_of("s")["verdict"]["difference"] == stated


def test_a_round_of_judging_ends_positive_only_labels():
    frame = table(60)
    assert sweep(frame.assign(label=np.where((frame["label"] > 0) & (frame["c"] > 0), 1, np.nan))) == 0
    assert summary_of("s")["only_positives"]
    sheet = pd.read_csv("reports/s/to_judge.csv").drop(columns="label").merge(frame[["doc", "label"]])
    sheet.assign(label=sheet["label"].clip(upper=1)).to_csv("filled.csv", index=False)
    assert command("report", "s", "judgments=filled.csv") == 0
    assert summary_of("s")["verdict"]["view"] == "estimated"


def write_run(name, lists):
    Path(name).write_text("".join(f"{q} Q0 {d} {r} {-r} t\n" for q, docs in lists.items() for r, d in enumerate(docs)))


@pytest.mark.parametrize(("missed", "outcome"), [(2, "cannot_tell"), (10, "worse")])
def test_with_positive_only_qrels_a_files_name_changes_nothing_and_no_advice_is_void(missed, outcome):
    Path("qrels").write_text("".join(f"{query} 0 a 1\n" for query in range(60)))
    for name in ("incumbent", "old"):
        write_run(name, {query: "xbc" if query < missed else "abc" for query in range(60)})
    write_run("new", dict.fromkeys(range(60), "bcdefghijklma"))
    for name in ("incumbent", "old"):
        assert command("evaluate", "qrels", name, "new", f"name={name}") == 0
        summary = summary_of(name)
        assert summary["verdict"]["outcome"] == outcome
        assert not [caveat for caveat in summary["verdict"]["caveats"] if not caveat.startswith("`new` ")]
        assert "by the estimate" not in Path(f"reports/{name}/report.md").read_text(encoding="utf-8")


def test_a_loss_edited_in_a_module_that_it_imports_is_retrained_and_its_old_runs_leave():
    table().to_csv("data.csv", index=False)
    Path("mine/objective").mkdir(parents=True)
    Path("mine/objective/own.yaml").write_text("_target_: own.Own\n")
    Path("own.py").write_text(
        "import shift\nfrom harness.objectives.pointwise import SquaredError\n\n"
        "class Own(SquaredError):\n    def start(self, lists):\n        return shift.START\n"
    )
    found = []
    for start_at, seeds in (("0.0", "0,1"), ("100.0", "0")):
        Path("shift.py").write_text(f"START = {start_at}\n")
        finish(start("--config-dir", "mine", "objective=own", "data.path=data.csv", "name=s", f"seed={seeds}", *QUICK))
        found.append([run["id"] for run in summary_of("s")["runs"] if run["kind"] == "trained"])
    assert (len(found[0]), len(found[1])) == (2, 1) and found[1][0] not in found[0]


def test_an_unknown_contributor_is_refused_before_training(capsys):
    assert command("judge.contributors=[incumbnet]", "name=s") == 2
    assert "Did you mean incumbent?" in capsys.readouterr().err and not Path("outputs/sweeps/s").exists()


def test_real_searches_run_to_a_verdict_with_no_other_key(public):
    finish(start(f"data.path={public / 'msrd'}", "name=s"))
    assert summary_of("s")["verdict"]["outcome"] == "better"


def test_a_leaky_run_is_not_kept_for_want_of_a_baseline():
    assert sweep(table().assign(a=by_label).drop(columns=["b", "c"])) == 0
    assert summary_of("s")["decision"]["action"] == "fix_data"
