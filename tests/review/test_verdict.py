"""The verdict's figures and caveats, and the decision and the gate that follow from it."""

from dataclasses import replace

import numpy as np
import pytest
from review.handmade import as_given, as_trained, at_one, duel, duels, hits, loaded, pooled, reviewed, scoring
from scipy import stats
from support import configure, table

import harness
from harness.records.run import Run, RunRecord
from harness.records.summary import Segment
from harness.review.audits.finding import AUDITS, Finding
from harness.review.checks import check_data
from harness.review.decision import GATES, cautions, decide, failing

FAILED = Run(RunRecord("broken", "trained", "", "broken", status="failed", error="No memory."))


@pytest.mark.parametrize(
    ("old", "new", "outcome", "action", "gates"),
    [
        (hits(20, 20), hits(35, 5), "better", "ship", []),
        (hits(35, 5), hits(20, 20), "worse", "keep", ["worse", "may_be_worse", "not_better"]),
        (hits(30, 10), hits(30, 10), "equivalent", "either", ["not_better"]),
        (hits(30, 10), hits(0, 9, 31), "cannot_tell", "more_queries", ["may_be_worse", "not_better"]),
    ],
)
def test_each_outcome_has_its_decision_and_its_gates(old, new, outcome, action, gates):
    summary = duel(old=old, new=new)
    verdict = summary.verdict
    assert (verdict.outcome, summary.decision.action, failing(summary, GATES)) == (outcome, action, gates)
    assert (verdict.winner, verdict.baseline, verdict.view, verdict.comparisons) == ("new", "old", "plain", 1)
    assert (verdict.wins, verdict.ties, verdict.losses) == (sum(new > old), sum(new == old), sum(new < old))
    assert verdict.indistinguishable == (() if outcome in ("better", "worse") else ("old",))
    assert (verdict.more_units is not None) == (outcome == "cannot_tell") and verdict.queries_needed >= 20
    assert "`new`" in summary.decision.text and "new" in summary.headline
    assert (verdict.unjudged, verdict.caveats, summary.cautions, summary.to_judge) == (None, (), (), None)


def test_may_be_worse_unless_the_interval_rules_out_a_loss_that_matters():
    summary = duel(old=hits(30, 10), new=hits(31, 9))

    def fails(low, **fields):
        verdict = replace(summary.verdict, interval=(low, 0.5), **fields)
        return bool(failing(replace(summary, verdict=verdict), ["may_be_worse"]))

    assert [fails(low) for low in (None, -0.011, -0.01, -0.009, 0)] == [True, True, False, False, False]
    assert fails(0.1) and not fails(0.1, outcome="better", reason=None)  # the first was vetoed
    assert fails(0, reason="leakage") and fails(0, reason="upside_down")


def test_a_flag_fails_the_gate_only_if_it_is_raised_and_named():
    summary = duel(old=hits(20, 20), new=hits(35, 5))
    assert failing(summary, ["tied_scores", "underpowered", "pool_bias"]) == ["underpowered"]
    assert failing(summary, []) == []


def test_without_a_challenger_there_is_no_verdict_and_the_cautious_gates_fail():
    old = as_given("old", scoring(hits(20, 10)))
    alone, failed = (reviewed(duels(30), runs) for runs in ([old], [old, FAILED]))
    assert (alone.decision.action, failed.decision.action) == ("keep", "fix_data")
    assert alone.verdict is failed.verdict is None
    assert failing(alone, GATES) == failing(failed, GATES) == ["may_be_worse", "not_better"]
    assert alone.cautions == () and "`broken` failed" in failed.cautions[0]
    assert "nothing to compare" in alone.headline and "no challenger finished" in failed.headline
    assert reviewed(duels(30), [FAILED]).decision.action == "fix_data"


