"""Added judgments belong to a query and a document, and survive a refresh of the data."""

import pandas as pd
import pytest
from support import table

import harness

pytestmark = pytest.mark.usefixtures("here")
TRUTH = table(60)
POOL = TRUTH.assign(label=TRUTH["label"].where(TRUTH["b"] > 0.3))


@pytest.fixture(autouse=True)
def only_the_review(monkeypatch):
    monkeypatch.setattr("harness.tracking.runs.log_review", lambda summary, *_: (summary, []))
    monkeypatch.setattr("harness.report.figures.names", lambda _: [])


def compared(rows, runs=("b", "a")):
    return harness.compare(rows, list(runs), name="s")


def after_a_round(rows, truth=TRUTH):
    first = compared(rows)
    returned = first.to_judge.drop(columns="label").merge(truth[["query", "doc", "label"]])
    assert first.with_judgments(returned).verdict.unjudged.calibrated
    return returned


def judged_pairs(review):
    return round(review.summary.data.judged_share * review.summary.data.rows)


@pytest.mark.filterwarnings("ignore:s starts anew")
def test_they_are_kept_wherever_ids_still_match_even_if_the_refresh_is_interrupted(monkeypatch):
    returned, refreshed = after_a_round(POOL), POOL.iloc[:-12].sample(frac=1, random_state=0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("harness.study.study.review", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        compared(refreshed)
    review = compared(refreshed)
    kept = returned[returned["query"] != "q59"]
    assert review.verdict.unjudged.calibrated and review.summary.data.queries == 59
    assert judged_pairs(review) == refreshed["label"].count() + len(kept)


@pytest.mark.filterwarnings("ignore:s starts anew")
def test_a_grade_that_the_refresh_brings_stands_and_a_draw_does_not_vouch_for_new_candidates():
    returned = after_a_round(POOL)
    zeros = returned["doc"][returned["label"] == 0]
    refreshed = POOL.assign(label=POOL["label"].mask(POOL["doc"].isin(zeros), 3))
    newcomers = POOL[POOL["label"].isna()].assign(doc=lambda rows: "new " + rows["doc"])
    review = compared(pd.concat([refreshed, newcomers], ignore_index=True))
    assert review.summary.data.grades["3"] == (refreshed["label"] == 3).sum() + (returned["label"] == 3).sum()
    assert judged_pairs(review) == POOL["label"].count() + len(returned) and not review.verdict.unjudged.calibrated


@pytest.mark.filterwarnings("ignore:s starts anew")
def test_they_never_carry_over_by_position_and_every_review_says_so():
    rows = POOL.drop(columns="doc")
    returned = after_a_round(rows, TRUTH.assign(doc=(TRUTH.index % 12 + 1).astype(str)))
    assert compared(rows, ("b", "a", "c")).verdict.unjudged.calibrated  # the very same rows
    others = rows.assign(a=rows["a"].where(rows["label"].notna(), rows["c"]))
    for review in (compared(others), compared(others), harness.open_review("s")):
        assert judged_pairs(review) == rows["label"].count() and "without document ids" in review.summary.cautions[0]
    with pytest.raises(harness.DataError, match="in no list"):
        review.with_judgments(returned)
