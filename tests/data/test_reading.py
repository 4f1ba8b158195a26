"""Files as users have them: the same data from every form, or one message that names the cause."""

import gzip
import json
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file
from support import as_letor, table

import harness
from harness.config import DataConfig
from harness.data.sheets import read_judgments
from harness.io.layout import Purpose
from harness.study.loader import load_cached

reuses_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
pytestmark = pytest.mark.usefixtures("here")
FRAME = table(6, 5).assign(label=lambda rows: rows["label"].mask(rows.index % 7 == 0))
CSV = FRAME.to_csv(index=False)


def load(content, name="data.csv", **keys):
    with open(name, "wb") as file:  # noqa: PTH123
        file.write(content if isinstance(content, bytes) else content.encode())
    return harness.load(name, **keys)


def assert_same(found, expected=None):
    expected = expected or harness.load(FRAME)
    for column in ("queries", "docs", "labels", "features"):
        np.testing.assert_array_equal(getattr(found, column), getattr(expected, column))


FORMS = {
    "tabs.tsv": FRAME.to_csv(index=False, sep="\t"),
    "semicolons.csv": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted-commas.csv": FRAME.to_csv(index=False, decimal=","),
    "excel.csv": "\ufeffsep=,\r\n" + CSV.replace("\n", "\r\n"),
    "title.csv": "Judgments, May\n,,,,,\n\n" + CSV,
    "blank-rows.csv": CSV.replace("\nq2", "\n\n,,,,,\n  \nq2", 1) + "\n\n",
    "header.csv": CSV.replace("query,doc,label", " Query ID ,Doc_Id,GRADE"),
    "spaces.csv": CSV.replace(",", ", "),
    "index.csv": FRAME.to_csv(),
    "minus-one.csv": FRAME.fillna(-1).to_csv(index=False),
    "scattered.csv": FRAME.sample(frac=1, random_state=0).to_csv(index=False),
    "descending.csv": FRAME[::-1].to_csv(index=False),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
    "table.parquet": FRAME.to_parquet(),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True),
    "nested.jsonl": "\n".join(
        json.dumps({"qid": r.query, "docid": r.doc, "label": r.label, "features": [r.a, r.b, r.c]})
        for r in FRAME.itertuples()
    ),
    "letor.txt": as_letor(FRAME),
    "crlf.txt": "\ufeff# a comment\r\n\r\n" + as_letor(FRAME).replace("\n", "\r\n").replace(" 2:", "\t 2:"),
    "from-zero.txt": as_letor(FRAME).replace(" 1:", " 0:").replace(" 2:", " 1:").replace(" 3:", " 2:"),
    "ranklib.txt": as_letor(FRAME).replace("#docid = ", "# ").replace("\n", "\tsome words\n"),
    "zipped.txt.gz": gzip.compress(as_letor(FRAME).encode()),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_data(name):
    assert_same(load(FORMS[name], name))


def test_letor_lines_may_span_chunks(monkeypatch):
    monkeypatch.setattr("harness.io.text._CHUNK_BYTES", 100)
    assert_same(load(as_letor(FRAME), "data.txt"))
    with pytest.raises(harness.DataError, match="line 31: 'oops'"):
        load(as_letor(FRAME) + "oops\n", "data.txt")


def test_letor_parts_are_read_alike(here):
    (here / "set").mkdir()
    (here / "set/train.txt").write_text("2 qid:1 1:1e-2 2:NULL 3:-.5 #docid = X inc = 1\n")
    (here / "set/test.txt").write_text("-1 qid:2 1:+4 #docid = Y#1\n")
    found = harness.load(here / "set").to_frame().set_index("doc")
    np.testing.assert_allclose(
        found.loc[["X", "Y#1"], ["label", "f1", "f2", "f3"]], [[2, 0.01, np.nan, -0.5], [np.nan, 4, 0, 0]]
    )
    assert found["fold"].to_dict() == {"X": "train", "Y#1": "test"}


