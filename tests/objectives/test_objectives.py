"""Properties of every registered loss under every policy, and worked values."""

from dataclasses import dataclass
from itertools import combinations, product

import lightgbm
import numpy as np
import pytest
import xgboost
from scipy.special import expit, logsumexp, softmax
from scipy.stats import norm
from support import ROOT

import harness
from harness.objectives.diagnostics import take_census
from harness.objectives.loss import LOSSES
from harness.objectives.pair_loss import PairLoss
from harness.objectives.samplers import SAMPLERS

OURS = [name for name in LOSSES if name != "builtin"]
RELATIVE = [name for name in OURS if LOSSES[name].family != "pointwise"]
SMALL_SAMPLES = {"k": 3, "partners": 2, "budget": 6}


def policies_of(name):
    """Every combination of the tie policies and samplers that matter to a loss."""
    usual = LOSSES[name].usual
    ties = ("skip", "soft", "random") if "ties" in usual else ("auto",)
    return [
        {"ties": t, "pairs": {"name": p, **SMALL_SAMPLES}}
        for t, p in product(ties, SAMPLERS if "pairs" in usual else ["auto"])
    ]


def sample(seed=0, sizes=(9, 1, 5, 21, 4)):
    random = np.random.default_rng(seed)
    queries = np.repeat(np.arange(len(sizes)), sizes)
    labels = random.choice([0, 0, 1, 2, 3, np.nan], len(queries))
    labels[-sizes[-1] :] = 1  # an all-tied query
    return labels, queries, random.normal(size=len(queries))


def bind(name, labels, queries=None, weights=None, imputed=None, **keys):
    queries = np.zeros(len(labels)) if queries is None else queries
    return harness.objective(name, **keys).bind(labels, queries, weights, imputed)


def test_every_loss_and_sampler_has_a_config_file():
    assert {path.stem for path in (ROOT / "conf/objective").iterdir()} == set(LOSSES)
    assert {path.stem for path in (ROOT / "conf/pairs").iterdir()} == {"auto", *SAMPLERS}


@pytest.mark.parametrize(
    ("grades", "scores", "name", "ties", "loss"),
    [
        ([2, 1, 1], [2, 0, 0], "mse", "auto", 2),
        ([2, 1, 1], [2, 0, 0], "ranknet", "skip", 0.253856),
        ([2, 1, 1], [2, 0, 0], "ranknet", "soft", 0.947003),
        ([2, 1, 1], [2, 0, 0], "listnet", "soft", 1.087311),
        ([1, 1, 0], [0, 0, -1], "ranknet", "skip", 0.626523),
        ([1, 1, 0], [70, 70, 69], "ranknet", "skip", 0.626523),
        ([2, 1, 1], [0.5, 0, 0.25], "hinge", "soft", 0.5 + 0.75 + 0.25),
        ([2, 0], [0, 0], "logistic", "auto", 2 * np.log(2)),
        ([2, 1, 0], [0, 0, 0], "bpr", "skip", 2 * np.log(2)),
        ([2, 1, 1], [0, 0, 0], "listmle", "skip", np.log(3)),
        ([2, 1, 1], [0, 0, 0], "listmle", "soft", np.log(3 * 2 * 2)),
        ([2, 1, 1], [0, 0, 0], "listmle", "random", np.log(3 * 2)),
    ],
)
def test_worked_values(grades, scores, name, ties, loss):
    assert bind(name, grades, ties=ties, weighting="none").loss(scores) == pytest.approx(loss, abs=1e-6)


