"""Features that were made from the labels, honest ones that resemble them, and a split by time that leaks nothing."""

import numpy as np
import pandas as pd
import pytest
from support import table

import harness
from harness.config import SplitConfig
from harness.data.splits import related_queries, split_queries

CUTS = [0.4, 1.2, 2.0]


def catalogue(quality, queries=200, docs=700):
    """Documents recur. `earlier` is what each row's label would have been in another period."""
    random = np.random.default_rng(0)
    doc = np.concatenate([random.choice(docs, 12, replace=False) for _ in range(queries)])
    prior, (match, then, noise) = quality * random.normal(size=docs)[doc], random.normal(size=(3, len(doc)))
    label, earlier = (np.digitize((prior + luck) / np.hypot(quality, 1), CUTS) for luck in (match, then))
    columns = {"label": label, "earlier": earlier, "prior": prior, "match": match, "noise": noise}
    return pd.DataFrame({"query": np.arange(len(doc)) // 12, "doc": doc, **columns})


def leaky(rows, **features):
    data = harness.load(rows[["query", "doc", "label"]].assign(**features))
    return {leak.feature for leak in data.schema.leaks}


def encodings(rows, column):
    of_doc = rows.groupby("doc")[column].transform
    total, size = of_doc("sum"), of_doc("size")
    return {
        "mean": total / size,
        "total": total,
        "smoothed": -np.log((total + 5) / (size + 10)),
        "good": (rows[column] >= 2).groupby(rows["doc"]).transform("sum"),
        "of_others": (total - rows[column]) / (size - 1),
        "of_brand": rows.groupby(rows["doc"] % 50)[column].transform("mean"),
    }


@pytest.mark.parametrize("quality", [0, 1])
def test_an_encoding_of_these_labels_is_a_leak_and_one_of_earlier_labels_is_not(quality):
    rows = catalogue(quality)
    assert leaky(rows, **encodings(rows, "label")) == set(encodings(rows, "label"))
    labels = rows.groupby("doc")["label"]
    so_far = ((labels.cumsum() - rows["label"]) / labels.cumcount()).fillna(0)
    honest = {"prior": rows["prior"], "popularity": labels.transform("size"), "so_far": so_far}
    assert leaky(rows, **encodings(rows, "earlier"), **honest) == set()


def test_documents_that_each_answer_one_query_make_no_prior_a_leak():
    query, place = np.divmod(np.arange(3000), 10)
    rows = pd.DataFrame({"query": query, "doc": (query + place**2) % 300, "label": (place == 0) * 1})
    assert leaky(rows, age=np.random.default_rng(0).normal(size=300)[rows["doc"]]) == set()


def test_a_noisy_copy_of_the_grades_is_a_leak_and_a_score_cut_into_as_many_steps_is_not():
    rows, random = catalogue(0), np.random.default_rng(1)
    label, luck = rows["label"], random.random(len(rows))
    copies = {
        "careless": label.where(luck > 0.45, random.integers(0, 4, len(rows))),
        "one_off": 10 + label.where(luck > 0.25, (label + random.choice([-1, 1], len(rows))).clip(0, 3)),
        "partial": label.where(luck > 0.25, rows["earlier"]).where(rows["noise"] > 0),
    }
    assert leaky(rows, **copies, steps=np.digitize(rows["match"] + 0.6 * rows["noise"], CUTS)) == set(copies)


def test_an_exact_match_is_no_leak_but_a_purchase_is():
    rows = catalogue(0, queries=600, docs=50_000)
    rows["label"] = rows["label"].clip(upper=1)
    bought = (rows["label"] > 0) & (rows["noise"] > 0.5)
    features = {"bm25": rows["match"] + 0.6 * np.roll(rows["noise"], 1), "exact": rows["match"] > 1.4}
    assert leaky(rows, **features, x=bought) == {"x"}
    assert leaky(rows, rare=(rows["label"] > 0) & (rows["noise"] > 1.6)) == set()


def test_a_real_exact_match_is_no_leak_in_a_shallow_pool(public):
    assert harness.load(public / "msrd", pool={"depth": 6}, incumbent="bm25_title").schema.leaks == ()


@pytest.mark.parametrize("families", [np.arange(300) // 15, np.maximum(np.arange(300), 200), np.arange(300)])
def test_a_few_stamps_and_large_units_still_split_soundly_by_time(families):
    frame = table(300, 3).assign(month=np.arange(900) // 3 % 3, family=np.repeat(families, 3))
    data = harness.load(frame, columns={"time": "month", "group": "family"})
    ((train, valid, test),) = split_queries(data, SplitConfig()).folds
    times, units = data.by_query("time"), related_queries(data)
    assert times[train | valid].max() < times[test].min()
    assert sum(len(set(units[part])) for part in (train, valid, test)) == len(set(units[train | valid | test]))
    assert train.sum() >= 100 and min(valid.sum(), test.sum()) >= 20


def test_a_past_too_short_to_train_on_is_refused():
    data = harness.load(table(100, 3).assign(month=np.minimum(np.arange(300) // 9, 2)), columns={"time": "month"})
    with pytest.raises(harness.DataError, match="too few to train on"):
        split_queries(data, SplitConfig())
