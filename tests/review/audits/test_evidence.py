"""What each audit measures, on cases that can be worked out by hand, and on which side of its line they fall."""

import numpy as np
import pytest
from review.handmade import as_given, as_trained, at_one, duel, duels, hits, loaded, pooled, scoring
from scipy import stats
from sklearn.metrics import roc_auc_score
from support import contest_of, table

import harness
from harness.review.audits.finding import AUDITS
from harness.review.audits.imitation import Preference


def finding(code, frame, config=None, **runs):
    return AUDITS[code](contest_of(loaded(frame), config, **runs))


def student(values):
    return tuple(stats.ttest_1samp(values, 0).confidence_interval())


def test_a_surrogate_gap_needs_the_exact_test_too():
    """Four losses in forty are outside Student's interval, but one set of signs in eight is as extreme."""
    run = as_trained("new", scoring(hits(40)), trace={"at_best_loss": scoring(hits(0, 4, 36))})
    assert finding("surrogate_gap", duels(40), at_one(), new=run).status == "clear"


def in_order(queries, *orders):
    """Scores that repeat these lists of scores for so many queries each."""
    return np.repeat(orders, queries, axis=0).ravel().astype(float)


@pytest.mark.parametrize(("covered", "status"), [(32, "clear"), (31, "raised")])
def test_coverage_is_low_under_four_fifths(covered, status):
    frame = table(40, 3).assign(label=[1, 0, np.nan] * 40)
    old, new = in_order(40, [1, 3, 2]), in_order([covered, 40 - covered], [3, 2, 1], [2, 1, 3])
    found = finding("low_coverage", frame, at_one(), old=old, new=new)
    assert (found.status, found.evidence["new"].judged) == (status, pytest.approx(covered / 40))
    assert found.evidence["new"].interval == pytest.approx(student(hits(covered, 40 - covered)), abs=0.01)
    assert (found.evidence["old"].by_rank, found.evidence["new"].by_rank) == ((1, 0), (covered / 40, 1))
    assert status == "clear" or (found.configurations == ["new"] and "22% of the top 1 of `new`" in found.caution)


def test_coverage_leaves_out_queries_that_a_run_does_not_answer():
    frame = table(20, 3).assign(label=[1, 0, np.nan] * 20)
    scores = in_order(20, [3, 2, 1])
    found = finding("low_coverage", frame, at_one(), old=scores, new=as_given("new", scores, rows=frame.index < 30))
    assert (found.status, found.evidence["new"].judged) == ("clear", 1)


@pytest.mark.parametrize(("tied", "severity"), [("old", "medium"), ("best", "medium"), ("other", "low")])
def test_a_flag_matters_more_and_is_a_caution_if_it_is_about_a_run_in_the_verdict(tied, severity):
    runs = {"old": hits(20, 20), "best": hits(40), "other": hits(30, 10)}
    runs[tied][:4] = 0.5
    summary = duel(**runs)
    (flag,) = (flag for flag in summary.flags if flag.code == "tied_scores")
    assert (flag.runs, flag.severity, flag.evidence[tied].swing) == ((tied,), severity, pytest.approx(0.1))
    assert [f"`{tied}`" in caution for caution in summary.cautions] == [True] * (severity == "medium")
    assert duel({"eval.min_effect": 0.11}, **runs).audits["tied_scores"].status == "clear"


@pytest.mark.parametrize(
    ("old", "new", "min_effect", "severity"),
    [
        (hits(20, 20), hits(35, 5), 0.23, None),  # 0.223 can be detected
        (hits(20, 20), hits(35, 5), 0.22, "low"),
        (hits(20, 20), hits(21, 19), 0.01, "medium"),
        (hits(10, 10), hits(10, 10), 0.01, None),
        (hits(10, 9), hits(10, 9), 0.01, "medium"),
        ([0], [1], 0.01, "medium"),
    ],
)
def test_a_lack_of_power_matters_more_if_it_leaves_the_verdict_open(old, new, min_effect, severity):
    flags = duel({"eval.min_effect": min_effect}, old=old, new=new).flags
    assert {flag.code: flag.severity for flag in flags}.get("underpowered") == severity


