"""Files that are read a piece at a time give what the same table gives in memory."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import as_letor, table

import harness
from harness.io.reader import Table
from harness.io.spool import spooled
from harness.io.trec import read_run

FRAME = table(60).assign(count=lambda rows: rows.index % 5, late=lambda rows: rows["c"].where(rows.index > 600))


@pytest.fixture(autouse=True)
def small_pieces(here, monkeypatch):
    for name in ("io.delimited._PIECE_BYTES", "io.text._CHUNK_BYTES", "io.spool.IN_MEMORY_BYTES"):
        monkeypatch.setattr(f"harness.{name}", 900)
    for name in ("io.tables._PIECE_VALUES", "io.spool.BLOCK_VALUES"):
        monkeypatch.setattr(f"harness.{name}", 200)


def is_mapped(array):
    return array is not None and (isinstance(array, np.memmap) or is_mapped(getattr(array, "base", None)))


def with_cell(column, row, value):
    frame = FRAME.astype({column: object})
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.sample(frac=1, random_state=0),
        with_cell("count", 700, 0.5),
        FRAME.assign(title=[f'one\n"{row}", two' for row in FRAME.index]),
    ],
    ids=["plain", "shuffled", "a late fraction", "line breaks in cells"],
)
@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_features_stay_on_disk_and_equal_the_frames(frame, name):
    frame = frame.infer_objects()
    (frame.to_csv if name.endswith("csv") else frame.to_parquet)(name, index=False)
    found = harness.load(name)
    assert is_mapped(found.features)
    pd.testing.assert_frame_equal(found.to_frame(), harness.load(frame).to_frame())


def test_a_late_word_among_numbers_is_found_on_its_line():
    with_cell("a", 700, "oops").to_csv("data.csv", index=False)
    with pytest.raises(harness.DataError, match=r"line 702.*oops"):
        harness.load("data.csv")


@pytest.mark.parametrize(
    ("column", "cell", "meant"),
    [("a", "-", np.nan), ("a", "NA", np.nan), ("a", "-nan", np.nan), ("a", " 2 ", 2), ("count", "true", 1)],
)
def test_a_late_cell_that_is_no_plain_number_is_read_as_it_is_meant(column, cell, meant):
    with_cell(column, 700, cell).to_csv("data.csv", index=False)
    expected = harness.load(with_cell(column, 700, meant).infer_objects())
    assert harness.load("data.csv").features.tobytes() == expected.features.tobytes()


def read(text, path=Path("data.csv")):
    path.write_bytes(text.encode())
    return Table([path], "query".__eq__, "query".__eq__).whole()


def test_numbers_above_a_late_word_stay_as_they_were_typed():
    assert list(read("query,code\n" + "q,007\n" * 400 + "q,A1\n").frame["code"]) == ["007"] * 400 + ["A1"]


def test_long_whole_numbers_and_truths_keep_their_kind():
    frame = read(f"query,user,sold\nq,{2**60 + 1},TRUE\nq,7,false\n").frame
    assert frame["user"].tolist() == [2**60 + 1, 7] and frame["sold"].dtype == bool


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("title", ['5" nail', '"a "b" c"', '"one\ntwo"', "x^2"])
def test_loose_quotes_are_read_as_the_csv_module_reads_them(title, ending):
    text = ending.join(["title,query", *(f"{title},q{row}" for row in range(200))])
    assert read(text).frame.to_numpy().tolist() == list(csv.reader(io.StringIO(text, newline="")))[1:]


@pytest.mark.parametrize(("rows", "cells"), [("q,1\n", 2), ("q,1,2,3\n", 4), ("q,1\nq,1,2,3\n", 2)])
def test_a_late_ragged_row_is_refused_by_its_line(rows, cells):
    with pytest.raises(harness.DataError, match=f"data.csv, line 404: {cells} cells"):
        read("query,a,b\n  \n\n" + "q,1,2\n" * 400 + rows)


def test_rows_below_a_line_of_spaces_keep_their_lines():
    assert list(read("query,a\nq,1\n  \nq,2\n").origin["line"]) == [2, 4]


def test_a_late_byte_of_another_encoding_is_refused(monkeypatch):
    monkeypatch.setattr("harness.io.delimited._PIECE_BYTES", 50_000)
    for name, line in (("data.csv", b"query,a\n"), ("run", b"q Q0 d 1 2 tag\n")):
        Path(name).write_bytes(line * 6000 + b"\xe9" + line)
        with pytest.raises(harness.DataError, match="not UTF-8"):
            read_run(Path(name)) if name == "run" else harness.load(name)


def test_letor_is_spooled(here):
    (here / "data.txt").write_text(as_letor(FRAME))
    found = harness.load("data.txt")
    assert is_mapped(found.features)
    np.testing.assert_array_equal(found.features, harness.load(FRAME).features[:, :3])


def test_narrow_blocks_are_filled_with_zeros():
    expected = np.ones((400, 3))
    expected[:200, 2] = 0
    np.testing.assert_array_equal(spooled([np.ones((200, 2)), np.ones((200, 3))]), expected)


def test_a_run_in_many_pieces_keeps_its_lines(here):
    lines = [f" q{row // 10}\tQ0  d{row} 1 {row} tag \n" for row in range(500)]
    (here / "run").write_text("# a comment\n" + "".join(lines))
    run = read_run(here / "run")
    assert list(run["score"]) == list(range(500)) == list(run["line"] - 2)
