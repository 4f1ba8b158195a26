"""A study's rounds of judging on disk: the lists that were handed out, and the judgments that came back."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from harness.config import DataConfig
from harness.data.hashing import pair_keys
from harness.data.judgments import Judgments
from harness.data.reading import Given
from harness.estimation.rounds import add_model_labels, add_round
from harness.files import digest, staged
from harness.io.paths import is_found, relocated
from harness.records.summary import read_summary
from harness.study.datasets import snapshot
from harness.study.inputs import located_input, note_inputs
from harness.study.study import Study


def stored_judgments(study: Study) -> Judgments:
    judgments, record = Judgments(), study.record
    if record.judgments:
        judgments = Judgments(table := pd.read_parquet(study.folder / record.judgments))
        if "added" in table:  # release 0.1.0 stored that in place of a source
            judgments = Judgments.of(table, table["added"].to_numpy(bool), table["probability"].to_numpy(float))
    if record.model_labels:
        judgments = replace(judgments, model_labels=pd.read_parquet(study.folder / record.model_labels))
    return judgments


def keep_list(study: Study, listed: pd.DataFrame) -> None:
    """So that its rows, and the chances that they had, are known when they come back."""
    if len(listed):
        _write(listed, study.folder / "lists" / f"{listed['item'].iloc[0][1:].partition('-')[0]}.parquet")


def add_judgments(study: Study, returned: Given, config: DataConfig) -> None:
    """Keep these judgments on top of all earlier ones."""
    files = sorted(study.folder.glob("lists/[!.]*.parquet"), key=lambda file: file.stat().st_mtime)
    lists = list(map(pd.read_parquet, files))
    _keep(study, add_round(snapshot(study), stored_judgments(study), returned, lists, config), [returned])


def add_labels_of_models(study: Study, given: Sequence[Given], config: DataConfig) -> None:
    config = relocated(config, partial(located_input, study))
    _keep(study, add_model_labels(snapshot(study), stored_judgments(study), given, config), given)


def withdraw_judgments(study: Study) -> None:
    study.record.judgments = study.record.before_judgments = None


def _keep(study: Study, judgments: Judgments, sources: Sequence[Given]) -> None:
    record, table, labels = study.record, judgments.table, judgments.model_labels
    human = _store(study, table, table["label"], table["probability"].fillna(0))
    by_model = _store(study, labels, labels["judge"], labels["label"])
    if (human, by_model) != (record.judgments, record.model_labels):
        before = read_summary(study.report_folder)
        record.judgments, record.model_labels = human, by_model
        record.before_judgments = before.as_earlier() if before else None
    note_inputs(study, [source for source in sources if isinstance(source, str) and is_found(source)])


def _store(study: Study, table: pd.DataFrame, *content: pd.Series) -> str | None:
    """The file's name, which is the same for the same content."""
    if not len(table):
        return None
    name = f"judgments/{digest(sorted(zip(pair_keys(table).tolist(), *content, strict=True)))}.parquet"
    _write(table, study.folder / name)
    return name


def _write(table: pd.DataFrame, path: Path) -> None:
    with staged(path) as draft:
        table.to_parquet(draft, index=False)