@pytest.mark.parametrize(("share", "status"), [(0.45, "clear"), (0.55, "raised")])
def test_the_longest_tenth_dominates_with_over_half_of_the_gradient(share, status):
    sizes = np.array([5] * 9 + [50, 60] + [5] * 9)
    shares = np.where(sizes > 5, share / 2, (1 - share) / 18)
    run = as_trained("new", scoring(hits(20)), trace={"training_sizes": sizes, "gradient_shares": shares})
    found = finding("query_dominance", duels(20), new=run)
    dominance = found.evidence["new"]
    assert (found.status, dominance.longest_share, dominance.queries) == (status, pytest.approx(share), 20)
    assert dominance.effective_queries == pytest.approx(1 / (share**2 / 2 + (1 - share) ** 2 / 18))
    margin = 1.96 * share * (1 - share) * np.sqrt(1 / 2 + 1 / 18)
    assert dominance.interval == pytest.approx((share - margin, share + margin))


@pytest.mark.parametrize(("queries", "status"), [(9, "not_assessable"), (10, "clear")])
def test_dominance_needs_ten_training_queries(queries, status):
    trace = {"training_sizes": np.full(queries, 5), "gradient_shares": np.full(queries, 1 / queries)}
    assert finding("query_dominance", duels(20), new=as_trained("new", scoring(hits(20)), trace=trace)).status == status


@pytest.mark.parametrize(("share", "status"), [(0.2, "clear"), (0.25, "raised")])
def test_ties_are_waste_above_a_fifth_of_the_gradient(share, status):
    frame = table(20, 4).assign(label=[1, 1, 0, 0] * 20)
    run = as_trained("new", in_order(20, [17, 11, 9, 3]), census={"pairs": {}, "gradient": {"tied": share}})
    found = finding("tie_waste", frame, new=run)
    assert (found.status, found.evidence["new"].tie_spread) == (status, pytest.approx(3 / 5))


@pytest.mark.parametrize(
    ("lost", "min_effect", "status"),
    [(10, 0.24, "raised"), (3, 0.01, "clear"), (10, 0.26, "clear"), (2, 0.01, "clear"), (0, 0.01, "clear")],
)
def test_stopping_on_the_loss_is_flagged_if_it_clearly_costs_what_matters(lost, min_effect, status):
    run = as_trained("new", scoring(hits(40)), trace={"at_best_loss": scoring(hits(0, lost, 40 - lost))})
    found = finding("surrogate_gap", duels(40), at_one(min_effect=min_effect), new=run)
    assert (found.status, found.evidence.along["new"].lost) == (status, pytest.approx(lost / 40))


def test_queries_are_at_odds_if_their_loss_improved_and_their_metric_fell():
    trace = {
        "at_half": scoring([1, 1, 1, 1, 0, *[1] * 15]),
        "loss_queries": np.arange(6),
        "loss_change": np.array([-0.1, -0.1, 0.1, 0, -0.1, -0.1]),
    }
    run = as_trained("new", scoring([0.5, 0, 0, 0, *[1] * 16]), trace=trace)
    odds = finding("surrogate_gap", duels(20), at_one(), new=run).evidence.along["new"].queries_at_odds
    assert (odds.loss_improved, odds.metric_fell, odds.worst) == (4, 2, ("q1", "q0"))


@pytest.mark.parametrize(
    ("objective", "loss", "hit", "flagged"),
    [("mse", 0.1, 30, ["other"]), ("mse", 0.1, 36, []), ("mse", 0.3, 30, []), ("ranknet", 0.1, 30, [])],
)
def test_choosing_a_run_by_its_loss_is_compared_only_within_one_objective(objective, loss, hit, flagged):
    best = as_trained("best", scoring(hits(40)), settings={"objective": "mse"}, validation=0.9, validation_loss=0.2)
    scores = scoring(hits(hit, 40 - hit))
    other = as_trained("other", scores, settings={"objective": objective}, validation=0.8, validation_loss=loss)
    found = finding("surrogate_gap", duels(40), at_one(), best=best, other=other)
    assert [name.split("/")[0] for name in found.configurations] == flagged
    gaps = [1 - hit / 40] if (objective, loss) == ("mse", 0.1) else []
    assert [gap.difference for gap in found.evidence.across] == pytest.approx(gaps)