@pytest.mark.parametrize(("new", "effect"), [(hits(0, 10, 44, 6), 4 / 60), (hits(0, 10, 40, 10), 0.01)])
def test_the_queries_needed_are_those_of_the_usual_power_calculation(new, effect):
    old = hits(40, 20)
    verdict = duel(old=old, new=new).verdict
    spread = (stats.t.isf(0.025, 59) + stats.norm.ppf(0.8)) * np.std(new - old, ddof=1)
    assert verdict.detectable == pytest.approx(spread / np.sqrt(60))
    assert verdict.queries_needed == np.ceil((spread / 0.01) ** 2)
    more = (spread / effect) ** 2 - 60
    assert more <= verdict.more_units < 1.1 * more and len(str(verdict.more_units).rstrip("0")) <= 2


def test_a_few_queries_that_all_agree_are_too_few():
    verdict = duel(old=hits(4, 2), new=hits(4, 2)).verdict
    assert (verdict.outcome, verdict.reason, verdict.more_units) == ("cannot_tell", "few_queries", 20 - 6)
    single = duel(old=[0], new=[1])
    assert (single.verdict.more_units, single.verdict.queries_needed) == (None, None)
    assert single.decision.action == "more_queries"


def test_related_queries_are_asked_for_in_groups():
    runs = [as_given("old", scoring(hits(30, 10))), as_given("new", scoring(hits(0, 9, 31)))]
    grouped = reviewed(duels(40, user=np.arange(40) // 2), runs, at_one(), columns={"group": "user"})
    assert (grouped.verdict.units, grouped.verdict.queries) == (20, 40)
    assert f"{grouped.verdict.more_units:,} more groups" in grouped.decision.text
    assert "groups" not in reviewed(duels(40), runs, at_one()).decision.text


def test_judging_is_advised_where_the_unjudged_documents_are_the_obstacle():
    summary = harness.compare(pooled(table(15), 4), ["b", "a"]).summary

    def action(reason, outweighs_noise):
        unjudged = replace(summary.verdict.unjudged, outweighs_noise=outweighs_noise)
        verdict = replace(summary.verdict, outcome="cannot_tell", reason=reason, unjudged=unjudged)
        return decide(replace(summary, verdict=verdict)).action

    assert action("unjudged", False) == action("noise", True) == "judge"
    assert action("noise", False) == "more_queries"


@pytest.mark.parametrize(
    ("kind", "incumbent", "old", "new", "action", "has_caveat"),
    [
        ("baseline", "prod", hits(10, 50), hits(55, 5), "fix_data", True),
        ("baseline", "+prod", hits(10, 50), hits(55, 5), "ship", True),
        ("imported", "prod", hits(10, 50), hits(55, 5), "ship", True),
        ("baseline", "prod", hits(22, 38), hits(55, 5), "ship", False),
        ("baseline", "prod", hits(10, 50), hits(0, 60), "keep", True),
    ],
)
def test_beating_an_incumbent_that_is_upside_down_proves_nothing(kind, incumbent, old, new, action, has_caveat):
    runs = [as_given("incumbent", scoring(old), kind), as_given("new", scoring(new))]
    summary = reviewed(duels(60), runs, at_one() | {"data": {"incumbent": incumbent}})
    assert summary.decision.action == action
    assert (
        (summary.verdict.reason == "upside_down") == ("upside down" in summary.decision.text) == (action == "fix_data")
    )
    assert any("`incumbent` puts only 17%" in caution for caution in summary.cautions) == has_caveat


def test_a_run_that_skips_queries_gets_a_caveat_with_the_difference_on_the_rest():
    frame = duels(40)
    whole, part = as_given("whole", scoring(hits(25, 15))), as_given("part", scoring(hits(40)), rows=frame.index >= 20)
    for runs, difference in (([whole, part], "+0.500"), ([part, whole], "-0.500")):
        summary = reviewed(frame, runs, at_one())
        (caveat,) = summary.verdict.caveats
        assert "`part` returns nothing for 10 queries" in caveat and difference in caveat
        missing = {run.name: run.missing_queries for run in summary.runs}
        assert missing == {"whole": (), "part": tuple(f"q{number}" for number in range(10))}


def test_a_run_with_one_score_a_query_gets_a_caveat_unless_it_returns_one_document():
    (caveat,) = duel(old=np.full(30, 0.5), new=hits(30)).verdict.caveats
    assert "`old`" in caveat and "ranks nothing" in caveat
    runs = [as_given("old", np.zeros(60), rows=[True, False] * 30), as_given("new", scoring(hits(30)))]
    assert reviewed(duels(30), runs, at_one()).verdict.caveats == ()


def test_a_leak_withholds_the_verdict_if_it_reaches_the_baseline_or_every_challenger():
    frame = table(60).assign(boost=lambda rows: rows["label"])
    old, honest = as_given("old", frame["c"]), as_trained("honest", frame["a"].to_numpy(), importance={"a": 1})
    leaky = as_trained("leaky", frame["boost"].to_numpy(), importance={"boost": 1})
    for runs, winner, culprit in (([old, leaky], None, "every challenger"), ([leaky, honest], "honest", "`leaky`")):
        summary = reviewed(frame, runs)
        verdict = summary.verdict
        assert (verdict.outcome, verdict.reason, verdict.winner) == ("cannot_tell", "leakage", winner)
        assert (
            summary.decision.action == "fix_data" and f"{culprit} was in effect told the label" in summary.decision.text
        )
        assert "could not win" not in summary.cautions[0]
    beside = reviewed(frame, [old, leaky, honest])
    assert (beside.verdict.winner, beside.decision.action) == ("honest", "ship")
    assert (beside.flags[0].code, beside.flags[0].runs) == ("leakage", ("leaky",))
    assert "`leaky` could not win" in beside.cautions[0]
    trusted = reviewed(frame, [old, leaky], {"data": {"trusted": ["boost"]}})
    assert (trusted.decision.action, trusted.audits["leakage"].status) == ("ship", "clear")


@pytest.mark.parametrize(("repeated", "action"), [(1, "ship"), (10, "fix_data")])
def test_test_queries_that_were_trained_on_withhold_the_verdict_unless_they_are_few(repeated, action):
    numbers = np.arange(100)
    texts = [f"red shoes {number}" for number in np.where(numbers < repeated, numbers + 50, numbers)]
    frame = duels(100, fold=np.repeat(["train", "test"], 50), query_text=texts)
    summary = reviewed(frame, [as_given("old", scoring(hits(75, 25))), as_trained("new", scoring(hits(100)))], at_one())
    assert (summary.decision.action, summary.flags[0].code, summary.flags[0].runs) == (action, "leakage", ("new",))


def test_the_three_gravest_cautions_are_kept(monkeypatch):
    for code, severity in (("slight", "low"), ("middling", "medium"), ("severe", "high"), ("grave", "low")):
        finding = Finding("raised", "", severity=severity, caution=code, is_grave=code == "grave")
        monkeypatch.setitem(AUDITS, code, lambda contest, finding=finding: finding)
    assert duel(old=hits(20, 20), new=hits(35, 5)).cautions == ("grave", "severe", "middling")


def test_a_gain_too_small_to_matter_is_a_caution():
    small, large = (duel({"eval.min_effect": effect}, old=hits(50, 50), new=hits(60, 40)) for effect in (0.2, 0.12))
    assert small.decision.action == large.decision.action == "ship"
    assert "below the 0.2" in small.cautions[0] and large.cautions == ()


def test_a_baseline_that_outscores_the_winner_is_a_caution():
    def cautions_with(simple):
        baselines = {"incumbent": hits(20, 20), "best_feature": simple}
        runs = [as_given(name, scoring(each), "baseline") for name, each in baselines.items()]
        return reviewed(duels(40), [*runs, as_trained("new", scoring(hits(35, 5)))], at_one()).cautions

    assert "`best_feature`, which needs no training" in cautions_with(hits(36, 4))[0]
    assert cautions_with(hits(35, 5)) == cautions_with(hits(30, 10)) == ()


def test_a_verdict_against_one_feature_says_so_unless_there_is_an_incumbent():
    runs = [as_given("best_feature", scoring(hits(20, 20)), "baseline"), as_trained("new", scoring(hits(35, 5)))]
    assert "set `data.incumbent`" in reviewed(duels(40), runs).cautions[0]
    assert reviewed(duels(40).assign(incumbent=scoring(hits(20, 20))), runs).cautions == ()


def test_the_worst_segment_is_a_caution_if_it_loses_by_more_than_chance_among_all_segments():
    summary = replace(duel(old=hits(20, 20), new=hits(35, 5)), flags=())

    def named(**rows):
        segments = [
            Segment(by="segment", segment=name, queries=9, difference=high, interval=(-1, high), p_value=p_value)
            for name, (high, p_value) in rows.items()
        ]
        return [caution.split("`")[-2] for caution in cautions(replace(summary, segments=segments), {})]

    assert named(fr=(-0.1, 0.02), de=(-0.2, 0.02)) == ["de"]
    assert named(fr=(-0.1, 0.03), de=(0.5, 0.001)) == named(fr=(0, 0.001)) == []
    assert named(fr=(-0.1, 0.03)) == ["fr"]


def test_a_baseline_is_chosen_by_name_and_gives_way_if_it_failed():
    runs = [as_given("old", scoring(hits(20, 20))), as_given("new", scoring(hits(35, 5))), FAILED]
    chosen, fallen = (reviewed(duels(40), runs, {"baseline": name}).verdict for name in ("new", "broken"))
    assert (chosen.baseline, chosen.outcome, fallen.baseline, fallen.outcome) == ("new", "worse", "old", "better")
    with pytest.raises(harness.ConfigError, match="Did you mean new"):
        reviewed(duels(40), runs, {"baseline": "neww"})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"eval.metric": "judged@10"}, "describes the judgments"),
        ({"eval.metric": "recall@2"}, "cannot compare runs"),
        ({"eval.metric": "map", "eval.relevant": 2}, "anything relevant"),
        ({"eval.metrics": ["ndgc@5"]}, "ndgc"),
        ({"fail_on": ["wrose"]}, "no flag or gate"),
        ({"judge.contributors": ["odl"]}, "no run is named"),
    ],
)
def test_settings_under_which_a_verdict_would_mean_nothing_are_refused(settings, words):
    with pytest.raises(harness.ConfigError, match=words):
        duel(settings, old=hits(2, 2), new=hits(4))


