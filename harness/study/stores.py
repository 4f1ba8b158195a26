"""Where a study is kept: on disk under its name, or in memory if it has none."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol, Self

import pandas as pd

from harness.config import Config, DataConfig, TrackingConfig
from harness.data.dataset import Dataset, Given
from harness.data.rounds import Rounds
from harness.errors import ConfigError
from harness.io.paths import is_found, relocated
from harness.rankers.scorer import Scorer
from harness.records.run import Run, RunRecord
from harness.records.study import History
from harness.records.summary import ShippedModel, Summary, read_summary
from harness.study.datasets import snapshot
from harness.study.inputs import located_input, note_inputs
from harness.study.publication import Publisher, publish, ship
from harness.study.workspace import StudyFolder


class Store(Protocol):
    @property
    def config(self) -> Config: ...

    @property
    def history(self) -> History: ...

    def latest(self) -> Self:
        """As it stands now, since others may have changed it. Changes to the result do not reach this object."""

    def locked(self) -> AbstractContextManager[None]:
        """Nobody else changes it meanwhile."""

    def data(self) -> Dataset:
        """As it was read, without the judgments that were added since."""

    def located(self, config: DataConfig) -> DataConfig:
        """With each of the user's files where it is now."""

    def records(self) -> list[RunRecord]:
        """Of the runs that have finished or failed."""

    def run(self, record: RunRecord) -> Run: ...

    def model(self, record: RunRecord, fold: int | None) -> Scorer:
        """A fold's, or else the one that ships."""

    def judgments(self) -> Rounds: ...

    def lists(self) -> list[pd.DataFrame]:
        """The lists to judge that were handed out, the oldest first."""

    def keep_judgments(self, judgments: Rounds, sources: Sequence[Given]) -> None:
        """In place of the earlier ones. They last once a review with them is published."""

    def with_places(self, summary: Summary) -> Summary:
        """The review, saying where the scores and the winner's model are kept."""

    def publish(self, summary: Summary, publisher: Publisher) -> Summary: ...

    def published(self) -> Summary | None:
        """The last review that was."""


@dataclass(eq=False)
class MemoryStore:
    """Imported runs, for one line of reviews. Nothing is written."""

    dataset: Dataset
    runs: Sequence[Run]
    config: Config
    history: History
    _judgments: Rounds = field(default_factory=Rounds)
    _lists: tuple[pd.DataFrame, ...] = ()
    _summary: Summary | None = None

    def latest(self) -> Self:
        return replace(self)

    def locked(self) -> AbstractContextManager[None]:
        return nullcontext()

    def data(self) -> Dataset:
        return self.dataset

    def located(self, config: DataConfig) -> DataConfig:
        return config

    def records(self) -> list[RunRecord]:
        return [run.record for run in self.runs]

    def run(self, record: RunRecord) -> Run:
        return next(run for run in self.runs if run.record.id == record.id)

    def model(self, record: RunRecord, fold: int | None) -> Scorer:
        raise ConfigError(f"{record.name} was not trained here, so it has no model.")

    def judgments(self) -> Rounds:
        return self._judgments

    def lists(self) -> list[pd.DataFrame]:
        return list(self._lists)

    def keep_judgments(self, judgments: Rounds, sources: Sequence[Given]) -> None:
        self._judgments = judgments
        self.history = replace(self.history, before_judgments=self._summary.as_earlier() if self._summary else None)

    def with_places(self, summary: Summary) -> Summary:
        return summary

    def publish(self, summary: Summary, publisher: Publisher) -> Summary:
        self._summary = summary
        if summary.tables.to_judge is not None:
            self._lists += (summary.tables.to_judge,)
        publisher.show(summary)
        return summary

    def published(self) -> Summary | None:
        return self._summary


@dataclass(frozen=True)
class DiskStore:
    folder: StudyFolder
    tracking: TrackingConfig  # with any credentials, which the folder does not keep

    @property
    def config(self) -> Config:
        return self.folder.config

    @property
    def history(self) -> History:
        return self.folder.record

    def latest(self) -> Self:
        folder = StudyFolder.open(self.folder.workspace, self.folder.name)
        if folder.record.id != self.folder.record.id:
            raise ConfigError(f"{folder.name} has started anew since this review. Open it again with open_review.")
        return replace(self, folder=folder)

    def locked(self) -> AbstractContextManager[None]:
        return self.folder.workspace.owning(self.folder.name)

    def data(self) -> Dataset:
        return snapshot(self.folder)

    def located(self, config: DataConfig) -> DataConfig:
        return relocated(config, partial(located_input, self.folder))

    def records(self) -> list[RunRecord]:
        return [run.record for run in self.folder.runs()]

    def run(self, record: RunRecord) -> Run:
        return self.folder.stored(record).load()

    def model(self, record: RunRecord, fold: int | None) -> Scorer:
        return Scorer.open(ship(self.folder, self.folder.stored(record), fold))

    def judgments(self) -> Rounds:
        return self.folder.rounds()

    def lists(self) -> list[pd.DataFrame]:
        return self.folder.lists()

    def keep_judgments(self, judgments: Rounds, sources: Sequence[Given]) -> None:
        record, earlier = self.folder.record, (self.folder.record.judgments, self.folder.record.model_labels)
        self.folder.keep_rounds(judgments)
        if (record.judgments, record.model_labels) != earlier:
            before, record.cautions = self.published(), []
            record.before_judgments = before.as_earlier() if before else None
        note_inputs(self.folder, [source for source in sources if isinstance(source, str) and is_found(source)])

    def with_places(self, summary: Summary) -> Summary:
        relative, runs = self.folder.workspace.relative, self.folder.runs()
        scores = {run.record.id: relative(run.scores_path) for run in runs if run.record.status == "ok"}
        summary = summary.with_run_fields("scores", scores)
        if summary.winner and summary.winner.kind == "trained" and (winner := self.folder.run(summary.winner.id)):
            model = ShippedModel(path=relative(winner.model_folder()), folds=len(winner.record.rounds))
            return replace(summary, model=model)
        return summary

    def publish(self, summary: Summary, publisher: Publisher) -> Summary:
        return publish(self.folder, summary, self.tracking, publisher)

    def published(self) -> Summary | None:
        return read_summary(self.folder.report_folder)