@pytest.mark.parametrize(("sign", "status"), [(1, "raised"), (-1, "raised"), (0, "clear")])
def test_pool_bias_reports_the_auc_of_the_feature_that_chose_the_pool(sign, status):
    frame = table(30)
    chooser = sign * frame["b"] + np.random.default_rng(1).normal(size=len(frame))
    frame = pooled(frame.assign(chooser=chooser), 6, "chooser").drop(columns="chooser")
    found = finding("pool_bias", frame, old=frame["b"].to_numpy())
    evidence = found.evidence
    aucs = [roc_auc_score(rows["label"].notna(), rows[evidence.predictor]) for _, rows in frame.groupby("query")]
    assert (found.status, evidence.auc) == (status, pytest.approx(np.mean(aucs)))
    margins = np.abs(np.array(evidence.interval) - evidence.auc) / stats.sem(aucs)
    assert evidence.interval[0] < evidence.auc < evidence.interval[1]
    assert (margins > stats.t.isf(0.005, 29) - 1e-9).all() and (margins < stats.t.isf(0.005 / 3, 29) + 1e-9).all()
    if sign:
        deepest = frame.assign(order=sign * frame["b"]).dropna().sort_values("order").groupby("query").head(2)
        relevant = (deepest["label"] > 0).groupby(deepest["query"]).mean()
        assert (evidence.predictor, evidence.edge.relevant) == ("b", pytest.approx(relevant.mean()))
        assert evidence.edge.interval == pytest.approx(student(relevant))


@pytest.mark.parametrize(("queries", "strays", "status"), [(100, 20, "raised"), (100, 12, "clear"), (10, 5, "clear")])
def test_imported_runs_show_pool_bias_by_a_gap_in_coverage_that_is_both_wide_and_clear(queries, strays, status):
    frame = table(queries, 3).assign(label=[1, 0, np.nan] * queries)
    runs = {"old": in_order(queries, [3, 2, 1]), "new": in_order([strays, queries - strays], [2, 1, 3], [3, 2, 1])}
    summary = harness.compare(frame, runs, {"eval.metric": "precision@1"}).summary
    found = summary.audits["pool_bias"]
    assert (found.status, found.evidence.predictor) == (status, "old")
    assert found.evidence.coverage_gap == pytest.approx(strays / queries)
    assert [flag.runs for flag in summary.flags if flag.code == "pool_bias"] == [("new",)] * (status == "raised")
    assert harness.compare(frame, {"old": runs["old"]}).summary.audits["pool_bias"].status == "not_assessable"


def test_a_contributor_loses_the_relevant_documents_that_it_alone_brought():
    frame = table(20, 4).assign(label=[1, 1, 0, np.nan] * 20)
    runs = {"old": in_order(20, [4, 3, 2, 1]), "new": in_order([5, 15], [3, 4, 2, 1], [4, 3, 2, 1])}
    config = at_one() | {"judge": {"contributors": ["old", "new"]}}
    loss = finding("pool_bias", frame, config, **runs).evidence.leave_out_uniques["new"]
    assert (loss.loses, loss.interval) == (pytest.approx(0.25), pytest.approx(student(hits(5, 15))))


@pytest.mark.parametrize(
    ("auc", "neutral", "low", "mislabelled", "undue"),
    [
        (0.9, 0.5, 0.01, 0, True),
        (0.85, 0.5, 0.01, 0, False),  # a prudent lean towards the pool
        (0.55, 0.5, 0.01, 0.3, True),  # taught by wrong labels
        (0.55, 0.5, 0.01, 0.05, False),  # of which there were few
        (0.9, 0.5, 0, 0.3, False),  # it may be chance
        (0.999, 0.99, 0.001, 0.3, False),  # too small to have an effect
    ],
)
def test_a_preference_is_undue_if_it_is_extreme_or_wrong_labels_taught_it(auc, neutral, low, mislabelled, undue):
    figures = {"auc": auc, "excess": auc - neutral, "interval": (low, 1), "mislabelled": mislabelled}
    assert Preference(**figures, top_shared_with_incumbent=None).is_undue() == undue


def test_a_run_that_puts_whatever_was_judged_first_imitates_the_pool_unless_it_made_it():
    frame = pooled(table(30), 6, by="c")
    honest = (frame["a"] + 0.7 * frame["b"]).to_numpy()
    runs = {"old": as_given("old", frame["c"], "baseline"), "honest": honest, "mimic": frame["c"].to_numpy()}
    found = finding("imitation", frame, **runs)
    assert (found.configurations, set(found.evidence)) == (["mimic"], {"honest", "mimic"})
    assert (found.evidence["mimic"].auc, found.evidence["mimic"].top_shared_with_incumbent) == (1, 1)
    aucs = [roc_auc_score(q["label"].notna(), q["score"]) for _, q in frame.assign(score=honest).groupby("query")]
    fair = found.evidence["honest"]
    assert fair.auc == pytest.approx(np.mean(aucs)) and abs(fair.excess) < 0.1 and fair.top_shared_with_incumbent < 1
    assert finding("imitation", frame, {"judge": {"contributors": ["mimic"]}}, **runs).status == "clear"


