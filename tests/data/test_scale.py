"""The grade scale, and whether only positives are marked: inferred where that is safe, and else asked for."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import as_letor, table

import harness
from harness.config import DataConfig
from harness.data.evidence import HumanGrades, Scale
from harness.data.grades import onto_scale

pytestmark = pytest.mark.usefixtures("here")
FRAME = table()
LABEL, SHALLOW = FRAME["label"], FRAME["c"] < 0.5
MARKS = pd.Series(np.where(LABEL > 0, 1, np.nan))


def load(labels, **keys):
    return harness.load(FRAME.assign(label=labels), **keys)


def test_a_scale_from_one_is_the_same_data_as_one_from_zero():
    Path("data.txt").write_text(as_letor(FRAME.assign(label=LABEL + 1)))
    for data in (load(LABEL + 1), harness.load("data.txt")):
        assert (data.labels == load(LABEL).labels).all() and data.evidence.grades.scale == Scale(1, 4)


@pytest.mark.parametrize(
    ("labels", "asked", "answer", "meant"),
    [
        ((LABEL + 1).where(SHALLOW), r"data\.scale=\[1,4\]", {"scale": [1, 4]}, LABEL.where(SHALLOW)),
        (LABEL.where(LABEL > 0), "data.only_positives=true", {"only_positives": True}, LABEL.where(LABEL > 0)),
        (LABEL.clip(upper=2) - 1, r"data\.scale=\[-1,1\]", {"scale": [-1, 1]}, LABEL.clip(upper=2)),
        (LABEL - 1, r"data\.scale=\[-1,2\]", {"scale": [-1, 2]}, LABEL),
        (LABEL - 2, r"data\.scale=\[-2,1\]", {"scale": [-2, 1]}, LABEL),
        (LABEL - 1, "data.negative=unjudged", {"negative": "unjudged"}, (LABEL - 1).where(LABEL > 0)),
        ((LABEL + 1) / 4, r"data\.scale=\[0\.25,1\]", {"scale": [0.25, 1]}, LABEL / 4),
        (LABEL.where(SHALLOW, 9), "'data.grades={9:null}'", {"grades": {9: None}}, LABEL.where(SHALLOW)),
        (10 * LABEL + 10, r"data\.scale=\[10,40\]", {"scale": [10, 40]}, 10 * LABEL),
        ((LABEL + 1).mask(FRAME.index == 3, 0), "mend the zeros", {"scale": [0, 4]}, None),
    ],
)
def test_an_ambiguous_scale_is_a_question_whose_answer_works(labels, asked, answer, meant):
    with pytest.raises(harness.DataError, match=asked):
        load(labels)
    data = load(labels, **answer)
    np.testing.assert_array_equal(
        data.labels[np.argsort(data.column("input_order"))], labels if meant is None else meant
    )


def test_minus_one_keeps_its_meaning_in_letor_files_and_qrels():
    signed = FRAME.assign(label=LABEL.clip(upper=2) - 1)
    Path("data.txt").write_text(as_letor(signed))
    Path("qrels").write_text("".join(f"{row.query} 0 {row.doc} {row.label:g}\n" for row in signed.itertuples()))
    for data in (harness.load("data.txt"), harness.load(FRAME.drop(columns="label"), judgments="qrels")):
        assert np.isnan(data.labels).sum() == (LABEL == 0).sum()


def test_no_single_cell_changes_the_mode_in_silence():
    def mode(zeros):
        try:
            return load(MARKS.mask(MARKS.isna() & (MARKS.isna().cumsum() <= zeros), 0)).evidence.grades.only_positives
        except harness.DataError as error:
            assert "data.only_positives" in str(error)
            return "asks"

    modes = [mode(zeros) for zeros in range(16)]
    assert modes == [True, *["asks"] * modes.count("asks"), *[False] * modes.count(False)]
    assert modes[1] == "asks" and modes[-1] is False


def test_a_label_off_the_stated_scale_is_named():
    with pytest.raises(harness.DataError, match="the label 3 is not on the scale from 0 to 2"):
        load(LABEL, scale=[0, 2])


def later(labels, scale, /, only_positives=False, **keys):
    votes, earlier = pd.DataFrame({"label": labels, "file": "new.csv"}), np.arange(scale.best - scale.worst + 1)
    grades = HumanGrades(pd.DataFrame({"label": earlier}), scale, only_positives)
    return onto_scale(votes, grades, DataConfig(**keys)).tolist()


@pytest.mark.parametrize(
    ("labels", "scale"),
    [
        ([1, 2, 3, 4, 5], Scale(0, 4)),
        ([1, 2, 3], Scale(0, 4)),
        ([0, 1, 4], Scale(1, 5)),
        ([0, 5, 10], Scale(0, 4)),
        ([0, 1, 1], Scale(0, 4)),
        ([0, 0.5, 1], Scale(0, 3)),
    ],
)
def test_later_judgments_on_another_scale_are_refused_naming_both(labels, scale):
    with pytest.raises(harness.DataError, match=f"from {min(labels)} to {max(labels)}, but .* from {scale}"):
        later(labels * 10, scale)


def test_later_judgments_are_stored_as_the_earlier_ones_are():
    assert later([1, 2, 5] * 10, Scale(1, 5)) == later([1, 2, 5] * 10, Scale(0, 4), scale=[1, 5]) == [0, 1, 4] * 10
    assert later([0, 3] * 10, Scale(0, 1), only_positives=True, scale=[0, 3]) == [0, 3] * 10
