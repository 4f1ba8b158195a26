import numpy as np
import pandas as pd
import pytest
from support import table

import harness
from harness.config import SplitConfig
from harness.data.split_leaks import find_split_leaks
from harness.data.splits import related_queries, split_queries


def sides(frame, folds=None, seed=0, **keys):
    """For each fold, the sets of query ids that train, validate and test."""
    data = harness.load(frame, **keys)
    return [
        [set(data.query_ids[part]) for part in fold] for fold in split_queries(data, SplitConfig(folds, seed)).folds
    ]


def leaks(frame, **keys):
    data = harness.load(frame, **keys)
    return {leak.kind: leak.fatal for leak in find_split_leaks(data, split_queries(data, SplitConfig()))}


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
    assert leaks(frame.assign(fold=frame.index // 12 % 5), columns={"group": "keywords"})["shared_group"]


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


def units(frame, **keys):
    data = harness.load(frame, **keys)
    return pd.Series(related_queries(data), data.query_ids)


def together(frame, first, second, **keys):
    return all((first in part) == (second in part) for fold in sides(frame, **keys) for part in fold)


@pytest.mark.parametrize("column", ["query", "query_text"])
@pytest.mark.parametrize(
    "retype",
    [str.upper, "  {} ".format, "{}?".format, lambda text: text.replace("cafe", "café"),
     lambda text: text.replace("wi fi", "wi-fi"), lambda text: " ".join(text.split()[::-1])],
)  # fmt: skip
def test_the_same_words_stay_on_one_side_however_they_are_typed(column, retype):
    frame, words = table(), [f"cafe with wi fi {letter}" for letter in "abcdefghijklmnopqrst"]
    retyped = [retype(text) + "!" * (column == "query") for text in words]
    frame[column] = np.repeat(words + retyped, 12)
    ids = frame["query"].str.strip().unique()
    assert units(frame).nunique() == 20
    assert all(together(frame, first, second) for first, second in zip(ids[:3], ids[20:], strict=False))
    assert leaks(frame) == {}
    assert leaks(frame.assign(fold=frame.index // 12 % 3)) == {"shared_text": True}


def test_ids_that_only_look_alike_are_not_related():
    ids = [f"u{user}_{search}" for user in (1, 11, 12, 2, 21) for search in (1, 11, 12, 2, 21, 23, 3, 31)]
    assert units(table().assign(query=np.repeat(ids, 12))).nunique() == 40


def again(frame, **changes):
    return pd.concat([frame, frame.assign(query=frame["query"] + "b", **changes)], ignore_index=True)


@pytest.mark.parametrize(
    "repeated",
    [
        again(table()),
        again(table(), c=9.0),
        again(table(), a=9.0, doc=lambda rows: rows["doc"] + "b"),
        again(table(), a=lambda rows: rows["a"] + 0.01, c=lambda rows: rows["c"] + 0.01),
    ],
    ids=["copied", "one feature changed", "and other document ids", "the same documents"],
)
def test_a_repeated_search_stays_with_its_first_and_voids_a_given_split(repeated):
    assert units(repeated).nunique() == 40 and together(repeated, "q3", "q3b")
    assert leaks(repeated) == {}
    data = harness.load(repeated.assign(fold=np.where(repeated["query"].str.endswith("b"), "test", "train")))
    (leak,) = find_split_leaks(data, split_queries(data, SplitConfig()))
    assert leak.fatal and all(abs(len(a) - len(b)) == 1 and a.strip("b") == b.strip("b") for a, b in leak.examples)
    assert repr(leak.examples[0][0]) in leak.message
    assert find_split_leaks(data, split_queries(data, SplitConfig(folds=5))) == []


def test_a_few_rare_rows_relate_two_queries_but_cannot_chain_all_of_them():
    frame = table(100).drop(columns="doc")
    shared = frame[frame.index % 12 < 4].assign(query=lambda rows: "q" + (rows.index // 12 + 1).astype(str))
    pair = units(pd.concat([frame, shared.head(4)]))
    assert pair["q0"] == pair["q1"] and pair.nunique() == 99
    assert units(pd.concat([frame, shared.iloc[:-4]])).value_counts().max() == 5


def test_a_search_repeated_very_often_is_one_unit():
    frame = table().drop(columns="doc")
    copies = [frame.head(12).assign(query=f"copy{number}") for number in range(30)]
    assert units(pd.concat([frame, *copies])).nunique() == 40


def test_a_search_logged_often_with_drifting_features_is_one_unit_but_a_shared_catalogue_is_not():
    first, drift = table(8), np.random.default_rng(0).normal(size=(12, 96, 3))

    def logged(size):
        days = (first.assign(query=first["query"] + f"-{day}") for day in range(12))
        return pd.concat(rows.assign(**(rows[["a", "b", "c"]] + size * d)) for rows, d in zip(days, drift, strict=True))

    assert (units(logged(0.01)).nunique(), units(logged(1)).nunique()) == (8, 96)


def test_rows_that_repeat_by_chance_relate_nothing():
    frame = table(200).assign(doc=lambda rows: rows.index % 12, fold=lambda rows: rows.index // 12 % 5)
    for digits in (0, 1, 2):
        assert units(frame.round(digits)).nunique() == 200 and leaks(frame.round(digits)) == {}


def test_ids_that_start_again_in_each_part_are_no_fatal_leak_but_words_are():
    frame = table().assign(fold=lambda rows: rows.index % 3)
    assert leaks(frame) == {"shared_id": False}
    assert leaks(frame.assign(query="red shoes " + frame["query"]))["shared_text"]


def test_near_copies_among_real_searches_stay_together(public):
    data = harness.load(public / "msrd")
    unit = pd.Series(related_queries(data), data.by_query("text"))
    assert unit["the last airbender"] == unit["the last airbender 2"]
    assert unit.value_counts().max() < 0.03 * len(unit)