@pytest.mark.parametrize(
    ("queries", "min_effect", "status"), [(30, 0.01, "raised"), (30, 0.7, "clear"), (5, 0.01, "clear")]
)
def test_the_leader_flips_if_each_view_clearly_prefers_another_run(queries, min_effect, status):
    """`old` finds a relevant document two times in three. `new` always would, but puts an unjudged one above it."""
    frame = table(queries, 3).assign(label=[1, 0, np.nan] * queries)
    runs = {
        "old": in_order([queries - queries // 3, queries // 3], [3, 2, 1], [2, 3, 1]),
        "new": in_order(queries, [2, 1, 3]),
    }
    found = finding("verdict_flips", frame, at_one(min_effect=min_effect), **runs)
    leaders = found.evidence.leaders
    assert (found.status, leaders["plain"], leaders["condensed"]) == (status, "old", "new")
    if status == "raised":
        flips = {flip.view: (flip.leader, flip.over, flip.difference) for flip in found.evidence.flips}
        assert flips["plain"] == ("old", "new", pytest.approx(2 / 3)) and "`old` first" in found.caution
        assert flips["condensed"] == ("new", "old", pytest.approx(1 / 3))
        assert not finding("verdict_flips", frame, at_one() | {"baseline": "new"}, **runs).caution


@pytest.mark.parametrize(("queries", "biased", "status"), [(200, 30, "raised"), (200, 14, "clear"), (8, 4, "clear")])
def test_pool_bias_needs_a_separation_that_is_both_wide_and_clear(queries, biased, status):
    """In some queries the incumbent puts the judged documents first, and in the rest it is indifferent."""
    scores = in_order([biased, queries - biased], [2, 2, 1], [1, 1, 1])
    frame = table(queries, 3).assign(label=[1, 0, np.nan] * queries, incumbent=scores, a=lambda rows: rows.index // 3)
    found = finding("pool_bias", frame.drop(columns=["b", "c"]))
    assert (found.status, found.evidence.auc) == (status, pytest.approx(0.5 + biased / queries / 2))
    assert "incumbent" in found.evidence.predictor


def test_a_query_that_a_run_skips_is_no_sign_of_pool_bias():
    frame = table(40, 3).assign(label=[1, 0, np.nan] * 40, score=[3, 2, 1] * 40)
    runs = {"old": "score", "new": frame[["query", "doc", "score"]].head(60)}
    assert harness.compare(frame, runs).summary.audits["pool_bias"].status == "clear"


def test_one_odd_run_among_many_is_no_sign_of_pool_bias_but_two_are():
    frame = table(40, 3).assign(label=[1, 0, np.nan] * 40)
    runs = {f"run{number}": in_order([number, 40 - number], [2, 3, 1], [3, 2, 1]) for number in range(9)}
    runs["odd"] = in_order(40, [2, 1, 3])
    audits = harness.compare(frame, runs, {"eval.metric": "precision@1"}).summary.audits
    assert (audits["pool_bias"].status, audits["low_coverage"].status) == ("clear", "raised")
    runs["another"] = in_order(40, [1, 2, 3])
    assert harness.compare(frame, runs, {"eval.metric": "precision@1"}).summary.audits["pool_bias"].status == "raised"


def test_with_unjudged_documents_the_cost_of_stopping_on_the_loss_is_measured_on_the_judged():
    frame = table(30, 3).assign(label=[1, 0, np.nan] * 30)
    run = as_trained("new", in_order(30, [3, 2, 1]), trace={"at_best_loss": in_order(30, [2, 1, 3])})
    found = finding("surrogate_gap", frame, at_one(), new=run)
    assert (found.status, found.evidence.along["new"].lost) == ("clear", 0)


def test_leaders_cannot_flip_without_a_second_run_or_an_irrelevant_document():
    old, new = in_order(10, [3, 2, 1]), in_order(10, [1, 2, 3])
    graded, marked = (table(10, 3).assign(label=[1, second, np.nan] * 10) for second in (0, np.nan))
    assert finding("verdict_flips", graded, old=old).status == "not_assessable"
    assert finding("verdict_flips", marked, old=old, new=new).status == "not_assessable"
