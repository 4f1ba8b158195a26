"""What the review says about the swept axes, on cases that can be counted by hand."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from review.handmade import as_given, as_trained, at_one, duels, hits, reviewed, scoring
from scipy import stats
from support import collection, contest_of, feature, table

import harness
from harness.records.study import AskedCell, History
from harness.report.pages import markdown
from harness.review.summary import list_to_judge

RANDOM = {"params": {"feature_fraction": 0.5}}


def swept(cells, seconds=None, labels="label", **record):
    """The review of a sweep over `ranker`, `ties` and perhaps seeds, given each cell's hits."""
    queries = len(next(iter(cells.values())))
    runs, requests = [as_given("old", scoring(np.full(queries, 0.5)))], []
    for (ranker, ties, *seed), by_query in cells.items():
        choices, time = {"ranker": ranker, "ties": ties}, (seconds or {}).get(ties, 10)
        runs.append(as_trained(ranker + ties, scoring(by_query), *seed, settings=choices, own_seconds=time, **record))
        requests.append(AskedCell(choices, runs[-1].record.id))
    return reviewed(duels(queries).rename(columns={"label": labels}), runs, at_one(), History(requests=requests))


def test_each_value_is_held_against_the_best_in_whatever_order_they_were_typed():
    cells = {("trees", "skip"): hits(0, 3, 49, 8), ("trees", "soft"): hits(50, 10), ("trees", "random"): hits(20, 40)}
    for order in permutations(cells):
        summary = swept({cell: cells[cell] for cell in order})
        effects = {(each.value, each.reference): round(60 * each.difference) for each in summary.effects}
        assert effects == {("skip", "soft"): -1, ("random", "soft"): -30}
        (advice,) = summary.recommendations
        assert (advice.value, advice.worse, advice.cannot_tell) == ("soft", ("random",), ("skip",))


def test_an_effect_is_averaged_where_it_does_not_depend_on_another_axis():
    counts = {("linear", "skip"): 40, ("linear", "soft"): 81, ("trees", "skip"): 100, ("trees", "soft"): 140}
    summary = swept({cell: hits(count, 200 - count) for cell, count in counts.items()})
    assert summary.interactions == ()
    assert [(each.pairs, each.at, round(400 * each.difference)) for each in summary.effects] == [
        (2, {}, -119),
        (2, {}, -81),
    ]


def test_an_effect_whose_sign_turns_is_given_at_the_recommended_value_of_the_other_axis():
    counts = {("linear", "skip"): 120, ("linear", "soft"): 140, ("trees", "skip"): 20, ("trees", "soft"): 180}
    summary = swept({cell: hits(count, 200 - count) for cell, count in counts.items()})
    (found,), ranker = summary.interactions, summary.effects[0]
    assert found.effects == pytest.approx((0.5, -0.2)) and found.difference == pytest.approx(0.7)
    assert (ranker.value, ranker.at, ranker.outcome) == ("linear", {"ties": "soft"}, "worse")
    assert ranker.difference == pytest.approx(-0.2)  # on average, linear would lead by 0.15
    assert summary.tables.grid.loc["trees", "skip"] == pytest.approx(0.1)
    assert "`ranker` and `ties` depend on each other" in markdown(summary)


@pytest.mark.parametrize(("seconds", "value"), [(5, "soft"), (9, "skip"), (20, "skip")])
def test_of_values_that_are_as_good_the_clearly_cheaper_is_recommended(seconds, value):
    summary = swept({("trees", "skip"): hits(900, 100), ("trees", "soft"): hits(899, 101)}, {"soft": seconds})
    (advice,), (effect,) = summary.recommendations, summary.effects
    assert (advice.value, advice.best, advice.equivalent) == (value, "skip", ("soft",))
    assert (effect.seconds, effect.reference_seconds) == (seconds, 10)


def test_an_interval_allows_for_the_training_queries():
    ahead, behind = hits(150, 50), hits(0, 20, 100, 80)
    (effect,) = swept({("trees", "skip"): ahead, ("trees", "soft"): behind}).effects
    paired = np.diff(stats.ttest_rel(behind, ahead).confidence_interval())
    assert np.diff(effect.interval) == pytest.approx(paired * (1 + 1 / 3) ** 0.5, rel=0.04)


