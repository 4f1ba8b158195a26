"""Files that are read a piece at a time give what the same table gives in memory."""

import numpy as np
import pandas as pd
import pytest
from support import as_letor, table

import harness
from harness.io.spool import spooled
from harness.io.trec import read_run

FRAME = table(60).assign(count=lambda rows: rows.index % 5, late=lambda rows: rows["c"].where(rows.index > 600))


@pytest.fixture(autouse=True)
def small_pieces(here, monkeypatch):
    for name in ("io.streaming._PIECE_BYTES", "io.text._CHUNK_BYTES", "io.spool.IN_MEMORY_BYTES"):
        monkeypatch.setattr(f"harness.{name}", 900)
    for name in ("io.streaming._PIECE_VALUES", "io.spool.BLOCK_VALUES"):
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
def test_features_stay_on_disk_and_equal_the_frames(frame, name, monkeypatch):
    monkeypatch.delattr("harness.io.reader.read_table")  # which would read it whole
    frame = frame.infer_objects()
    (frame.to_csv if name.endswith("csv") else frame.to_parquet)(name, index=False)
    found = harness.load(name)
    assert is_mapped(found.features)
    pd.testing.assert_frame_equal(found.to_frame(), harness.load(frame).to_frame())


def test_a_late_word_among_numbers_is_found_on_its_line():
    with_cell("a", 700, "oops").to_csv("data.csv", index=False)
    with pytest.raises(harness.DataError, match=r"line 702.*oops"):
        harness.load("data.csv")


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
    lines = [f"q{row // 10} Q0 d{row} 1 {row} tag\n" for row in range(500)]
    (here / "run").write_text("# a comment\n" + "".join(lines))
    run = read_run(here / "run")
    assert list(run["score"]) == list(range(500)) == list(run["line"] - 2)
