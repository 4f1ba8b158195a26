"""A study's rounds of judging on disk: the lists that were handed out, and the judgments that came back."""

from pathlib import Path

import pandas as pd

from harness.config import DataConfig
from harness.data.hashing import pair_keys
from harness.data.judgments import Judgments
from harness.data.reading import Given
from harness.estimation.rounds import add_round
from harness.files import digest, staged
from harness.records.summary import read_summary
from harness.studies.inputs import note_inputs
from harness.studies.snapshots import snapshot
from harness.studies.study import Study


def stored_judgments(study: Study) -> Judgments:
    if not study.record.judgments:
        return Judgments()
    table = pd.read_parquet(study.folder / study.record.judgments)
    if "added" in table:  # release 0.1.0 stored that in place of a source
        return Judgments.of(table, table["added"].to_numpy(bool), table["probability"].to_numpy(float))
    return Judgments(table)


def keep_list(study: Study, listed: pd.DataFrame) -> None:
    """So that its rows, and the chances that they had, are known when they come back."""
    if len(listed):
        _write(listed, study.folder / "lists" / f"{listed['item'].iloc[0][1:].partition('-')[0]}.parquet")


def add_judgments(study: Study, returned: Given, config: DataConfig) -> None:
    """Keep these judgments on top of all earlier ones."""
    files = sorted(study.folder.glob("lists/[!.]*.parquet"), key=lambda file: file.stat().st_mtime)
    table = add_round(
        snapshot(study), stored_judgments(study), returned, list(map(pd.read_parquet, files)), config
    ).table
    content = zip(pair_keys(table).tolist(), table["label"], table["probability"].fillna(0), strict=True)
    name = f"judgments/{digest(sorted(content))}.parquet"
    if name != study.record.judgments:
        _write(table, study.folder / name)
        before = read_summary(study.report_folder)
        study.record.judgments, study.record.before_judgments = name, before.as_earlier() if before else None
    note_inputs(study, [returned] if isinstance(returned, str) else [])


def withdraw_judgments(study: Study) -> None:
    study.record.judgments = study.record.before_judgments = None


def _write(table: pd.DataFrame, path: Path) -> None:
    with staged(path) as draft:
        table.to_parquet(draft, index=False)
