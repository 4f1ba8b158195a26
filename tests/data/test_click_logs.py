"""A click log in every form gives the same data, or one message that names the cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import as_letor, click_log, table

import harness
from harness.data.evidence import CLICKS, JUDGMENTS

pytestmark = pytest.mark.usefixtures("here")
LOG = click_log(12, 6, shown=4)
SHOWN, FEATURES = LOG.dropna(subset="position"), table(12).drop(columns="label")
COUNTS = LOG.groupby(["query", "doc", "a", "b", "c", "position"], dropna=False, as_index=False).agg(
    clicks=("clicked", "sum"), impressions=("clicked", "count")
)


def saved(frame, name="log.csv", **options):
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_csv(name, index=False, **options)
    return name


def joined(key, features="features.csv"):
    Path("features.txt").write_text(as_letor(FEATURES.assign(label=np.nan)))
    saved(FEATURES, "features.csv")
    return harness.load(features, **{key: saved(SHOWN.drop(columns=["a", "b", "c"]))})


FORMS = {
    "a file": lambda: harness.load(saved(LOG)),
    "Parquet": lambda: harness.load(saved(LOG, "log.parquet")),
    "no sessions": lambda: harness.load(LOG.drop(columns="session").sample(frac=1, random_state=0)),
    "counts": lambda: harness.load(saved(COUNTS, sep=";", decimal=",")),
    "from zero": lambda: harness.load(LOG.assign(position=LOG["position"] - 1)),
    "minus one": lambda: harness.load(LOG.fillna({"position": -1, "clicked": 0})),
    "words": lambda: harness.load(saved(LOG.assign(clicked=LOG["clicked"].map({1: "Yes", 0: "no"})))),
    "other names": lambda: harness.load(
        LOG.rename(columns={"session": "search_id", "position": "Rank", "clicked": "is_click"})
    ),
    "named by keys": lambda: harness.load(
        LOG.rename(columns={"position": "slot_no", "clicked": "tap"}), columns={"click": "tap", "position": "slot_no"}
    ),
    "clicks as the label": lambda: harness.load(LOG, columns={"label": "clicked"}, incumbent="-position"),
    "drifting features": lambda: harness.load(LOG.assign(c=LOG["c"] + LOG.duplicated(["query", "doc"]))),
    "joined": lambda: joined("clicks"),
    "joined as judgments": lambda: joined("judgments"),
    "joined to LETOR": lambda: joined("clicks", "features.txt"),
    "written back": lambda: harness.load(harness.load(LOG).to_frame()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_counts_that_pandas_finds(form, monkeypatch):
    monkeypatch.setattr("harness.io.tables._PIECE_VALUES", 400)
    data = FORMS[form]()
    expected = (
        data.rows[["query", "doc"]]
        .merge(FEATURES, how="left")
        .join(
            SHOWN.groupby("doc").agg(clicks=("clicked", "sum"), shown=("clicked", "size"), at=("position", "mean")),
            on="doc",
        )
    )
    assert len(data) == len(FEATURES) and data.evidence.kind is CLICKS
    np.testing.assert_array_equal(data.features, expected[["a", "b", "c"]].to_numpy(np.float32))
    np.testing.assert_array_equal(
        [data.evidence.clicks.total, data.evidence.clicks.impressions], expected[["clicks", "shown"]].fillna(0).T
    )
    np.testing.assert_allclose(2**data.labels - 1, expected["clicks"] / expected["shown"])
    np.testing.assert_allclose(data.incumbent.given, -expected["at"])


def test_a_long_file_is_read_in_pieces_and_a_bad_line_in_a_late_one_is_named(monkeypatch):
    monkeypatch.setattr("harness.io.delimited._PIECE_BYTES", 2000)
    assert harness.load(saved(LOG)).fingerprint == harness.load(LOG).fingerprint
    with pytest.raises(harness.DataError, match="line 202: column 'clicked' must be from 0"):
        harness.load(saved(LOG.assign(clicked=LOG["clicked"].mask(LOG.index == 200, 3))))


def test_judgments_beside_a_log_are_the_labels_and_the_log_is_kept():
    judged = table(12)[["query", "doc", "label"]]
    together = harness.load(LOG.merge(judged), columns={"label": "label"})
    for data in (together, harness.load(LOG, judgments=saved(judged, "judged.csv"))):
        assert dict(zip(data.docs, data.labels, strict=True)) == dict(zip(judged["doc"], judged["label"], strict=True))
        assert data.evidence.clicks.total.sum() == LOG["clicked"].sum() and data.evidence.kind is JUDGMENTS


def test_judged_rows_that_note_a_position_and_a_click_are_no_log():
    data = harness.load(table().assign(position=1.5, clicked=7))
    assert data.evidence.clicks is None and set(data.schema.left_out) == {"position", "clicked"}


@pytest.mark.parametrize(
    ("frame", "keys", "message"),
    [
        (LOG.assign(clicked=LOG["clicked"].fillna(1)), {}, "clicked, but has no position"),
        (LOG.assign(clicked=0), {}, "has no click"),
        (COUNTS.drop(columns="impressions"), {}, "data.columns.impressions"),
        (LOG.assign(propensity=LOG["position"]), {"columns": {"propensity": "propensity"}}, "Is it inverted"),
        (LOG.drop(columns="doc"), {}, "data.columns.doc"),
        (LOG.assign(click=0), {}, "could each be the click"),
        (LOG.drop(columns="position"), {"columns": {"click": "clicked"}}, "data.columns.position"),
        (table(), {"columns": {"propensity": "a"}}, "describes a click log"),
    ],
)
def test_a_bad_log_names_its_cause(frame, keys, message):
    with pytest.raises(harness.HarnessError, match=message):
        harness.load(frame, **keys)


def test_a_log_that_is_only_a_header_says_so(tmp_path):
    (tmp_path / "log.csv").write_text("query,doc,position,clicked,bm25\n")
    with pytest.raises(harness.HarnessError, match="no rows"):
        harness.load(tmp_path / "log.csv")


def test_a_feature_with_trailing_minus_signs_is_not_dropped_as_text():
    with pytest.raises(harness.HarnessError, match="not a number"):
        harness.load(SHOWN.assign(a=[f"{abs(value):.2f}{'-' * (value < 1)}" for value in SHOWN["a"]]))


def test_a_rate_from_the_same_log_is_a_leak():
    frame = click_log(60)
    assert [leak.feature for leak in harness.load(frame).schema.leaks] == []
    rates = frame.groupby("doc")["clicked"].transform("mean")
    assert [leak.feature for leak in harness.load(frame.assign(ctr=rates)).schema.leaks] == ["ctr"]


def test_a_query_that_was_only_shuffled_does_not_show_productions_order():
    data = harness.load(LOG.assign(randomized=LOG["query"] == "q3"))
    assert set(pd.Series(data.incumbent.given).groupby(data.queries).count().loc[lambda n: n == 0].index) == {"q3"}