@pytest.mark.parametrize("name", OURS)
def test_gradient_is_the_derivative_of_the_loss(name):
    labels, queries, scores = sample()
    random = np.random.default_rng(1)
    weights, imputed = random.uniform(0.5, 2, len(labels)), random.uniform(0, 2, len(labels))
    rest = list(product(("negative", "exclude", "downweight", "impute"), ("query", "none")))
    for number, keys in enumerate(policies_of(name) * (1 if "pairs" in LOSSES[name].usual else 8)):
        unjudged, weighting = rest[number % len(rest)]
        bound = bind(name, labels, queries, weights, imputed, unjudged=unjudged, weighting=weighting, sigma=0.7, **keys)
        gradient, hessian = bound.gradients(scores, round=3)
        steps = 1e-6 * np.eye(len(scores))
        numerical = [(bound.loss(scores + step, 3) - bound.loss(scores - step, 3)) / 2e-6 for step in steps]
        np.testing.assert_allclose(gradient, numerical, atol=1e-6, err_msg=str(keys))
        assert gradient.any()
        assert (hessian >= 0).all()


@pytest.mark.parametrize("name", sorted(set(OURS) - {"hinge", "softrank", "approx_ndcg"}))
def test_hessian_is_the_second_derivative(name):
    labels, queries, scores = sample()
    for ties in ("skip", "soft"):
        bound, steps = bind(name, labels, queries, ties=ties, sigma=0.7), 1e-6 * np.eye(len(scores))
        slopes = [bound.gradients(scores + step)[0] - bound.gradients(scores - step)[0] for step in steps]
        np.testing.assert_allclose(bound.gradients(scores)[1], np.diag(slopes) / 2e-6, atol=1e-6)


@pytest.mark.parametrize("name", RELATIVE)
def test_gradients_sum_to_zero_and_ignore_a_shift(name):
    labels, queries, scores = sample(2)
    for keys in policies_of(name):
        bound = bind(name, labels, queries, **keys)
        gradient = bound.gradients(scores)[0]
        np.testing.assert_allclose(np.bincount(queries, gradient), 0, atol=1e-12)
        np.testing.assert_allclose(bound.gradients(scores + 100.0 * queries)[0], gradient, atol=1e-9)


@pytest.mark.parametrize("name", sorted(set(OURS) - {"yeti", "xendcg"}))
@pytest.mark.parametrize("pairs", ["all", "top_k", "hard"])
def test_row_order_does_not_matter(name, pairs):
    labels, queries, scores = sample(3)
    order = np.lexsort((np.random.default_rng(0).random(len(labels)), -queries))
    for ties in ("skip", "soft"):
        keys = {"ties": ties, "pairs": {"name": pairs, **SMALL_SAMPLES}}
        shuffled = bind(name, labels[order], queries[order], **keys).gradients(scores[order])[0]
        np.testing.assert_allclose(
            shuffled, bind(name, labels, queries, **keys).gradients(scores)[0][order], atol=1e-12
        )


@pytest.mark.parametrize("name", OURS)
def test_excluded_rows_change_nothing(name):
    labels, queries, scores = sample(4)
    kept = ~np.isnan(labels)
    for keys in policies_of(name):
        whole, part = bind(name, labels, queries, **keys), bind(name, labels[kept], queries[kept], **keys)
        assert whole.loss(scores) == part.loss(scores[kept])
        assert (whole.gradients(scores)[0][kept] == part.gradients(scores[kept])[0]).all()
        assert not whole.gradients(scores)[0][~kept].any()


@pytest.mark.parametrize("name", OURS)
def test_extreme_scores_stay_finite_and_single_precision_agrees(name):
    labels, queries, scores = sample(5)
    for keys in policies_of(name):
        bound = bind(name, labels, queries, **keys)
        for dtype in (np.float32, np.float64):
            extreme = (1e4 * np.sign(scores)).astype(dtype)
            assert np.isfinite([bound.loss(extreme), *np.ravel(bound.gradients(extreme))]).all()
        single = scores.astype(np.float32)
        np.testing.assert_allclose(bound.gradients(single), bound.gradients(scores), atol=1e-4)
        assert bound.loss(single) == pytest.approx(bound.loss(scores), rel=1e-4)
        gradient, hessian = bound(1e4 * np.sign(scores), None)
        assert np.isfinite(gradient).all() and (hessian > 0).all()


