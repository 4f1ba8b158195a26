"""The metrics against worked cases, brute force over tie orders, and other tools."""

from itertools import permutations

import lightgbm
import numpy as np
import pandas as pd
import pytest
import pytrec_eval
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import dcg_score, ndcg_score

import harness
from harness.arrays import descending, offsets_of
from harness.metrics.definitions import METRICS, calibration_error


def one(grades, scores=None, metric="ndcg@10", **keys):
    scores = -np.arange(len(grades)) if scores is None else scores
    return harness.evaluate(scores, grades, ["q"] * len(grades), [metric], **keys).iloc[0, 0]


def test_gain_changes_the_number():
    assert one([1, 0, 4]) == pytest.approx(0.543794, abs=1e-6)
    assert one([1, 0, 4], gain="linear") == pytest.approx(0.647818, abs=1e-6)
    assert one([1, 0, 2], gain=[0, 1, 15]) == pytest.approx(0.543794, abs=1e-6)


@pytest.mark.parametrize(("empty", "mean"), [("skip", 1.0), ("zero", 0.5), ("one", 1.0)])
def test_query_with_nothing_relevant(empty, mean):
    found = harness.evaluate([2, 1, 2, 1], [1, 0, 0, 0], list("aabb"), empty=empty)
    assert found["ndcg@10"].mean() == mean
    assert found["ndcg@10"].isna().sum() == (empty == "skip")


def test_query_of_one_document_is_scored():
    assert one([2]) == 1


@pytest.mark.parametrize("grades", [[1, 0, 0], [0, 1, 0], [0, 0, 1]])
def test_equal_scores_give_the_mean_over_orders(grades):
    assert one(grades, [0, 0, 0]) == pytest.approx(0.710310, abs=1e-6)
    assert one(grades, [0, 0, 0], ties="worst") == 0.5
    assert one(grades, [0.0, -0.0, 0.0], ties="best") == 1


def test_scores_a_hair_apart_are_not_a_tie():
    assert one([0, 1], [1, 1 + 1e-9]) == 1
    assert one([0, 1], [1, np.nextafter(1, 2)]) == 1


def test_scattered_queries_and_text_ids():
    found = harness.evaluate([1, 1, 2, 2], [1, 0, 0, 1], ["007", "7", "007", "7"], "mrr")
    assert found["mrr"].to_dict() == {"007": 0.5, "7": 1.0}


@pytest.mark.parametrize(
    ("arguments", "keys", "cause"),
    [
        (([np.nan], [1], [0]), {}, "NaN"),
        (([1], [-1], [0]), {}, "at least 0"),
        (([1, 2], [1], [0]), {}, "one value a row"),
        (([1], [1], [0]), {"metrics": "ndgc@5"}, "Did you mean ndcg"),
        (([1], [500], [0]), {}, "eval.gain=linear"),
        (([1], [1], [0]), {"preset": "trec"}, "docs="),
    ],
)
def test_bad_input_names_its_cause(arguments, keys, cause):
    with pytest.raises(harness.HarnessError, match=cause):
        harness.evaluate(*arguments, **keys)


def by_definition(name, labels, k):
    """A metric of one strict order, written as plainly as possible."""
    grades = np.nan_to_num(labels)
    gains, hits, k = 2**grades - 1, grades > 0, k or len(labels)
    ranks, misses = range(min(k, len(labels))), labels == 0

    def dcg(values):
        return sum(values[r] / np.log2(r + 2) for r in ranks)

    stops = gains / 2 ** grades.max()
    limit = max(min(hits.sum(), misses.sum()), 1)
    pairs = [(a, b) for b in range(len(labels)) for a in range(b) if grades[a] != grades[b]]
    return {
        "dcg": lambda: dcg(gains),
        "ndcg": lambda: dcg(gains) / dcg(sorted(gains, reverse=True)),
        "err": lambda: sum(stops[r] * np.prod(1 - stops[:r]) / (r + 1) for r in ranks),
        "mrr": lambda: next((1 / (r + 1) for r in ranks if hits[r]), 0),
        "map": lambda: sum(hits[: r + 1].mean() for r in ranks if hits[r]) / hits.sum(),
        "precision": lambda: hits[:k].sum() / k,
        "recall": lambda: hits[:k].sum() / hits.sum(),
        "rbp": lambda: sum(0.2 * 0.8**r for r in ranks if hits[r]),
        "rbp_residual": lambda: sum(0.2 * 0.8**r for r in ranks if np.isnan(labels[r])) + 0.8 ** len(ranks),
        "bpref": lambda: sum(1 - min(misses[:r].sum(), limit) / limit for r in ranks if hits[r]) / hits.sum(),
        "judged": lambda: np.mean(~np.isnan(labels[:k])),
        "pair_accuracy": lambda: np.mean([grades[a] > grades[b] if a < k else 0.5 for a, b in pairs] or [np.nan]),
    }.get(name, lambda: one(labels, metric=f"{name}@{k}"))()  # a new metric is checked against its own untied value


@pytest.mark.parametrize("name", METRICS)
@given(
    rows=st.lists(st.tuples(st.integers(0, 2), st.sampled_from([0, 0, 1, 3, np.nan])), min_size=1, max_size=5),
    relevant=st.integers(0, 2),
    k=st.sampled_from([None, 1, 2, 3, 10]),
)
def test_every_metric_is_the_mean_over_tie_orders(name, rows, relevant, k):
    scores, labels = np.array([*rows, (relevant, 2)], dtype=float).T
    orders = [list(order) for order in permutations(range(len(scores))) if (np.diff(scores[list(order)]) <= 0).all()]
    values = [by_definition(name, labels[order], k) for order in orders]
    metric = f"{name}@{k}" if k else name
    assert one(labels, scores, metric) == pytest.approx(np.mean(values), nan_ok=True)
    assert one(labels, scores, metric, ties="input") == pytest.approx(values[0], nan_ok=True)


