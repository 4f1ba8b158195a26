"""Which of a run's columns gives its order, and what becomes of a run that finds nothing that was judged."""

from pathlib import Path

import pytest
from support import table

import harness

pytestmark = pytest.mark.usefixtures("here")
ROWS = table(60)
JUDGMENTS = ROWS[["query", "doc", "label"]]


def run(scores, **changes):
    ranked = ROWS[["query", "doc"]].assign(score=scores)
    return ranked.assign(rank=ranked.groupby("query")["score"].rank(ascending=False).astype(int)).assign(**changes)


def as_trec(rows):
    Path("new.run").write_text("".join(f"{r.query} Q0 {r.doc} {r.rank} {r.score} t\n" for r in rows.itertuples()))
    return Path("new.run")


def verdict(new, old=None, judgments=JUDGMENTS, keys=None):
    old = run(ROWS["b"]) if old is None else old
    return harness.compare(judgments, {"old": old, "new": new}, keys or {}).summary.verdict


@pytest.mark.parametrize("saved", [lambda rows: rows, as_trec], ids=["table", "trec"])
def test_a_distance_under_the_name_of_a_score_is_asked_about(saved):
    distances = saved(run(ROWS["a"], score=9 - ROWS["a"]))
    with pytest.raises(harness.DataError, match=r"(?s)different orders.*columns.score=none.*columns.rank=none"):
        verdict(distances)
    only_scores = run(ROWS["b"]).drop(columns="rank")
    for key, scores in (("score", ROWS["a"]), ("rank", -ROWS["a"])):
        answered = verdict(distances, only_scores, keys={f"data.columns.{key}": "none"})
        assert answered.difference == pytest.approx(verdict(run(scores)).difference)


def test_results_that_were_pinned_above_their_scores_are_asked_about_but_ties_are_not():
    pinned = run(ROWS["a"] + 9 * (ROWS.index % 36 == 0), score=ROWS["a"])
    with pytest.raises(harness.DataError, match="different orders"):
        verdict(pinned)
    assert verdict(run(ROWS["a"], score=ROWS["a"].round())).outcome == "better"


def test_careless_ranks_in_a_trec_file_are_ignored_as_trec_eval_ignores_them():
    careless = as_trec(run(ROWS["c"], score=ROWS["a"]))
    assert verdict(careless).difference == pytest.approx(verdict(run(ROWS["a"])).difference)


@pytest.mark.parametrize("only_positives", [False, True])
def test_a_run_that_finds_no_judged_document_is_reviewed_and_is_never_beaten_on_trust(only_positives):
    lost, keys = run(ROWS["a"], doc="other " + ROWS["doc"]), {"data.only_positives": only_positives}
    judgments = JUDGMENTS[JUDGMENTS["label"] > 0] if only_positives else JUDGMENTS
    challenged = verdict(lost, judgments=judgments, keys=keys)
    assert challenged.outcome != "better" and "`new` returns no judged document" in challenged.caveats[0]
    beaten = verdict(run(ROWS["label"] + ROWS["a"] / 99), lost, judgments, keys)
    assert (beaten.outcome, beaten.reason) == ("cannot_tell", "unmatched")


@pytest.mark.parametrize(
    "changes", [{"doc": ROWS["doc"].str.upper()}, {"doc": ROWS["doc"] + ".0"}, {"query": "topic " + ROWS["query"]}]
)
def test_ids_that_are_plainly_spelled_another_way_are_refused(changes):
    with pytest.raises(harness.DataError, match="Make the ids alike"):
        verdict(run(ROWS["a"], **changes))