def test_fold_folders_are_the_rotation_of_their_parts(here):
    parts = [as_letor(FRAME[FRAME.index // 10 == part]) for part in range(3)]
    for fold in range(3):
        (folder := here / f"set/Fold{fold + 1}").mkdir(parents=True)
        for name, shift in (("train", 0), ("vali", 1), ("test", 2)):
            (folder / f"{name}.txt").write_text(parts[(fold + shift) % 3])
    assert_same(harness.load(here / "set"))
    assert harness.load(here / "set").rows["fold"].nunique() == 3


@pytest.mark.parametrize("name", ["ids.csv", "ids.txt"])
def test_ids_are_opaque_text(name):
    frame = FRAME.head(5).assign(query=["007", "7", "7.0", "NA", "東京"], doc=["01", "1", "1e3", "null", "é"])
    data = load(frame.to_csv(index=False) if name.endswith("csv") else as_letor(frame), name)
    assert set(zip(data.queries, data.docs, strict=True)) == set(zip(frame["query"], frame["doc"], strict=True))


def test_only_plain_numbers_become_features_unasked():
    frame = FRAME.assign(
        summary="words", user_id=7, day="2024-01-02", created_at=1700000000, incumbent=1.5, rater_1=2, size="12"
    )
    data = load(frame.to_csv(index=False))
    assert data.feature_names == ("a", "b", "c", "size")
    assert [data.schema.roles[name] for name in ("summary", "user_id", "day")] == [
        f"not used ({k})" for k in ("text", "id", "date")
    ]
    assert harness.load(frame, features=["*", "incumbent", "summary", "-b"]).feature_names == (
        "a",
        "c",
        "summary",
        "incumbent",
        "size",
    )


TWICE = "query,doc,label,x\nq,a,0,1\nq,b,1,2\nq,a,3,1\nq,a,3,1\nq,a,2,1\n"


@pytest.mark.parametrize(
    ("rule", "grade"), [("mean", 2), ("median", 2.5), ("max", 3), ("min", 0), ("majority", 3), ("latest", 2)]
)
def test_a_declared_rule_merges_unequal_judgments(rule, grade):
    data = load(TWICE, duplicates=rule)
    assert dict(zip(data.docs, data.labels, strict=True)) == {"a": grade, "b": 1}


def test_equal_judgments_collapse_with_a_count():
    data = load(CSV + CSV.splitlines()[2] + "\n")
    assert_same(data)
    assert "1 pair judged more than once" in data.schema.notes[0]


def test_raters_agreement_matches_krippendorffs_example():
    n = np.nan  # the four-observer example in "Computing Krippendorff's Alpha-Reliability", whose interval α is 0.849
    ratings = {
        "r1": [1, 2, 3, 3, 2, 1, 4, 1, 2, n, n, n], "r2": [1, 2, 3, 3, 2, 2, 4, 1, 2, 5, n, 3],
        "r3": [n, 3, 3, 3, 2, 3, 4, 2, 2, 5, 1, n], "r4": [1, 2, 3, 3, 2, 4, 4, 1, 2, 5, 1, n],
    }  # fmt: skip
    data = harness.load(
        pd.DataFrame(ratings).assign(query="q", x=1.0), columns={"label": list(ratings)}, duplicates="mean"
    )
    assert "α is 0.849" in data.schema.notes[0]
    assert data.feature_names == ("x",)


def test_named_grades_fractions_and_negative_labels():
    def labels(*cells, **keys):
        data = load("query,label,x\n" + "".join(f"q,{cell},{row}\n" for row, cell in enumerate(cells)), **keys)
        return data.labels[np.argsort(data.features[:, 0])]

    np.testing.assert_equal(
        labels("Good", "bad", "", "?", grades={"good": 2, "BAD": 0, "?": None}), [2, 0, np.nan, np.nan]
    )
    np.testing.assert_equal(labels(0.25, 170), [0.25, 170])
    np.testing.assert_equal(labels(1, -1, -2), [1, np.nan, 0])
    np.testing.assert_equal(labels(1, -1, -2, negative="junk"), [1, 0, 0])
    np.testing.assert_equal(labels(1, -1, -2, negative="unjudged"), [1, np.nan, np.nan])


def test_judgments_in_a_file_of_their_own(here):
    (here / "qrels").write_text("q0 0 d1 2\nq0 0 elsewhere 3\nq99 0 d1 1\nq1 0 d5 0\n")
    data = load(FRAME.drop(columns="label").to_csv(index=False), judgments="qrels")
    assert data.to_frame().dropna().set_index("doc")["label"].to_dict() == {"d1": 2, "d5": 0}
    assert data.evidence.outside["doc"].tolist() == ["elsewhere"]
    assert "50.0% of 4 judgments match" in data.schema.notes[0]
    (here / "qrels").write_text("0 0 D1 2\n")
    with pytest.raises(harness.DataError, match=r"\('0', 'D1'\).*\('q0', 'd0'\)"):
        harness.load("data.csv", judgments="qrels")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", TWICE, "(?s)a.csv, lines 2 and 4 and 5.*data.duplicates"),
        ("a.csv", "query,doc,label,x\nq,a,1,1\nq,a,1,2\n", "lines 2 and 3.*different features"),
        ("a.csv", "query,label,x\nq,1,1\n\nq,0,2\nq,0,#DIV/0!\n", "line 5: column 'x'"),
        ("a.csv", "query,label,x\nq,1,1\nq,good,2\n", "line 3.*data.grades"),
        ("a.csv", 'query,label,x\nq,1,"1,234"\nq,0,12\n', "line 2.*thousands"),
        ("a.csv", "query,label,x\nq,1,1\nq,0,1,5\n", "line 3: 4 cells"),
        ("a.csv", "query,label,x\n,1,1\n", "line 2: column 'query' is empty"),
        ("a.csv", "query,label,grade\nq,1,0\nq,0,1\n", "data.columns.label"),
        ("a.csv", "query,clicks\nq,1\n", "data.columns.label"),
        ("a.csv", "search,label\nq,1\n", "data.columns.query"),
        ("a.csv", "query,label,x,x\nq,1,1,2\n", "two columns named 'x'"),
        ("a.csv", CSV.encode("utf-16"), "UTF-8"),
        ("a.csv", "query,label\n", "no rows"),
        ("a.txt", "", "no rows"),
        ("a.txt", "1 qid:1 1:0,5\n", "line 1: '1:0,5'"),
        ("a.txt", "1 qid:1 1:1 1:2\n", "repeats a feature"),
        ("a.txt", "1 1:1\n", "a.txt.query"),
        ("a.txt", "1 0 d1 1\n", "data.judgments"),
        ("a.jsonl", '{"query": 1}\n{"query": \n', "line 2"),
        ("a.parquet", "not parquet", "cannot be read"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-20], "cannot be read"),
    ],
)
def test_bad_files_name_the_place_and_the_cure(name, content, message):
    with pytest.raises(harness.DataError, match=message):
        load(content, name)


