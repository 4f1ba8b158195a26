"""Where two readings of the input would give different verdicts, the user is asked, once, and can keep the answers."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support import click_log, command, table

import harness

pytestmark = pytest.mark.usefixtures("here")
ROWS, LOG = table(60), click_log(40, 6)
RANDOM = np.random.default_rng(3)
STARS = pd.Series(RANDOM.integers(1, 6, 720), [f"d{number}" for number in range(720)])


def offered(frame, **keys):
    """The keys that the questions offer, as they would be pasted."""
    try:
        harness.load(frame, **keys)
    except harness.DataError as error:
        lines = re.findall(r"(?m)^    (.*?)  if ", str(error))
        assert lines, error
        return [shlex.split(line)[0] for line in lines]
    return []


def columns(*pairs):
    return [f"data.columns.{pair}" for pair in pairs]


WHO = ["data.labels_by=people", "data.labels_by=model"]
HALF = ROWS["label"].where(ROWS["b"] > 0)
DOUBTFUL = {
    "a second label": (ROWS.assign(y_true=(ROWS["c"] > 0) * 1), columns("label=label", "label=y_true")),
    "another's grades": (
        ROWS.assign(vicuna_grade=ROWS["label"].where(ROWS["c"] > 0, 1)),
        ["data.model_labels=[vicuna_grade]", 'data.features=["*",-vicuna_grade]', 'data.features=["*",vicuna_grade]'],
    ),
    "a score called relevance": (
        ROWS.drop(columns="label").assign(relevance=ROWS["a"] + 5),
        columns("label=relevance", "label=none"),
    ),
    "a product's rating": (
        ROWS.drop(columns="label").assign(
            doc=[f"d{n % 100}" for n in range(720)], rating=lambda r: r["doc"].map(STARS)
        ),
        columns("label=rating", "label=none"),
    ),
    "a rating in a log": (LOG.assign(rating=LOG["doc"].map(STARS)), columns("label=rating", "label=none")),
    "a rating beside single clicks": (
        LOG[LOG["session"] == 0].assign(rating=lambda rows: rows["doc"].map(STARS)),
        columns("label=rating", "label=none"),
    ),
    "a propensity": (LOG.assign(propensity=0.3), columns("propensity=propensity", "propensity=none")),
    "impressions on single rows": (
        LOG.assign(imps=LOG.index % 50 + 1),
        columns("impressions=imps", "impressions=none"),
    ),
    "a random flag": (LOG.assign(random=LOG["session"] % 2), columns("randomised=random", "randomised=none")),
    "a flag that varies within a search": (
        LOG.assign(shuffled=LOG.index % 2),
        columns("randomised=shuffled", "randomised=none"),
    ),
    "whole scores called relevance": (
        ROWS.drop(columns="label").assign(relevance=(ROWS["a"] * 20 + 99).round()),
        columns("label=relevance", "label=none"),
    ),
    "the label's model": (ROWS.assign(label_model="wombat"), WHO),
    "an unheard-of model": (ROWS.assign(grader="wombat-3b"), WHO),
    "reasons": (ROWS.assign(rationale="It is about " + ROWS["doc"]), [*WHO, 'data.model_authors=["*"]']),
    "any column that goes with the label": (ROWS.assign(label=HALF, via=HALF.notna().map({True: "wombat"})), WHO),
    "two authors": (ROWS.assign(source=np.where(ROWS["c"] > 0, "x", "y")), [*WHO, "data.model_authors=[x]"]),
    "ids in a log": (LOG.rename(columns={"doc": "asin"}), columns("doc=asin")),
    "ids for a list to judge": (ROWS.assign(label=HALF).rename(columns={"doc": "url"}), columns("doc=url", "doc=none")),
}
PLAIN = {
    "a label and a product's rating": ROWS.assign(rating=ROWS["doc"].map(STARS)),
    "a copy of the label": ROWS.assign(target=ROWS["label"]),
    "a model's labels beside people's": ROWS.assign(llm_label=1, model="wombat"),
    "raters and their final grade": ROWS.rename(columns={"label": "final_rating"}).assign(rater_1=ROWS.index % 3),
    "news sources": ROWS.assign(source=[f"AI Weekly {number % 9}" for number in range(720)]),
    "a locale": ROWS.assign(locale="en"),
    "ids that nothing needs": ROWS.rename(columns={"doc": "url"}),
    "a random number in a log": LOG.assign(random=RANDOM.random(len(LOG))),
    "a shuffle's flag": LOG.assign(is_shuffled=LOG["session"] % 2),
    "counts": LOG.groupby(["query", "doc", "position"], as_index=False).agg(
        clicks=("clicked", "sum"), impressions=("clicked", "size"), a=("a", "first")
    ),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_a_doubtful_column_raises_one_question_that_each_answer_settles(case):
    frame, answers = DOUBTFUL[case]
    assert offered(frame) == answers
    for key, value in (answer.removeprefix("data.").split("=") for answer in answers):
        keys = {key: yaml.safe_load(value)} if "." not in key else {"columns": {key.partition(".")[2]: value}}
        if value == "none" and "label" in key and "clicked" not in frame:
            with pytest.raises(harness.DataError, match="no label column"):
                harness.load(frame, **keys)
        else:
            assert not set(offered(frame, **keys)) & set(answers)


@pytest.mark.parametrize("case", PLAIN)
def test_a_plain_file_is_asked_nothing(case):
    assert offered(PLAIN[case]) == []


@pytest.mark.parametrize("stated", [{"label": "clicked"}, {"label": "none"}])
def test_a_stated_key_wins_and_the_verdict_is_that_without_the_column(stated):
    extra = {"rating": LOG["doc"].map(STARS), "impressions": LOG.index % 50 + 1, "propensity_score": 0.5}
    keys = {"data.columns": stated | {"impressions": "none", "propensity": "none"}}
    frame = LOG.assign(**extra, random=RANDOM.random(len(LOG)))
    assert harness.compare(frame, ["b", "a"], keys).verdict == harness.compare(LOG, ["b", "a"]).verdict


def test_a_rating_among_the_features_does_not_take_over_from_a_log_beside_them():
    LOG.dropna()[["query", "doc", "position", "clicked"]].to_csv("log.csv", index=False)
    features = table(40).drop(columns="label").assign(rating=lambda rows: rows["doc"].map(STARS))
    assert offered(features, clicks="log.csv") == columns("label=rating", "label=none")
    assert harness.load(features, clicks="log.csv", columns={"label": "none"}).evidence.kind.name == "clicks"


def test_who_made_the_labels_is_as_the_user_says():
    frame = ROWS.assign(grader=np.where(ROWS["c"] > 0, "wombat-3b", "a person"))
    assert harness.load(frame, labels_by="people").evidence.kind.name == "judgments"
    assert harness.load(frame, labels_by="model").evidence.judges.names == ["wombat-3b", "a person"]
    mixed = harness.load(frame, model_authors=["wombat*"])
    assert mixed.evidence.judges.names == ["wombat-3b"] and np.isnan(mixed.labels).sum() == (ROWS["c"] > 0).sum()
    named = ROWS.rename(columns={"label": "wombat_grade"})
    assert offered(named, columns={"label": "wombat_grade"}) == WHO


def test_what_was_said_of_the_datas_author_says_nothing_of_later_labels():
    review = harness.compare(ROWS.assign(label=HALF, rater="x"), ["b", "a"], {"data.labels_by": "people"})
    returned = review.to_judge.assign(label=lambda rows: rows.index % 4, rater="wombat")
    with pytest.raises(harness.DataError, match="who made the labels"):
        review.with_judgments(returned)
    assert review.with_judgments(returned, {"data.labels_by": "model"}).summary.data.model_judges == ("wombat",)


def test_all_questions_come_at_once_and_a_file_keeps_the_answers(capsys):
    frame = LOG.assign(rating=LOG["doc"].map(STARS), propensity_score=0.5, rank=LOG["position"].fillna(9))
    frame.rename(columns={"doc": "asin"}).to_csv("log.csv", index=False)
    assert command("check", "data.path=log.csv", "data.incumbent=rank", "out=layout.yaml") == 2
    assert "raises 4 questions" in (said := capsys.readouterr().err) and "'propensity_score' (0.5)" in said
    text = Path("layout.yaml").read_text()
    assert text.count("Open question") == 4 and 'data.columns.click: "clicked"' in text
    for answer in ('label: "none"', 'propensity: "none"', 'doc: "asin"'):
        text = text.replace(f"# data.columns.{answer}", f"data.columns.{answer}")
    Path("layout.yaml").write_text(text.replace('# data.incumbent: "-rank"', 'data.incumbent: "-rank"'))

    wanted = harness.load(frame.drop(columns=["rating", "propensity_score"]), incumbent="-rank").rows
    pd.testing.assert_frame_equal(harness.load(layout="layout.yaml").rows, wanted)
    assert harness.load(layout="layout.yaml", incumbent="a").incumbent.source == "a"
    assert harness.compare("log.csv", ["b", "a"], {"data.layout": "layout.yaml"}).summary.data.evidence == "clicks"
    assert command("check", "data.layout=layout.yaml", "data.columns.propensity=null") == 2  # typed, so it wins
    assert command("check", "data.layout=layout.yaml", "out=layout.yaml") == 0
    assert "Open question" not in Path("layout.yaml").read_text() and len(list(Path().glob("layout.earlier-*"))) == 1
    assert command("check", "data.layout=layout.yaml", "out=log.csv") == 2


@pytest.mark.parametrize("text", ["data: {columns: {label: y}}", "columns: {label: y}", "data.columns.label: y"])
def test_a_layout_may_be_nested(text):
    Path("layout.yaml").write_text(text)
    assert harness.load(ROWS.rename(columns={"label": "y"}), layout="layout.yaml").labels.max() == 3


@pytest.mark.parametrize(
    ("text", "cause"), [("colums: {}", "Did you mean columns"), ("a: [", "cannot be read"), ("1", "keys")]
)
def test_a_faulty_layout_gets_one_message(text, cause):
    Path("layout.yaml").write_text(text)
    with pytest.raises(harness.HarnessError, match=cause):
        harness.load(ROWS, layout="layout.yaml")


def test_the_first_screen_says_what_the_verdict_rests_on():
    graded = ROWS.rename(columns={"label": "stars"}).assign(stars=lambda rows: rows["stars"] + 1)
    for frame, keys, words in (
        (graded, {"data.columns.label": "stars"}, "people's grades in `stars`, from 1 to 4"),
        (LOG, {}, "users' clicks in `clicked`"),
        (ROWS.rename(columns={"label": "llm_label"}), {}, "the model judge `llm_label`"),
    ):
        (line,) = re.findall("This rests on.*", harness.compare(frame, ["b", "a"], keys).markdown().split("\n## ")[0])
        assert words in line and line.endswith("The baseline is the imported run `b`.")


FAILED = ROWS.index % 9 == 0
JUDGED = ROWS["label"].astype(int)
REPLIES = {
    "a code": {"score": JUDGED.mask(FAILED, -99)},
    "a status": {"score": JUDGED.mask(FAILED, 0), "http": np.where(FAILED, 500, 200)},
    "an error's text": {"score": JUDGED.mask(FAILED, 0), "trace": ("Timeout " + ROWS["doc"]).where(FAILED)},
    "refusals": {"score": JUDGED.astype(str).mask(FAILED, "As an AI, I cannot rate 2 of these.")},
    "captions": {"score": ("**Relevance score:** " + JUDGED.astype(str) + "/3.").mask(FAILED, "N/A!")},
}


@pytest.mark.parametrize("case", REPLIES)
def test_a_failed_call_or_a_reply_that_is_no_grade_is_missing_and_counted(case):
    ROWS[["query", "doc"]].assign(**REPLIES[case]).to_csv("judge.csv", index=False)
    data = harness.load(ROWS, model_labels="judge.csv")
    given = data.evidence.judges.of("judge")[np.argsort(data.column("input_order"))]
    np.testing.assert_array_equal(given, ROWS["label"].mask(FAILED))
    assert "labelled 640 candidates. For 80 more" in " ".join(data.schema.notes)


def test_a_column_that_only_follows_the_label_is_no_status_and_peoples_labels_are_no_judges():
    ids = ROWS[["query", "doc"]]
    ids.assign(score=JUDGED, is_good=JUDGED > 0, why=JUDGED.map({0: "no", 1: "a bit"})).to_csv("judge.csv", index=False)
    assert not np.isnan(harness.load(ROWS, model_labels="judge.csv").evidence.judges.of("judge")).any()
    ids.assign(label=JUDGED, prediction=JUDGED[::-1].to_numpy()).to_csv("judge.csv", index=False)
    assert offered(ROWS, model_labels="judge.csv") == columns("model_label=label", "model_label=prediction")


def test_two_dataframes_are_two_judges_unless_they_are_the_same():
    first, second = (ROWS[["query", "doc"]].assign(model_label=labels) for labels in (JUDGED, JUDGED.clip(upper=1)))
    review = harness.compare(ROWS.assign(label=HALF), ["b", "a"]).with_model_labels(first)
    assert review.with_model_labels(first).summary.data.model_judges == ("model",)
    assert review.with_model_labels(second).summary.data.model_judges == ("model", "model 2")
