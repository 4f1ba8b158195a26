"""Who wins, and when a difference is called."""

from dataclasses import replace

import numpy as np
import pytest
from support import collection, contest_of, feature, scored, table, with_incumbent

from harness.review.contest import Contest


def test_the_winner_is_chosen_on_validation_scores_and_not_on_test_scores():
    data = with_incumbent(table(60))
    run = scored(data, "", {"ranker": "linear"})

    def variant(name, on_test, on_validation):
        trace = replace(run.trace, valid_score=on_validation * data.labels[run.trace.valid_rows])
        record = replace(run.record, id=name, name=name)
        return replace(run, record=record, scores=on_test * data.labels[run.rows], trace=trace)

    contest = contest_of(data, lucky=variant("lucky", 1, -1), sound=variant("sound", -1, 1))
    assert (
        contest.winner == "sound"
        and contest.against_baseline["lucky"].mean > 0 > contest.against_baseline["sound"].mean
    )


def test_no_run_is_better_that_the_judged_documents_alone_show_to_be_worse(monkeypatch):
    """It brings up good unjudged documents, and turns the judged ones upside down."""
    data = with_incumbent(table(150, 60)).pooled(4)
    scores = np.where(np.isnan(data.labels), feature(data, "a") + 0.7 * feature(data, "b"), -9 - data.labels)
    contest = contest_of(data, other=scores)
    assert contest.evaluator.compare("other", "incumbent", "condensed").high < 0
    clear_lead = replace(contest.evaluator.compare("other", "incumbent"), mean=0.2, low=0.1, high=0.3, p_value=0.001)
    monkeypatch.setattr(Contest, "against_baseline", {"other": clear_lead})
    assert contest.outcome("other") == ("cannot_tell", "unjudged")
    assert contest_of(data, other=feature(data, "a") + 0.7 * feature(data, "b")).outcome("other") == ("better", None)


def test_a_comparison_is_the_difference_of_the_two_means_either_way_round():
    data = collection(10)
    evaluator = contest_of(data, other=feature(data, "semantic")).evaluator
    there, back = evaluator.compare("other", "incumbent"), evaluator.compare("incumbent", "other")
    old, new = evaluator.measured("estimated").means
    assert (there.mean, there.low, there.high) == pytest.approx((new - old, -back.high, -back.low))