def test_limits():
    with pytest.raises(harness.DataError, match=r"line 2.*limit of 20,000"):
        load("1 qid:1 1:1\n0 qid:1 2000000000:1\n", "a.txt")
    with pytest.raises(harness.DataError, match="longer than the limit"):
        load("1 qid:1 1:1\n0 qid:1 1:1 #" + "x" * 5_000_000 + "\n", "a.txt")
    assert len(load("".join(f"{row % 2} qid:1 1:{row}\n" for row in range(150_000)), "a.txt")) == 150_000


def test_a_changed_file_is_never_served_from_the_cache(here):
    path, config = here / "data.csv", DataConfig(path="data.csv")
    path.write_text(CSV)
    first, stamp = load_cached(config, here), path.stat()
    assert not load_cached(config, here).features.flags.owndata
    path.write_text(CSV.replace("q1,", "q9,"))
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert "q9" in load_cached(config, here).query_ids and "q9" not in first.query_ids


def test_data_is_immutable():
    data = harness.load(FRAME)
    for values in (data.features, data.labels):
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 1


ids = st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6)
numbers = st.floats(width=32, allow_infinity=False, allow_subnormal=False)
row_lists = st.lists(
    st.tuples(ids, ids, st.sampled_from([0, 1, 2.5]), numbers, numbers),
    min_size=1,
    max_size=12,
    unique_by=lambda row: row[:2],
)


