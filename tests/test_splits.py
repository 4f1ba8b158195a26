import numpy as np
import pandas as pd
import pytest
from support import table

import harness
from harness.config import SplitConfig
from harness.data.leakage import find_leaks
from harness.data.splits import split_queries


def sides(frame, folds=None, seed=0, **keys):
    """For each fold, the sets of query ids that train, validate and test."""
    data = harness.load(frame, **keys)
    return [
        [set(data.query_ids[part]) for part in fold] for fold in split_queries(data, SplitConfig(folds, seed)).folds
    ]


def leaks(frame, **keys):
    data = harness.load(frame, **keys)
    return {leak.kind: leak.fatal for leak in find_leaks(data, split_queries(data, SplitConfig()), data.feature_names)}


@pytest.mark.parametrize("folds", [None, 1, 2, 3])
def test_parts_are_disjoint_and_ignore_row_order(folds):
    frame = table()
    split = sides(frame, folds)
    assert all(sorted([*train, *valid, *test]) == sorted(set(frame["query"])) for train, valid, test in split)
    assert sum(len(test) for _, _, test in split) == (8 if folds == 1 else 40)
    assert split == sides(frame.sample(frac=1, random_state=0), folds) != sides(frame, folds, seed=1)


def test_given_folds_rotate_as_letors_do():
    frame = table(11).assign(fold=lambda rows: rows.index // 12 + 1)
    assert [(valid, test) for _, valid, test in sides(frame)] == [({f"q{(n - 1) % 11}"}, {f"q{n}"}) for n in range(11)]


def test_a_given_test_part_is_kept_and_validation_comes_from_training():
    frame = table().assign(fold=lambda rows: np.where(rows.index < 120, "Test", "Train"))
    ((train, valid, test),) = sides(frame)
    assert test == {f"q{n}" for n in range(10)} and (len(train), len(valid)) == (24, 6)


def test_groups_stay_on_one_side():
    frame = (
        table().assign(keywords=lambda rows: "words " + (rows.index // 48).astype(str)).rename(columns={"query": "qid"})
    )
    for fold in sides(frame, columns={"group": "keywords"}):
        assert all(len({int(query[1:]) // 4 for query in part}) * 4 == len(part) for part in fold)
    assert leaks(frame) == {"shared_text": True}
    assert leaks(frame, columns={"group": "keywords"}) == {}


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y %H:%M", "%Y%m%d", "%d %b %Y"])
def test_time_puts_the_future_in_the_test_part(spelling):
    frame = table().assign(day=pd.date_range("2024-01-01", periods=40).repeat(12).strftime(spelling))
    expected = [{f"q{n}" for n in range(*span)} for span in ((24,), (24, 32), (32, 40))]
    assert sides(frame, columns={"time": "day"}) == [expected]


def test_ambiguous_dates_are_refused():
    with pytest.raises(harness.DataError, match="day or the month first"):
        harness.load(table(2, 1).assign(day=["01/02/2024", "03/01/2024"]), columns={"time": "day"})


def test_too_few_queries():
    with pytest.raises(harness.DataError, match="too few"):
        sides(table(3))


def test_leaks():
    frame = table()
    assert leaks(frame) == leaks(frame.round(0)) == leaks(frame.round(1)) == {}
    assert leaks(frame.assign(clicks=np.exp(frame["label"]))) == {"label_copies": True}
    assert leaks(pd.concat([frame, frame.assign(query=frame["query"] + "-again")])) == {"repeated_rows": True}
    assert leaks(frame.assign(fold=np.arange(len(frame)) % 3)) == {"shared_id": False}
