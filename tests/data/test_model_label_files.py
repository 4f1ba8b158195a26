"""Model labels in each form that they come in, and never taken as a person's."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from judged_by_models import RUNS, answered, in_top, judges_in, with_judge, world
from support import QUICK, as_letor, command, summary_of, table

import harness
from harness.data.evidence import MODEL_LABELS
from harness.errors import HarnessError

FRAME = world(30, 25)
IDS = FRAME[["query", "doc"]]


def as_qrels(frame, labels):
    return "".join(
        f"{q} 0 {d} {x:g}\n" for q, d, x in zip(frame["query"], frame["doc"], labels, strict=True) if not np.isnan(x)
    )


def write_runs():
    for run in RUNS:
        Path(run).write_text("".join(f"{q} Q0 {d} 1 {x!r} {run}\n" for q, d, x in FRAME[["query", "doc", run]].values))
    Path("human.qrels").write_text(as_qrels(FRAME, FRAME["label"]))


@pytest.fixture(scope="module")
def expected():
    return with_judge(FRAME, FRAME["fair"]).verdict


FORMS = {
    "j.qrels": as_qrels(FRAME, FRAME["fair"]),
    "j.csv": IDS.assign(label=FRAME["fair"]).to_csv(index=False),
    "semicolons.csv": IDS.assign(Score=FRAME["fair"] / 4).to_csv(index=False, sep=";", decimal=","),
    "unnamed.tsv": IDS.assign(answer=FRAME["fair"]).to_csv(index=False, sep="\t"),
    "beside.csv": IDS.assign(label=0, llm_grade=FRAME["fair"], why="Because").to_csv(index=False),
    "twice.jsonl": pd.concat([IDS.assign(grade=FRAME["fair"] + shift) for shift in (0, 2)]).to_json(
        orient="records", lines=True
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same_review(name, here, expected):
    Path(name).write_text(FORMS[name])
    review = harness.compare(FRAME, RUNS, {"data.model_labels": Path(name)})
    assert review.verdict.interval == pytest.approx(expected.interval) and judges_in(review).judges[0].used


def test_a_table_may_hold_several_judges_by_row_or_by_column_and_in_words(here):
    words = np.where(FRAME["fair"] > 1, "Yes", "no")
    pd.concat([IDS.assign(model="gpt-4o", label=FRAME["fair"]), IDS.assign(model="our-own", label=1)]).to_csv(
        "long.csv", index=False
    )
    IDS.assign(gpt_label=words, claude_label=FRAME["fair"]).to_csv("wide.csv", index=False)
    data = harness.load(FRAME, model_labels=["long.csv", "wide.csv"])
    assert data.evidence.judges.names == ["claude_label", "gpt-4o", "gpt_label", "our-own"]
    rows = data.evidence.judges.table.iloc[np.argsort(data.column("input_order"))]
    assert rows["gpt_label"].tolist() == (FRAME["fair"] > 1).tolist()
    assert rows["gpt-4o"].tolist() == FRAME["fair"].tolist()
    again = harness.load(data.to_frame())
    assert len(again.evidence.judges.names) == 4 and again.feature_names == data.feature_names


@pytest.mark.parametrize(
    "columns",
    [
        {"GPT4 Grade": 3},
        {"label": 3, "model": "gpt-4o-mini"},
        {"label": 3, "Annotator": "vicuna-7b"},
        {"label": 3, "source": "LLM"},
        {"label": 3, "llm_reasoning": "It is on topic."},
        {"label": 3, "judge_model": "our-own-v2"},
    ],
    ids=lambda columns: list(columns)[-1],
)
def test_returned_labels_that_a_model_may_have_made_are_asked_about(columns):
    first = with_judge(FRAME)
    for returned in (first.to_judge.drop(columns="label"), first.to_judge[["query", "doc"]]):
        with pytest.raises(HarnessError, match="who made the labels"):
            first.with_judgments(returned.assign(**columns))
        second = first.with_judgments(returned.assign(**columns), {"data.labels_by": "model"})
        assert second.verdict.interval == first.verdict.interval and not second.verdict.unjudged.calibrated
        assert [judge.labelled for judge in judges_in(second).judges] == [len(returned)]


def test_returned_labels_whose_own_name_says_that_a_model_made_them_are_not_taken_as_human():
    first = with_judge(FRAME)
    second = first.with_judgments(first.to_judge.drop(columns="label").assign(llm_label=3))
    assert second.verdict.interval == first.verdict.interval and judges_in(second).judges


@pytest.mark.parametrize(
    ("columns", "keys"),
    [({"annotator": "first"}, {"data.labels_by": "people"}), ({"llm_label": 1, "model": "gpt-4o"}, {})],
)
def test_human_labels_stay_human(columns, keys):
    first = with_judge(FRAME)
    assert first.with_judgments(answered(first.to_judge, FRAME).assign(**columns), keys).verdict.unjudged.calibrated


def test_one_file_may_mix_people_and_models(here, expected):
    write_runs()
    people, model = (
        IDS.assign(label=FRAME["label"], rater="first").dropna(),
        IDS.assign(label=FRAME["fair"], rater="gpt-4o"),
    )
    pd.concat([model, people]).to_csv("all.csv", index=False)
    review = harness.compare("all.csv", RUNS, {"data.model_authors": ["gpt*"]})
    assert review.verdict.interval == pytest.approx(expected.interval)
    data = harness.load(FRAME[["query", "doc", *RUNS]], judgments="all.csv", model_authors=["gpt-4o"])
    assert data.evidence.judges.names == ["gpt-4o"] and np.sum(~np.isnan(data.labels)) == len(people)


def test_qrels_and_letor_files_can_be_declared_a_models(here):
    write_runs()
    Path("judge.qrels").write_text(as_qrels(FRAME, FRAME["fair"]))
    assert harness.compare("judge.qrels", RUNS).verdict.opinion is None
    assert harness.compare("judge.qrels", RUNS, {"data.model_labels": "judge.qrels"}, root="..").verdict.opinion
    Path("all.txt").write_text(as_letor(table(20)))
    assert harness.load("all.txt", model_labels="all.txt").evidence.kind is MODEL_LABELS
    features = FRAME[["query", "doc", *RUNS]]
    for keys in ({}, {"judgments": "judge.qrels"}):
        data = harness.load(features, model_labels="judge.qrels", **keys)
        assert data.evidence.kind is MODEL_LABELS and data.labels.sum() == FRAME["fair"].sum()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "neither a column nor a file"),
        ("query,doc,model_label\nq0,d0,\n", "filled in"),
        ("query,doc,label\nq0,other,1\n", "Make the ids alike"),
        ("query,doc,label\nq0,d0,great\nq0,d1,I cannot say\n", "data.grades"),
        ("query,doc,a,b\nq0,d0,1,2\n", "needs the columns"),
    ],
)
def test_bad_model_labels_get_one_clear_error(content, message, here):
    if content:
        Path("j.csv").write_text(content)
    with pytest.raises(HarnessError, match=message):
        harness.compare(FRAME, RUNS, {"data.model_labels": "j.csv"})


def test_the_list_for_a_judge_has_both_tops_with_their_text_and_no_hint():
    frame = FRAME.assign(query_text="about " + FRAME["query"], title="Title of " + FRAME["doc"])
    first = with_judge(frame)
    listed = first.to_label
    assert list(listed) == ["query", "query_text", "doc", "title", "model_label"]
    assert set(listed["doc"]) == set(frame["doc"][in_top(frame, "old") | in_top(frame, "new")])
    assert (listed["title"] == "Title of " + listed["doc"]).all() and listed["model_label"].isna().all()
    filled = listed.assign(model_label=listed["doc"].map(frame.set_index("doc")["fair"]))
    assert judges_in(first.with_model_labels(filled)).judges[0].used
    assert first.with_judgments(filled).verdict == first.with_model_labels(filled).verdict


def test_the_round_trip_on_the_command_line(here, shared_store, capsys):
    write_runs()
    assert command("evaluate", "human.qrels", *RUNS, "name=a") == 0
    alone = summary_of("a")["verdict"]["interval"]
    capsys.readouterr()
    assert command("to_label", "a") == 0
    listed = pd.read_json(io.StringIO(capsys.readouterr().out), lines=True)
    listed.assign(model_label=listed["doc"].map(FRAME.set_index("doc")["fair"])).to_csv("gpt (1).csv", index=False)
    assert command("report", "a", "data.model_labels=gpt (1).csv") == 0
    assert command("to_label", "a", "out=gpt (1).csv") == 2  # an input
    assert command("evaluate", "human.qrels", *RUNS, "name=b", "data.model_labels=gpt (1).csv") == 0
    helped = summary_of("a")["verdict"]["interval"]
    assert helped == summary_of("b")["verdict"]["interval"] != alone
    shutil.rmtree("outputs/data")
    for name in "ab":
        assert command("report", name) == 0 and summary_of(name)["verdict"]["interval"] == helped
    assert "| `gpt (1)` |" in Path("reports/a/report.md").read_text(encoding="utf-8")
    assert command("report", "a", "data.model_labels=null") == 0 and summary_of("a")["verdict"]["interval"] == alone


def test_a_sweep_takes_model_labels_from_a_column_later_and_notices_a_changed_file(here, shared_store):
    frame = FRAME.drop(columns=["truth", "fair"]).assign(llm_label=FRAME["fair"], title="=1+1", doc="-" + FRAME["doc"])
    frame.to_csv("data.csv", index=False)
    assert command("name=s", "data.path=data.csv", "data.incumbent=old", *QUICK) == 0
    assert summary_of("s")["data"]["model_judges"] == []
    assert command("report", "s", "data.model_labels=llm_label") == 0
    assert summary_of("s")["audits"]["model_label_bias"]["evidence"]["judges"][0]["used"]
    assert command("to_label", "s", "out=pairs.csv") == 0
    assert pd.read_csv("pairs.csv")["doc"].isin(frame["doc"]).all() and ",'=1+1," in Path("pairs.csv").read_text()
    prints = []
    for labels in (FRAME["fair"], FRAME["truth"]):
        Path("j.qrels").write_text(as_qrels(frame, labels))
        assert command("name=t", "data.path=data.csv", "data.model_labels=j.qrels", *QUICK) == 0
        prints.append(summary_of("t")["data"]["fingerprint"])
    assert prints[0] != prints[1] and command("predict", "t", "data.csv", "out=scores.csv") == 0
