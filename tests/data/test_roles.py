"""What may be a feature: by its name, and by what it knows of the label."""

import numpy as np
import pandas as pd
import pytest
from support import table

import harness
from harness.config import SplitConfig
from harness.data.split_leaks import find_split_leaks
from harness.data.splits import split_queries

NOT_FEATURES = {
    "a label": "rating llm_label target y truth y_true label_v2 relevance_score rater_1 llm_score",
    "an outcome": "clicked is_clicked clicks booking_bool gross_bookings_usd dwell_time_ms addToCart purchased",
    "a display position": "position Rank displayPosition serp_pos",
    "a weight": "weight sample_weight propensity",
    "a row number": "row_number rownum idx",
    "an id": "userid SessionID seller_id",
}
FEATURES = "click_rate_30d bm25_rank pagerank ctr clicks_7d avg_rating paid bid term_weight label_bm25 booking_window"
FEATURES += " exact_match_sku same_category_id days_since_release_date"


def test_a_column_named_as_no_feature_is_left_out_until_it_is_asked_for():
    kinds = {name: kind for kind, names in NOT_FEATURES.items() for name in names.split()}
    frame = table().assign(**dict.fromkeys([*kinds, *FEATURES.split()], 1.5))
    data = harness.load(frame)
    assert data.feature_names == ("a", "b", "c", *FEATURES.split())
    assert data.schema.left_out == kinds
    asked = harness.load(frame, features=["*", "position"])
    assert "position" in asked.feature_names and "position" not in asked.schema.left_out


def test_label_is_no_feature_when_another_column_is_the_label():
    data = harness.load(table().assign(stars=lambda rows: rows["label"]), columns={"label": "stars"})
    assert data.feature_names == ("a", "b", "c")


def noise(frame):
    return np.random.default_rng(1).normal(size=len(frame))