@reuses_folder
@given(rows=row_lists, name=st.sampled_from(["a.csv", "a.tsv", "a.parquet", "a.jsonl", "a.txt"]))
def test_what_is_written_is_read_back(rows, name):
    frame = pd.DataFrame([*rows, ("last query", "d", 1, 1, 1)], columns=["query", "doc", "label", "a", "b"]).replace(
        "last query", "last-query"
    )
    content = {
        "a.csv": lambda: frame.to_csv(index=False),
        "a.tsv": lambda: frame.to_csv(index=False, sep="\t"),
        "a.parquet": frame.to_parquet,
        "a.jsonl": lambda: "\n".join(map(json.dumps, frame.to_dict("records"))),
        "a.txt": lambda: as_letor(frame, "ab"),
    }[name]()
    data = load(content, name)
    in_file_order = np.argsort(data.column("input_order"))
    assert list(zip(data.queries[in_file_order], data.docs[in_file_order], strict=True)) == list(
        zip(frame["query"], frame["doc"], strict=True)
    )
    np.testing.assert_array_equal(data.features[in_file_order], frame[["a", "b"]].to_numpy(np.float32))
    assert_same(harness.load(data.to_frame()), data)


@settings(reuses_folder, max_examples=300)
@given(
    name=st.sampled_from(sorted(FORMS)),
    at=st.floats(0, 1),
    cut=st.integers(0, 30),
    junk=st.binary(max_size=4) | st.sampled_from([b'"', b"\n", b",", b":", b"{}", b"1e999"]),
)
def test_a_damaged_file_loads_or_gets_a_message(name, at, cut, junk):
    content = FORMS[name] if isinstance(FORMS[name], bytes) else FORMS[name].encode()
    place = int(at * len(content))
    try:
        data = load(content[:place] + junk + content[place + cut :], name)
    except harness.DataError as error:
        assert name in str(error)
    else:
        assert 0 < len(data) <= len(FRAME) + 1 and not np.isinf(data.features).any()


def test_letor_reader_agrees_with_scikit_learn(public):
    features, labels, queries = load_svmlight_file(public / "mq2008/S1.txt", query_id=True)
    data = harness.load(public / "mq2008/S1.txt")
    order = np.argsort(data.column("input_order"))
    np.testing.assert_array_equal(data.features[order], features.toarray().astype(np.float32))
    np.testing.assert_array_equal([data.labels[order], data.queries[order].astype(int)], [labels, queries])


@pytest.mark.parametrize(
    ("path", "shape"),
    [
        ("mq2008", (15_211, 784, 46)), ("clueweb09", (26_646, 61, 42)), ("yahoo-sample", (3_773, 251, 300)),
        ("tmdb/title_features.csv", (1_390, 40, 3)), ("tmdb/title_judgments.txt", (1_390, 40, 0)),
        ("quepid/Broad_Query_Set_individual_ratings.csv", (3_188, 135, 0)),
    ],
)  # fmt: skip
def test_public_sets(public, path, shape):
    data = harness.load(public / path)
    assert (len(data), len(data.query_ids), len(data.feature_names)) == shape


def test_public_judgment_lists(public):
    sizes = {
        "robust03/robust03_qrels.txt": 128_796,
        "tmdb/title_judgments.txt": 1_390,
        "quepid/Broad_Query_Set_unrated.csv": 6,
    }
    for path, judged in sizes.items():
        sheet = read_judgments(str(public / path), Purpose.judgments(DataConfig()), [])
        assert sheet.merged(DataConfig(), []).rows["label"].count() == judged


def test_an_incumbent_that_is_a_rank_or_blank_is_refused():
    frame = table().assign(place=lambda rows: rows.groupby("query")["a"].rank(ascending=False))
    with pytest.raises(harness.DataError, match=r"data\.incumbent=-place"):
        harness.load(frame, incumbent="place")
    assert harness.load(frame, incumbent="-place").incumbent.given.max() == -1
    with pytest.raises(harness.DataError, match="no score for query 'q1'"):
        harness.load(frame.assign(incumbent=frame["a"].mask(frame["query"] == "q1")))


def test_grades_that_are_numbers_can_be_mapped():
    assert sorted(load("query,label,x\nq,1,1\nq,2.5,2\nq,3.0,3\n", grades={1: 0, 3: 2}).labels) == [0, 2, 2.5]
