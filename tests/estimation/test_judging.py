"""The list to judge, and what is made of it when it comes back."""

import numpy as np
import pandas as pd
import pytest
from review.handmade import loaded, pooled
from support import configure, contest_of, table

import harness
from harness.data.rounds import Rounds, add_round
from harness.estimation.estimator import Estimator
from harness.estimation.to_judge import choose_to_judge


def chosen(frame, stake, **judge):
    """The list for these stakes, with no relevance model to weigh in."""
    lineup = contest_of(loaded(frame), {"judge": judge}, old=frame["a"].to_numpy()).lineup
    return choose_to_judge(Estimator(lineup), stake, lineup.tested)


def test_the_highest_stakes_are_certain_and_the_rest_are_drawn_in_proportion():
    frame = table(100, 4).assign(label=[1, 0, np.nan, np.nan] * 100)
    stake = np.tile([0, 0, 3.0, 1.0], 100)
    stake[2:40:4] = 9
    sheet = chosen(frame, stake, budget=50, random_share=0.8).set_index("doc")
    stakes = pd.Series(stake, frame["doc"])[sheet.index]
    assert len(sheet) == 50 and sheet["item"].is_unique and sheet["label"].isna().all()
    assert sheet["probability"][stakes == 9].tolist() == [1] * 10
    floor = 0.05 * stake.mean()  # any document may belong in the ideal list
    expected = 40 * (stakes[stakes < 9] + floor) / (90 * 3 + 100 * 1 + 190 * floor)
    assert sheet["probability"][stakes < 9].to_numpy() == pytest.approx(expected.to_numpy())
    assert (sheet["query"] != sheet["query"].shift()).sum() == sheet["query"].nunique()


def test_no_chance_exceeds_one_and_a_large_budget_lists_everything():
    frame = table(10, 4).assign(label=[1, 0, np.nan, np.nan] * 10)
    stake = np.where(frame.index == 2, 1000, 1.0)
    assert sorted(chosen(frame, stake, budget=5, random_share=1)["probability"]) == pytest.approx([*[4 / 19] * 4, 1])
    assert chosen(frame, stake, budget=99)["probability"].tolist() == [1] * 20
    assert chosen(frame, stake, budget=2, random_share=0.1)["probability"].min() == pytest.approx(1 / 19)


def test_the_list_goes_to_the_documents_that_the_two_runs_rank_differently():
    frame = pooled(table(30, 20), 8, by="c")
    differs = frame.index < 200
    runs = {"old": frame["b"], "new": frame["b"].mask(differs, frame["a"])}
    review = harness.compare(frame, runs, {"judge.budget": 20, "judge.random_share": 0.4})
    sheet = review.to_judge
    assert sheet["doc"][sheet["probability"] == 1].isin(frame["doc"][differs]).all()
    assert vars(review.summary.to_judge) == {"documents": 20, "random": 8}


def test_a_document_is_worth_its_doubt_over_what_its_query_could_gain():
    frame = pooled(table(12), 6, by="c")
    contest = contest_of(loaded(frame), {"judge": {"budget": 8, "random_share": 1}}, old=frame["a"].to_numpy())
    model, sheet = contest.estimator.model, choose_to_judge(contest.estimator, np.ones(144), contest.lineup.tested)
    gains, chances = 2**model.grades - 1, pd.DataFrame(model.chances(), model.unjudged)
    expected = (2 ** frame["label"] - 1).fillna(chances @ gains)
    ideal = expected.groupby(frame["query"]).transform(lambda x: x.nlargest(10) @ (1 / np.log2(np.arange(2, 12))))
    doubt = chances.apply(lambda row: np.sqrt(np.cov(gains, aweights=row, ddof=0)), axis=1)
    worth = (doubt / (ideal + 1)).set_axis(frame["doc"])
    assert sheet["probability"].to_numpy() == pytest.approx(8 * worth[sheet["doc"]].to_numpy() / worth.sum())


FRAME = table(12, 4).assign(label=[1, 0, np.nan, np.nan] * 12)
OPEN = FRAME[FRAME["label"].isna()][["query", "doc"]].reset_index(drop=True).assign(label=1.0)
SHEET = OPEN.head(12).assign(item=[f"j00000a-{n}" for n in range(12)], probability=[1, 1, *[0.25] * 10])


def after(*rounds, lists=(SHEET,)):
    data, judgments = loaded(FRAME), Rounds()
    for returned in rounds:
        judgments = add_round(data, judgments, returned, lists, configure(data={"duplicates": "latest"}).data)
    return judgments


def sources(judgments):
    return judgments.table["source"].value_counts().to_dict()