@pytest.mark.parametrize("name", OURS)
def test_query_weights_multiply_and_their_scale_never_reaches_the_booster(name):
    labels, queries, scores = sample(6)
    plain, weighted = bind(name, labels, queries), bind(name, labels, queries, 1.0 + queries)
    np.testing.assert_allclose(weighted.query_losses(scores), plain.query_losses(scores) * np.arange(1, 6))
    tiny = bind(name, labels, queries, np.full(len(labels), 1e-9))
    np.testing.assert_allclose(tiny(scores, None), plain(scores, None), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("name", ["mse", "ranknet", "hinge", "listmle"])
def test_query_weighting_makes_long_and_short_queries_count_alike(name):
    labels, queries = np.array([1, 0] * 51), np.repeat([0, 1], [2, 100])
    short, long = bind(name, labels, queries, weighting="query").query_losses(np.zeros(102))
    assert long == pytest.approx(short if name != "listmle" else np.log(51))


@pytest.mark.parametrize(("pairs", "ties"), list(product(["per_doc", "per_query"], ["skip", "soft"])))
def test_sampled_pairs_are_unbiased(pairs, ties):
    labels, queries, scores = sample(7)
    bound = bind("ranknet", labels, queries, ties=ties, pairs={"name": pairs, **SMALL_SAMPLES})
    draws = np.array([bound.gradients(scores, round)[0] for round in range(3000)])
    error = draws.mean(axis=0) - bind("ranknet", labels, queries, ties=ties).gradients(scores)[0]
    assert (np.abs(error) <= 4.5 * draws.std(axis=0) / np.sqrt(3000) + 1e-12).all()
    assert draws.std(axis=0).max() > 0.01


@pytest.mark.parametrize(("name", "drawn"), [("per_doc", 2 * 40), ("per_query", 6)])
def test_unweighted_samplers_draw_what_they_promise(name, drawn):
    pairs = {"name": name, "unbiased": False, **SMALL_SAMPLES}
    bound = bind("ranknet", np.arange(40) % 3, pairs=pairs, weighting="none")
    assert [bound.loss(np.zeros(40), round) / np.log(2) for round in range(5)] == pytest.approx([drawn] * 5)


def test_sampling_ignores_threads_and_other_queries():
    random = np.random.default_rng(8)
    labels, scores, queries = random.integers(0, 3, 90_000), random.normal(size=90_000), np.arange(90_000) // 30
    bound = bind("ranknet", labels, queries, pairs="per_doc")
    alone = bound.gradients(scores, 5)[0]
    bound.threads = 3
    assert (bound.gradients(scores, 5)[0] == alone).all()
    assert (
        bind("ranknet", labels[-60:], queries[-60:], pairs="per_doc").gradients(scores[-60:], 5)[0] == alone[-60:]
    ).all()


def test_top_k_and_hard_choose_the_stated_pairs():
    scores = np.random.default_rng(9).normal(size=25)
    labels = np.random.default_rng(0).integers(0, 4, 25)
    ranks, strict = (
        np.argsort(np.argsort(-scores)),
        [(a, b) for a in range(25) for b in range(25) if labels[a] > labels[b]],
    )
    chosen = {
        "top_k": [(a, b) for a, b in strict if min(ranks[a], ranks[b]) < 3],
        "hard": [(a, b) for a, b in strict if np.sum((labels < labels[a]) & (scores > scores[b])) < 2],
    }
    for name, pairs in chosen.items():
        bound = bind("ranknet", labels, pairs={"name": name, **SMALL_SAMPLES}, weighting="none")
        assert bound.loss(scores) == pytest.approx(sum(np.logaddexp(0, scores[b] - scores[a]) for a, b in pairs))


@pytest.mark.parametrize("metric", ["ndcg", "map", "mrr"])
@pytest.mark.parametrize("seed", range(3))
def test_lambda_weights_are_what_a_swap_does_to_the_metric(metric, seed):
    random = np.random.default_rng(seed)
    labels, scores, expected = random.choice([0, 0, 0, 1, 2], 12), random.normal(size=12), 0
    for a, b in combinations(range(12), 2):
        swapped = scores.copy()
        swapped[[a, b]] = scores[[b, a]]
        before, after = (harness.evaluate(s, labels, np.zeros(12), metric).iloc[0, 0] for s in (scores, swapped))
        expected += abs(after - before) * np.logaddexp(0, np.sign(labels[b] - labels[a]) * (scores[a] - scores[b]))
    assert bind("lambdarank", labels, metric=metric, pairs="all").loss(scores) == pytest.approx(expected)


def test_list_losses_against_their_formulas():
    labels, scores = np.array([2, 0, 1, 0, 1, 3.0]), np.random.default_rng(0).normal(size=6)
    gains, gaps, others = 2**labels - 1, scores[None, :] - scores[:, None], ~np.eye(6, dtype=bool)
    gains /= np.sort(gains)[::-1] @ (1 / np.log2(np.arange(6) + 2))
    approx = 1 - gains @ (1 / np.log2(2 + (expit(gaps / 0.5) * others).sum(axis=1)))
    assert bind("approx_ndcg", labels, temperature=0.5).loss(scores) == pytest.approx(approx)

    exact = 1.0
    for doc in range(6):  # SoftRank's full distribution over ranks
        chances = [1.0]
        for beaten in norm.cdf(gaps[doc][others[doc]] / np.sqrt(2)):
            chances = np.convolve(chances, [1 - beaten, beaten])
        exact -= gains[doc] * chances @ (1 / np.log2(np.arange(6) + 2))
    assert bind("softrank", labels).loss(scores) == pytest.approx(exact, abs=0.015)

    lower = [logsumexp(scores[(labels < labels[doc]) | (np.arange(6) == doc)]) - scores[doc] for doc in range(6)]
    assert bind("listnet", labels, ties="skip").loss(scores) == pytest.approx(softmax(labels) @ lower)

    errors = scores - gains * np.sqrt(np.sort(2**labels - 1)[::-1] @ (1 / np.log2(np.arange(6) + 2)))
    squares = sum((a - b) ** 2 for a, b in combinations(errors, 2))
    assert bind("rankmse", labels, weighting="none").loss(scores) == pytest.approx(squares / 6)

    rank, expected = np.argsort(np.argsort(-scores)), 0
    for a, b in ((a, b) for a in range(6) for b in range(6) if labels[a] > labels[b]):
        apart = abs(rank[a] - rank[b])
        weight = abs(1 / np.log2(rank[a] + 2) - 1 / np.log2(rank[b] + 2)) + 10 * (
            1 / np.log2(1 + apart) - 1 / np.log2(2 + apart)
        )
        expected += (gains[a] - gains[b]) * weight * np.logaddexp(0, gaps[a, b])
    assert bind("lambdaloss", labels).loss(scores) == pytest.approx(expected)


def test_ordinal_ignores_the_spacing_of_grades():
    labels, queries, scores = sample(10)
    assert bind("ordinal", labels**3, queries).loss(scores) == pytest.approx(
        bind("ordinal", labels, queries).loss(scores)
    )


def test_logistic_targets():
    def targets(labels, **keys):
        return 0.5 - bind("logistic", labels, **keys).gradients(np.zeros(3))[0]

    np.testing.assert_allclose(targets([0.2, 1, 0]), [0.2, 1, 0])
    np.testing.assert_allclose(targets([0, 1, 2], threshold=2), [0, 0, 1])
    np.testing.assert_allclose(targets([0, 1, 2], mapping=[0, 0.3, 0.9]), [0, 0.3, 0.9])


@pytest.fixture(scope="module")
def lists():
    random = np.random.default_rng(0)
    features, queries = random.normal(size=(3000, 4)), np.arange(3000) // 50
    return features, np.digitize(features[:, 0] * features[:, 1] + features[:, 2], [0.5, 1.5, 2.5]), queries


def test_lambdarank_reproduces_lightgbm(lists):
    features, labels, queries = lists

    def predictions(objective):
        data = lightgbm.Dataset(features, labels, group=np.bincount(queries))
        return lightgbm.train({"objective": objective, "verbosity": -1, "num_leaves": 8}, data, 8).predict(features)

    np.testing.assert_allclose(predictions(bind("lambdarank", labels, queries)), predictions("lambdarank"), atol=1e-3)


@dataclass(frozen=True)
class Exponential(PairLoss):
    @staticmethod
    def term(gap, setting):
        return np.exp(-gap), -np.exp(-gap), np.exp(-gap)


def test_a_pair_loss_of_ones_own_gets_every_policy():
    loss = bind(Exponential, [2, 1, 1], ties="soft", weighting="none").loss([1, 0, 0.5])
    assert loss == pytest.approx(np.exp(-1) + np.exp(-0.5) + np.cosh(0.5))


@pytest.mark.parametrize("name", ["listnet", "yeti"])
def test_objectives_work_directly_in_both_boosters(lists, name):
    features, labels, queries = lists
    by_lightgbm = lightgbm.train(
        {"objective": bind(name, labels, queries), "verbosity": -1}, lightgbm.Dataset(features), 40
    )
    by_xgboost = xgboost.train({}, xgboost.DMatrix(features, labels), 40, obj=bind(name, labels, queries))
    for scores in (by_lightgbm.predict(features), by_xgboost.inplace_predict(features)):
        assert harness.evaluate(scores, labels, queries).mean().iloc[0] > 0.88


def test_census():
    labels, scores = np.array([1] + [0] * 60 + [np.nan] * 40), np.random.default_rng(0).normal(size=101)
    skip, soft = (take_census(bind("ranknet", labels, ties=t, unjudged="negative"), scores) for t in ("skip", "soft"))
    assert skip.pairs == {"strict": 100, "tied": 4950, "both_irrelevant": 4950, "with_unjudged": 5050 - 61 * 30}
    strict = expit(scores[1:] - scores[0])
    tied = sum(abs(expit(a - b) - 0.5) for a, b in combinations(scores[1:], 2))
    assert skip.gradient["tied"] == 0
    assert skip.gradient["with_unjudged"] == pytest.approx(strict[60:].sum() / strict.sum())
    assert soft.gradient["tied"] == pytest.approx(tied / (tied + strict.sum()))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: harness.objective("ranknt"), "Did you mean ranknet"),
        (lambda: harness.objective("ranknet", sigm=2), "Did you mean sigma"),
        (lambda: harness.objective("ranknet", sigma=0), "greater than 0"),
        (lambda: harness.objective("ranknet", ties="hard"), "'skip', 'soft'"),
        (lambda: bind("mse", [1, 0, 1], ["a", "b", "a"]), "adjacent"),
        (lambda: bind("mse", [1, np.nan], unjudged="impute"), "imputed="),
        (lambda: bind("mse", [1, 0]).loss([1]), "2 rows"),
    ],
)
def test_misuse_names_its_cause(call, cause):
    with pytest.raises(harness.HarnessError, match=cause):
        call()


@pytest.mark.parametrize("shift", [0, 500], ids=["by odds", "by gaps"])
def test_ranknet_on_lists_of_many_tiles_is_the_sum_over_pairs(shift):
    labels, queries, scores = sample(sizes=(700, 256, 257, 3))
    labels = np.nan_to_num(labels)
    wrong = expit(2 * (scores - scores[:, None])) * ((labels[:, None] > labels) & (queries[:, None] == queries))
    gradient, _ = bind("ranknet", labels, queries, weighting="none", sigma=2).gradients(scores + shift)
    np.testing.assert_allclose(gradient, 2 * (wrong.sum(axis=0) - wrong.sum(axis=1)), atol=1e-8)


@pytest.mark.parametrize(("rows", "given", "used"), [(100, None, 3), (60_000, None, 0.75), (60_000, 2, 2)])
def test_blend_steadies_less_where_there_are_many_labels(rows, given, used):
    assert harness.objective("blend", squares=given).fitted(np.arange(rows) % 3.0).loss.squares == used