@given(st.lists(st.lists(st.floats(allow_nan=False) | st.sampled_from([1.0, 1 + 1e-15]), max_size=9), min_size=1))
def test_the_packed_sort_is_a_stable_sort(lists):
    scores, sizes = np.array([score for scores in lists for score in scores]), [len(scores) for scores in lists]
    expected = np.lexsort((-scores, np.repeat(np.arange(len(lists)), sizes)))
    assert descending(scores, offsets_of(sizes)).tolist() == expected.tolist()


@pytest.fixture(scope="module")
def tied():
    """Many ties, and some queries with nothing relevant."""
    random = np.random.default_rng(0)
    queries = np.repeat(np.arange(60), 14)
    grades = random.choice(4, len(queries), p=[0.5, 0.3, 0.1, 0.1]) * (queries % 7 > 0)
    docs = [f"d{number}" for number in random.permutation(len(queries))]
    return pd.DataFrame(
        {"score": random.integers(0, 6, len(queries)) * 1.0, "label": grades, "query": queries, "doc": docs}
    )


def ours(tied, metrics, preset):
    return harness.evaluate(tied["score"], tied["label"], tied["query"], metrics, docs=tied["doc"], preset=preset)


def test_trec_preset_matches_pytrec_eval(tied):
    names = {
        "ndcg@5": "ndcg_cut_5", "ndcg": "ndcg", "map": "map", "map@5": "map_cut_5", "mrr": "recip_rank",
        "precision@20": "P_20", "recall@5": "recall_5", "bpref": "bpref",
    }  # fmt: skip
    qrels, run = (
        {
            str(query): dict(zip(rows["doc"], rows[column].tolist(), strict=True))
            for query, rows in tied.groupby("query")
        }
        for column in ("label", "score")
    )
    theirs = pd.DataFrame(pytrec_eval.RelevanceEvaluator(qrels, set(names.values())).evaluate(run)).T
    np.testing.assert_allclose(
        ours(tied, list(names), "trec"), theirs.loc[list(qrels), list(names.values())], atol=1e-9
    )


def test_trec_preset_grades_rbp_by_each_querys_highest():
    labels, queries = [1, 0, 3, 2, 1, 0, 0], list("aaaabbc")
    found = harness.evaluate(-np.arange(7), labels, queries, "rbp", docs=list("tuvwxyz"), preset="trec")
    assert found["rbp"].tolist() == pytest.approx([0.1 * (1 / 3 + 0.81 + 0.729 * 2 / 3), 0.1, 0])


def test_graded_rbp_matches_trec_evals_expected_output(public):
    folder = public / "trec_eval"
    qrels = pd.read_csv(folder / "qrels.rel_level", sep=r"\s+", names=["query", "_", "doc", "label"])
    run = pd.read_csv(folder / "results.test", sep=r"\s+", usecols=[0, 2, 4], names=["query", "doc", "score"])
    rows = run.merge(qrels[qrels["label"] >= 0], how="outer").fillna({"score": -1e9})
    found = harness.evaluate(
        rows["score"], rows["label"], rows["query"], "rbp", docs=rows["doc"], preset="trec", relevant=2
    )["rbp"]
    lines = map(str.split, (folder / "out.test.aql").read_text().splitlines())
    expected = [float(line[2]) for line in lines if line[0] == "rbp"]
    assert [*found, found.mean()] == pytest.approx(expected, abs=5.1e-5)


def test_sklearn_preset(tied):
    labels, scores = (tied[column].to_numpy().reshape(60, -1) for column in ("label", "score"))
    expected = [ndcg_score(labels, scores, k=5), dcg_score(labels, scores, k=5)]
    np.testing.assert_allclose(ours(tied, ["ndcg@5", "dcg@5"], "sklearn").mean(), expected)


def test_lightgbm_preset(tied):
    data = lightgbm.Dataset(tied[["score"]], tied["label"], group=[14] * 60, init_score=tied["score"])
    booster = lightgbm.Booster({"objective": "none", "metric": "ndcg,map", "eval_at": 5, "verbosity": -1}, data)
    expected = [result[2] for result in booster.eval_train()]
    np.testing.assert_allclose(ours(tied, ["ndcg@5", "map@5"], "lightgbm").mean(), expected)


@pytest.mark.parametrize("metric", ["ndcg@5", "map@5"])
def test_xgboost_preset(tied, metric):
    labels = tied["label"] > 0 if metric == "map@5" else tied["label"]
    data = xgboost.DMatrix(tied[["score"]], labels, group=[14] * 60, base_margin=tied["score"])
    reported = xgboost.train({"objective": "rank:pairwise", "eval_metric": metric, "eta": 0}, data, 1).eval(data)
    assert ours(tied, [metric], "xgboost").mean().iloc[0] == pytest.approx(float(reported.rpartition(":")[2]))


def test_calibration_error():
    chances = np.array([0.25] * 4 + [0.95] * 4)
    assert calibration_error(chances, np.array([1, 0, 0, 0, 1, 1, 0, 0])) == pytest.approx(0.5 * 0.45)


@pytest.mark.parametrize("depth", [1, 2, 3, 4])
def test_success_is_its_mean_over_the_orders_of_a_tie(depth):
    tied = [0, 1, 0, 2, 0]
    expected = np.mean([any([0, *order][:depth]) for order in permutations(tied)])
    assert one([0, *tied], [1, 0, 0, 0, 0, 0], f"Success@{depth}") == pytest.approx(expected)