def test_judgments_count_as_random_once_four_fifths_of_those_drawn_are_back():
    assert sources(after(OPEN[:9])) == {"chosen": 9}
    assert sources(after(OPEN[2:10])) == {"drawn": 8}  # the certain ones are neither needed nor counted
    assert sources(after(OPEN[:10])) == sources(after(OPEN[:9], OPEN[9:10])) == {"chosen": 2, "drawn": 8}
    assert sources(after(OPEN)) == {"chosen": 14, "drawn": 10}
    assert sources(after(OPEN[:12], OPEN[12:14], OPEN[2:3].assign(label=0.0))) == {"chosen": 4, "drawn": 10}


def test_a_document_on_two_lists_has_the_chance_of_the_later_one():
    judgments = after(OPEN[:12], lists=[SHEET, SHEET.assign(probability=0.5)])
    assert set(judgments.table["probability"]) == {0.5}


def test_a_correction_changes_the_label_and_is_never_new_evidence():
    correction = FRAME[["query", "doc"]].head(1).assign(label=0.0)
    data, judgments = loaded(FRAME), after(pd.concat([correction, OPEN[:1]]), correction, OPEN[1:2])
    assert sources(judgments) == {"correction": 1, "chosen": 2}
    assert np.flatnonzero(judgments.applied_to(data).evidence.grades.later.is_new).tolist() == [2, 3]
    np.testing.assert_array_equal(judgments.applied_to(data).labels, [0, 0, 1, 1, *data.labels[4:]])


def test_a_judgment_of_a_document_that_no_run_returned_joins_the_ideal_list():
    review = harness.compare(table(3, 2).assign(label=[1, 0] * 3), {"old": [1, 0] * 3})
    later = review.with_judgments(pd.DataFrame({"query": ["q0"], "doc": ["elsewhere"], "label": [1]}))
    assert later.summary.runs[0].metrics["ndcg@10"] == pytest.approx((2 + 1 / (1 + 1 / np.log2(3))) / 3)


def test_rows_are_known_by_their_item_even_if_their_ids_were_mangled():
    returned = SHEET.assign(query="?", doc=range(12), label=[0, 1] * 5 + [np.nan] * 2)
    found = after(returned).table
    assert dict(zip(found["doc"], found["label"], strict=True)) == dict(zip(SHEET["doc"], [0, 1] * 5, strict=False))


@pytest.mark.parametrize(
    "returned",
    [OPEN.assign(doc=OPEN["doc"] + "x"), OPEN[:1].assign(query="other"), SHEET.assign(item=SHEET["item"] + "00")],
)
def test_judgments_that_match_nothing_are_refused(returned):
    with pytest.raises(harness.DataError):
        after(returned)


@pytest.mark.parametrize(("drawn", "only_positives"), [(29, True), (30, False)])
def test_thirty_random_judgments_show_what_unmarked_documents_are_like(drawn, only_positives):
    frame = table(40, 3).assign(label=[1, np.nan, np.nan] * 40)
    added = frame[frame["label"].isna()].head(40).assign(label=0.0)
    judgments = Rounds.of(added, np.ones(40, bool), np.where(np.arange(40) < drawn, 0.5, 1))
    assert judgments.applied_to(loaded(frame)).evidence.grades.only_positives == only_positives


def test_a_judgment_of_a_candidate_is_not_also_counted_outside_the_candidates():
    assert after(OPEN[:3]).applied_to(loaded(FRAME)).evidence.outside.empty


def test_the_list_names_the_grades_as_the_data_does():
    frame = FRAME.assign(label=FRAME["label"].map({1: "good", 0: "bad"}))
    sheet = harness.compare(frame, ["b", "a"], {"data.grades": {"good": 1, "bad": 0}}).to_judge
    assert set(sheet["scale"]) == {"from worst to best: bad, good"}


def test_a_runner_up_draws_judgments_too_but_fewer_than_the_winner():
    """The winner departs from the baseline on the first ten queries, and the runner-up on the next ten."""
    frame = table(30, 3).assign(label=[1, np.nan, np.nan] * 30)
    part = frame.index // 30
    old = np.tile([2, 3, 1], 30)
    runs = {"old": old, "winner": np.where(part == 0, [3, 2, 1] * 30, old)}
    runs["second"] = np.where(part == 1, [2, 1, 3] * 30, old)
    settings = {"eval.metric": "precision@1", "judge.budget": 10, "judge.random_share": 1}
    chances = harness.compare(frame, runs, settings).to_judge.merge(frame[["doc"]].assign(part=part))
    most = chances.groupby("part")["probability"].max()
    assert most[0] / most[1] == pytest.approx(np.sqrt(1 + 1 / 2) / np.sqrt(1 / 2), rel=0.03)
