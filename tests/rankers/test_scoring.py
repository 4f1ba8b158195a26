"""New rows, as `predict` and the MLflow model score them."""

from dataclasses import replace

import numpy as np
import pytest
from support import table, train

import harness
from harness.errors import DataError
from harness.rankers.scorer import Scorer

ROWS = table(60).assign(
    brand=lambda rows: np.where(rows["c"] > 0, "x", "y"),
    rare=lambda rows: rows["c"].where(rows.index % 12 < 2),  # in few rows of every query
    profile=lambda rows: rows["b"].where(rows.index // 12 % 20 > 0),  # in all rows of most queries
)


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    data, folder = harness.load(ROWS, categorical=["brand"]), tmp_path_factory.mktemp("run") / "run"
    train(data, ranker={"rounds": 5}, split={"folds": 1}).save(folder, data.ids)
    return Scorer.open(folder / "models" / "fold1")


@pytest.mark.parametrize(("name", "rows"), [("a", 12), ("brand", 12), ("rare", 720), ("profile", 720)])
@pytest.mark.parametrize("empty", [np.nan, None])
def test_a_wholly_empty_feature_is_named(scorer, name, rows, empty):
    with pytest.raises(DataError, match=f"'{name}' is empty in all {rows}"):
        scorer.score_frame(ROWS.head(rows).assign(**{name: empty}))


@pytest.mark.parametrize(("name", "rows"), [("a", 1), ("a", 3), ("brand", 1), ("rare", 36), ("profile", 12)])
def test_a_gap_that_training_makes_plausible_is_a_missing_value(scorer, name, rows):
    among_others = scorer.score_frame(ROWS.assign(**{name: ROWS[name].where(ROWS.index >= rows)}))
    assert (scorer.score_frame(ROWS.head(rows).assign(**{name: None})) == among_others[:rows]).all()


def test_two_columns_for_one_feature(scorer):
    expected = scorer.score_frame(ROWS)
    assert (scorer.score_frame(ROWS.rename(columns={"a": "A"})) == expected).all()
    assert (scorer.score_frame(ROWS.assign(A=0.0)) == expected).all()
    for frame in (ROWS.rename(columns={"a": "A", "doc": "a_"}), ROWS.rename(columns={"doc": "a"})):
        with pytest.raises(DataError, match="could each be the feature 'a'"):
            scorer.score_frame(frame)


def test_one_column_does_not_serve_two_features(scorer):
    twins = Scorer(replace(scorer.signature, features=["a_b", "ab"]), scorer.model)
    with pytest.raises(DataError, match="needs the features a_b"):
        twins.score_frame(ROWS.assign(ab=1.0))
    with pytest.raises(DataError, match="'AB' could be"):
        twins.score_frame(ROWS.assign(AB=1.0))
