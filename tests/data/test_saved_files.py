"""Files as people and their tools save them give the right rows, or one message that names the cause."""

import csv
import io
import json
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from support import table

import harness
from harness.__main__ import main
from harness.io import letor
from harness.report.tables import as_sheet
from harness.serving.prediction import as_table

pytestmark = pytest.mark.usefixtures("here")
FRAME = pd.DataFrame({"query": ["q", "q", "r", "r"], "doc": list("abcd"), "label": [0, 1, 2, 0], "x": [1.5, 2, 3, 4]})


def assert_read(path):
    pd.testing.assert_frame_equal(harness.load(path).to_frame(), harness.load(FRAME).to_frame())


@pytest.mark.parametrize(
    ("marker", "kind"),
    [("_delta_log/0.json", "Delta Lake"), ("metadata/v2.metadata.json", "Iceberg"), (".hoodie/1.commit", "Hudi")],
)
@pytest.mark.parametrize("path", ["lake", "lake/table", "lake/table/data", "lake/table/data/*.parquet"])
def test_a_table_that_keeps_deleted_rows_is_refused(marker, kind, path):
    for file in (Path("lake/table", marker), Path("lake/table/data/part-0.parquet")):
        file.parent.mkdir(parents=True)
        FRAME.to_parquet(file)
    with pytest.raises(harness.HarnessError, match=f"{kind}.*deleted.*plain Parquet"):
        harness.load(path)


def test_an_error_in_a_workbook_is_as_in_a_csv():
    FRAME.assign(x=[1, "#N/A", 3, 4]).to_excel("missing.xlsx", index=False)
    assert harness.load("missing.xlsx").to_frame()["x"].isna().sum() == 1
    FRAME.assign(x=[1, "#DIV/0!", 3, 4]).to_excel("data.xlsx", index=False)
    with pytest.raises(harness.HarnessError, match=r"line 3.*#DIV/0!"):
        harness.load("data.xlsx")


def test_a_hidden_sheet_is_passed_over():
    with pd.ExcelWriter("data.xlsx") as book:
        FRAME.to_excel(book, sheet_name="Now", index=False)
        FRAME.assign(x=0).to_excel(book, sheet_name="Old", index=False)
        book.sheets["Old"].sheet_state = "hidden"
    assert_read("data.xlsx")


def test_parquet_without_an_ending():
    Path("table/day=1").mkdir(parents=True)
    FRAME.to_parquet("table/day=1/000000_0")
    assert len(harness.load("table")) == 4
    FRAME.to_parquet("export")
    assert_read("export")


@pytest.mark.parametrize("text", [FRAME.to_csv(index=False), FRAME.to_json(orient="records", indent=1)])
def test_a_zip_from_a_mac(text):
    with ZipFile("Archive.zip", "w") as archive:
        for name in ("in/", "in/.DS_Store", "__MACOSX/in/._data"):
            archive.writestr(name, "")
        archive.writestr("in/data", text)
    assert_read("Archive.zip")


def test_half_an_emoji():
    frame = FRAME.assign(title=pd.Series(["Shoe \ud83d", "Boot \U0001f462"] * 2, dtype=object))
    Path("data.jsonl").write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
    for given in ("data.jsonl", frame):
        assert set(harness.load(given).shown["title"]) == {"Shoe \ufffd", "Boot \U0001f462"}


def test_damage_to_what_pandas_noted_in_parquet_does_no_harm():
    pyarrow.parquet.write_table(pa.table(FRAME).replace_schema_metadata({"pandas": "{?"}), "data.parquet")
    assert_read("data.parquet")


@pytest.mark.parametrize(("size", "index"), [(2, 10**20), (2, -1), (10**20, 0)])
def test_a_damaged_vector_is_refused(size, index):
    row = {"query": 1, "label": 1, "v": {"type": 0, "size": size, "indices": [0, index], "values": [1.0, 2.0]}}
    Path("data.jsonl").write_text(f"{json.dumps(row)}\n" * 2)
    with pytest.raises(harness.HarnessError, match=r"olumn 'v"):
        harness.load("data.jsonl")


def test_a_letor_file_that_does_not_fit(monkeypatch):
    def no_room(*_):
        raise MemoryError

    monkeypatch.setattr(letor, "_parse", no_room)
    Path("data.txt").write_text("1 qid:1 20000:1\n")
    with pytest.raises(harness.HarnessError, match=r"no room for data\.txt"):
        harness.load("data.txt")


def test_check_where_nothing_can_be_written():
    Path("outputs").touch()
    table(20, 4).to_csv("data.csv", index=False)
    assert main(["check", "data.path=data.csv"]) == 0


def test_text_stays_in_its_cell():
    rows = pd.DataFrame({"=name": ["shoe\r=1+1", " =1+1"], "n": [1, 2]})
    sheet, scores = (list(csv.reader(io.StringIO(write(rows), newline=""))) for write in (as_sheet, as_table))
    assert sheet == [["'=name", "n"], ["shoe\r=1+1", "1"], ["' =1+1", "2"]]
    assert scores == [["=name", "n"], ["shoe\r=1+1", "1"], [" =1+1", "2"]]


@pytest.mark.parametrize("title", ["Blue\rshoe", "Blue\0shoe"])
def test_odd_characters_without_quotes(title):
    Path("data.csv").write_bytes(f"query,doc,title,label,x\nq,a,{title},1,2\nq,b,{title},0,3\n".encode())
    assert set(harness.load("data.csv").shown["title"]) == {title}