def test_a_gap_that_seeds_also_make_is_no_effect_and_asks_for_seeds():
    def outcome(spread):
        counts = {
            ("lightgbm", ties, seed): middle + spread * (seed - 1)
            for ties, middle in (("skip", 600), ("soft", 500))
            for seed in range(3)
        }
        (effect,) = swept({cell: hits(count, 1000 - count) for cell, count in counts.items()}, **RANDOM).effects
        return effect.outcome, effect.needs

    assert (outcome(0), outcome(200)) == (("worse", None), ("cannot_tell", "seeds"))


@pytest.mark.parametrize(("record", "expected"), [(RANDOM, ("cannot_tell", "seeds")), ({}, ("worse", None))])
def test_with_one_seed_a_random_run_is_as_uncertain_as_its_curve_is_unsteady(record, expected):
    curves = pd.DataFrame({"fold": 0, "round": range(1, 13), "metric": np.linspace(0.2, 0.6, 12), "loss": 1.0})
    cells = {("lightgbm", "skip"): hits(600, 400), ("lightgbm", "soft"): hits(500, 500)}
    (effect,) = swept(cells, trace={"curves": curves}, **record).effects
    assert (effect.outcome, effect.needs) == expected


def test_runs_without_random_draws_can_only_need_queries():
    (effect,) = swept({("trees", "skip"): hits(50, 10), ("trees", "soft"): hits(0, 6, 47, 7)}).effects
    assert effect.needs == "queries" and effect.more > 60


def test_the_choice_is_open_on_a_pool_and_the_list_to_judge_reaches_the_queries_that_make_it():
    data, keys = collection(3), {"split": {"folds": 1}}
    runs = {
        policy: {"unjudged": policy, "objective": "mse", **keys} for policy in ("exclude", "negative", "downweight")
    }
    contest = contest_of(data, keys, **runs)
    assert contest.contenders and set(contest.contenders) <= set(runs) - {contest.winner}
    lineup = contest.lineup
    assert set(list_to_judge(contest)["query"]) & set(lineup.collection.query_ids[lineup.validated])
    whole = collection(10_000)
    assert not contest_of(whole, a=feature(whole, "semantic"), b=feature(whole, "semantic").round(1)).contenders


@pytest.mark.usefixtures("here", "shared_store")
def test_ablation_leaves_out_each_feature_or_set_and_is_held_against_all_features():
    settings = {"ranker": "linear", "data.feature_sets.useful": ["a", "b"], "data.feature_sets.noise": "c"}
    each = harness.sweep(table(100), settings=settings | {"data.without": "each"}, name="each").summary
    used = {run.name: set(run.importance) for run in each.runs if run.kind == "trained"}
    assert used == {"all_features": set("abc"), "without=a": set("bc"), "without=b": set("ac"), "without=c": set("ab")}
    assert {effect.reference for effect in each.effects} == {"none"} and each.recommendations[0].worse == ("a", "b")
    sets = harness.sweep(table(100), settings=settings | {"data.without": "each_set"}, name="sets").summary
    assert sets.recommendations[0].worse == ("useful",)
    named = harness.sweep(table(100), {"data.features": ["all", "noise"]}, settings, name="named").summary
    assert [run.name for run in named.runs if run.kind == "trained"] == ["features=all", "features=noise"]
    with pytest.raises(harness.ConfigError, match=r"data\.without: no column matches 'd'"):
        harness.sweep(table(), settings={"data.without": "d"})


def test_the_best_value_is_the_one_that_leads_on_average_even_if_the_winner_has_another():
    counts = {("linear", "skip"): 100, ("linear", "soft"): 116, ("trees", "skip"): 130, ("trees", "soft"): 126}
    random = np.random.default_rng(0)
    summary = swept({cell: random.permutation(hits(count, 200 - count)) for cell, count in counts.items()})
    assert summary.verdict.winner == "trees/ties=skip" and summary.interactions == ()
    assert {each.axis: each.best for each in summary.recommendations} == {"ranker": "trees", "ties": "soft"}
    assert summary.effects[1].difference == pytest.approx((100 - 116 + 130 - 126) / 400)


@pytest.mark.parametrize(
    ("labels", "expected"), [("label", ("worse", None)), ("llm_label", ("cannot_tell", "judgments"))]
)
def test_model_labels_alone_settle_no_setting(labels, expected):
    summary = swept({("trees", "skip"): hits(90, 10), ("trees", "soft"): hits(20, 80)}, labels=labels)
    (effect,), (advice,) = summary.effects, summary.recommendations
    assert effect.difference == pytest.approx(-0.7) and effect.interval[1] < -0.5
    assert (effect.outcome, effect.needs) == expected and getattr(advice, expected[0]) == ("soft",)
