"""Which column gets which role."""

import pandas as pd
import pytest

import harness
from harness.config import DataConfig, parse
from harness.io.layout import Layout
from harness.io.purposes import Purpose


def batch_and_purpose(names, **keys):
    purpose = Purpose.candidates(parse(DataConfig, keys))
    return purpose.table(
        pd.DataFrame({name: [1, 2] if name != "grade" else [2, 1] for name in names.split()})
    ).whole(), purpose


@pytest.mark.parametrize(
    ("names", "stated", "expected"),
    [
        ("query qid item docno rating grade", {}, {"query": "qid", "doc": "docno", "label": "grade", "text": "query"}),
        ("qid topic label stars", {"query": "Topic", "label": "stars"}, {"query": "topic", "label": "stars"}),
        ("qid grade rating", {"weight": "grade"}, {"query": "qid", "weight": "grade", "label": "rating"}),
        ("qid label", {"group": "qid"}, {"query": "qid", "group": "qid", "label": "label"}),
        ("qid label title", {}, {"query": "qid", "label": "label"}),  # a number is a score on the title
    ],
)
def test_a_stated_role_comes_first_and_then_the_likeliest_name(names, stated, expected):
    layout = Layout.of(*batch_and_purpose(names, columns=stated))
    assert layout.roles == {role: (name,) for role, name in expected.items()}


@pytest.mark.parametrize(
    ("names", "role"), [("qid query_id label", "query"), ("qid doc doc_id label", "doc"), ("qid label grade", "label")]
)
def test_two_equally_likely_names_are_a_question(names, role):
    with pytest.raises(harness.DataError, match=rf"could each be the {role}\.\s+data.columns.{role}="):
        Layout.of(*batch_and_purpose(names))


@pytest.mark.parametrize(
    ("names", "query", "session"), [("search_id", "search_id", None), ("search_id query", "query", "search_id")]
)
def test_a_search_is_a_query_of_its_own_only_if_the_log_names_no_other(names, query, session):
    layout = Layout.of(*batch_and_purpose(f"{names} doc position clicked"))
    assert (layout.one("query"), layout.one("session")) == (query, session)