def test_a_result_on_the_brink_asks_for_at_least_a_quarter_more_queries():
    """Five wins and no loss are no proof, though by a power calculation there are queries enough."""
    verdict = duel({"eval.min_effect": 0.19}, old=hits(0, 5, 35), new=hits(40)).verdict
    assert (verdict.outcome, verdict.more_units) == ("cannot_tell", 10)


def test_a_metric_that_is_blind_to_order_is_refused_even_if_a_query_is_left_out():
    frame = duels(10).assign(label=[1, 0] * 9 + [0, 0])
    with pytest.raises(harness.ConfigError, match="cannot compare runs"):
        harness.compare(frame, ["b", "a"], {"eval.metric": "recall@2"})


def test_data_that_could_give_no_verdict_is_refused_before_training():
    frame = duels(30, fold=np.repeat(["train", "valid", "test"], 10))
    check_data(loaded(frame), configure(data={"trusted": ["a"]}))
    with pytest.raises(harness.DataError, match="test part has no label above 0"):
        check_data(loaded(frame.assign(label=frame["label"] * (frame["fold"] != "test"))), configure())
    with pytest.raises(harness.ConfigError, match="no feature is named"):
        check_data(loaded(frame), configure(data={"trusted": ["z"]}))


def test_unjudged_documents_at_the_top_do_not_make_a_run_look_upside_down():
    frame = table(30, 6).assign(label=[1, 0, 0, *[np.nan] * 3] * 30)
    runs = {"old": [3, 2, 1, 6, 5, 4] * 30, "new": [6, 5, 4, 3, 2, 1] * 30}
    assert harness.compare(frame, runs).verdict.caveats == ()


def test_an_incumbent_is_upside_down_by_its_test_queries_alone():
    frame = duels(100, fold=np.repeat(["train", "valid", "test"], [10, 60, 30]))
    runs = [as_given("incumbent", scoring(hits(70, 30)), "baseline"), as_given("new", scoring(hits(100)))]
    assert reviewed(frame, runs, at_one()).verdict.reason == "upside_down"