LEAKS = {
    "a copy": lambda rows: np.exp(rows["label"]),
    "a noisy copy": lambda rows: rows["label"] + 0.2 * noise(rows),
    "a copy on each query's own scale": lambda rows: 100 * (rows.index // 12) - rows["label"],
    "a rank by label": lambda rows: rows.groupby("query")["label"].rank(method="first", ascending=False),
    "grades under other codes": lambda rows: rows["label"].map({0: 5, 1: 9, 2: 1, 3: 4}),
    "a second opinion": lambda rows: rows["label"] + np.sign(noise(rows)) * (abs(noise(rows)) > 0.5),
    "filled only for some relevant rows": lambda rows: rows["c"].where((rows["label"] > 0) & (noise(rows) > 0.5)),
    "empty only for high grades": lambda rows: rows["c"].mask(rows["label"] > 1),
    "empty only for most irrelevant rows": lambda rows: rows["c"].mask((rows["label"] == 0) & (noise(rows) > -0.5)),
    "zero unless something happened": lambda rows: np.exp(rows["c"]) * ((rows["label"] > 0) & (noise(rows) > 0)),
    "an outcome with a few exceptions": lambda rows: np.exp(rows["c"]) * (noise(rows) < np.where(rows["label"], 1, -2)),
    "many codes for each grade": lambda rows: (rows["label"] * 7919 + rows.index % 13 * 104729) % 1000,
    "a sentinel": lambda rows: rows["c"].mask(rows["label"] == 2, 0.123),
}
HONEST = {
    "a strong score": lambda rows: rows["label"] + 0.6 * noise(rows),
    "a strong score, rounded": lambda rows: (rows["a"] + 0.7 * rows["b"]).round(),
    "a flag that is mostly right": lambda rows: rows["label"] + noise(rows) > 2,
    "empty at random": lambda rows: rows["a"].where(noise(rows) > 0),
    "empty where it is low": lambda rows: rows["a"].where(rows["a"] > 0),
    "zero where nothing matches": lambda rows: (rows["a"] + 0.7 * rows["b"] + 1).clip(lower=0),
    "the query's own mean grade": lambda rows: rows.groupby("query")["label"].transform("mean"),
    "empty for a few irrelevant rows": lambda rows: rows["a"].mask((rows["label"] == 0) & (noise(rows) > 1)),
    "constant": lambda rows: 1.0,
}


def leaky(frame, **keys):
    return [leak.feature for leak in harness.load(frame, **keys).schema.leaks]


@pytest.mark.parametrize("kind", LEAKS)
def test_a_leak_is_found_under_any_name(kind):
    assert leaky(table(100).assign(x=LEAKS[kind])) == ["x"]


@pytest.mark.parametrize("kind", HONEST)
@pytest.mark.parametrize("queries", [10, 100, 2000])
def test_an_honest_feature_is_no_leak(kind, queries):
    assert leaky(table(queries).assign(x=HONEST[kind])) == []


def test_repeated_searches_make_no_feature_a_leak():
    assert leaky(pd.concat(table().assign(query=lambda rows, day=day: rows["query"] + day) for day in "abcde")) == []


def test_a_blatant_leak_is_found_in_a_small_file():
    frame = table(25, 5)
    assert leaky(frame.assign(x=frame["label"] >= 2, z=frame["label"].map({0: 2, 1: 3, 2: 0, 3: 1}))) == ["x", "z"]


def test_leaks_are_found_beside_unjudged_rows_and_among_marks():
    frame = table(100).assign(x=LEAKS["filled only for some relevant rows"])
    assert leaky(frame.assign(label=frame["label"].where(frame["c"] < 1))) == ["x"]
    assert leaky(frame.assign(label=np.where(frame["label"] > 0, 1, np.nan))) == ["x"]


def expedia(public):
    parts = {"train": "train", "eval": "valid", "test": "test"}
    return pd.concat(pd.read_csv(public / f"expedia/{name}.csv.gz").assign(fold=parts[name]) for name in parts)


CLICKS = {"columns": {"label": "click_bool", "doc": "prop_id"}, "incumbent": "-position"}


def test_real_bookings_are_left_out_by_name_and_found_without_it(public):
    frame = expedia(public)
    assert not {"booking_bool", "gross_bookings_usd", "position"} & set(harness.load(frame, **CLICKS).feature_names)
    assert leaky(frame.rename(columns={"gross_bookings_usd": "x", "booking_bool": "z"}), **CLICKS) == ["x", "z"]


@pytest.mark.parametrize("name", ["mq2008", "clueweb09", "yahoo-sample", "msrd", "tmdb/title_features.csv", "expedia"])
def test_no_false_alarm_on_public_data(public, name):
    data = harness.load(expedia(public), **CLICKS) if name == "expedia" else harness.load(public / name)
    assert data.schema.leaks == () and find_split_leaks(data, split_queries(data, SplitConfig())) == []


def ranks(frame, step=1, first=1):
    return first + step * (frame.groupby("query")["a"].rank(ascending=False) - 1)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("prod", ranks),
        ("prod", lambda rows: ranks(rows, step=3, first=11)),
        ("prod", lambda rows: ranks(rows) // 2 + 4),
        ("prod", lambda rows: ranks(rows).where(ranks(rows) <= 3, 999)),
        ("position_avg", lambda rows: ranks(rows) + 0.3),
        ("position", lambda rows: ranks(rows) / 12),
        ("prod_rank", lambda rows: rows.groupby("query")["c"].rank() * 2),
    ],
)
def test_ranks_are_not_taken_for_the_incumbents_scores(name, values):
    frame = table().assign(**{name: values})
    with pytest.raises(harness.DataError, match=f"data.incumbent=-{name}"):
        harness.load(frame, incumbent=name)
    lower, higher = (harness.load(frame, incumbent=sign + name).incumbent.given for sign in "-+")
    assert (lower == -higher).all() and higher.min() > 0


def test_whole_scores_that_rise_with_the_labels_are_scores():
    frame = table().assign(rank=lambda rows: 13 - ranks(rows))
    assert harness.load(frame, incumbent="rank").incumbent.given.min() == 1
