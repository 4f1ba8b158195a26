"""What can be done with a study, wherever it is kept. The commands and `Review` both come here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from harness.config import Config, DataConfig, TrackingConfig
from harness.data.dataset import Given
from harness.data.feature_leaks import describe_leaks
from harness.data.hashing import pair_keys
from harness.data.rounds import add_model_labels, add_round
from harness.errors import ConfigError, suggest
from harness.estimation.lineup import Lineup
from harness.objectives.loss import Loss
from harness.rankers.scorer import Scorer
from harness.records.comparisons import Example
from harness.records.run import RunName, RunRecord
from harness.records.summary import Summary
from harness.review.names import name_runs, swept_axes
from harness.review.summary import review
from harness.serving.export import Export, check_format, export_model
from harness.serving.prediction import score_rows
from harness.study.explanation import compared_runs, explain
from harness.study.publication import Publisher
from harness.study.stores import DiskStore, Store
from harness.study.warm_up import finish_warm_up
from harness.study.workspace import StudyFolder
from harness.training.cell import own_loss


@dataclass(frozen=True)
class Study:
    """Runs that may be ranked together, with their data and the judgments that were added to it."""

    store: Store

    @classmethod
    def on_disk(cls, folder: StudyFolder, tracking: TrackingConfig | None = None) -> Self:
        """`tracking` is as a command was given it, with its credentials; by default the study's own."""
        return cls(DiskStore(folder, tracking or folder.config.tracking))

    @property
    def name(self) -> str:
        return self.store.history.name

    @property
    def config(self) -> Config:
        """What its cells share."""
        return self.store.config

    def latest(self) -> "Study":
        return Study(self.store.latest())

    @contextmanager
    def editing(self) -> Iterator["Study"]:
        with self.store.locked():
            yield self.latest()

    def review(self) -> Summary:
        store = self.store
        if not (records := store.records()):
            reasons = [request.skipped for request in store.history.requests if request.skipped]
            raise ConfigError(reasons[0]) if reasons else self._unfinished()
        data, losses = store.data(), _own_losses(records)
        # No name holds the runs here, so the review can let go of them once they are ranked.
        summary = review(data, list(map(store.run, records)), self.config, store.judgments(), store.history, losses)
        return store.with_places(summary)

    def publish(self, publisher: Publisher) -> Summary:
        """Review it, and keep that review and the changes that led to it."""
        finish_warm_up()
        return self.store.publish(self.review(), publisher)

    def add_judgments(self, returned: Given, config: DataConfig) -> None:
        """On top of all earlier ones."""
        store = self.store
        store.keep_judgments(add_round(store.data(), store.judgments(), returned, store.lists(), config), [returned])

    def add_model_labels(self, given: Sequence[Given], config: DataConfig) -> None:
        store = self.store
        store.keep_judgments(add_model_labels(store.data(), store.judgments(), given, store.located(config)), given)

    def pairs_to_label(self) -> pd.DataFrame:
        """What is worth sending to a model judge: every result in some run's top, with its text.

        Judged ones are among them, as they show what the judge is worth. Nothing tells the judge who returned a result,
        or what people thought of it.
        """
        store = self.store
        runs = {RunName(each.id, each.id): store.run(each) for each in store.records() if each.status == "ok"}
        if not runs:
            raise self._unfinished()
        data = store.judgments().applied_to(store.data())
        lineup = Lineup.of(data, runs, self.config)
        rows = lineup.collection.source[lineup.stake > 0]
        rows = rows[np.lexsort((pair_keys(data.ids.iloc[rows]), pd.factorize(data.queries[rows])[0]))]
        return data.for_a_judge(rows, {"model_label": np.nan})

    def explain(self, summary: Summary, query: str) -> Example:
        """One query under the winner and the baseline of that review."""
        store = self.store
        runs = {name: store.run(self.find_run(name)) for name in compared_runs(summary)}
        return explain(store.judgments().applied_to(store.data()), runs, self.config, summary, query, store.model)

    def predict(self, rows: Given, config: DataConfig, run: str | None, fold: int | None) -> pd.DataFrame:
        return score_rows(self._model("predict with", run, fold), self.store.data().feature_names, rows, config)

    def export(self, format: str, run: str | None, file_name: str | None = None) -> Export:
        check_format(format)
        return export_model(self._model("export", run, None), self.store.data(), format, self.name, file_name)

    def find_run(self, name: str | None) -> RunRecord:
        """The run of that name; by default the winner."""
        records = self.store.records()
        names = name_runs(records, swept_axes(self.store.history.requests))
        known = {names[record.id].run: record for record in records if record.status == "ok"}
        if name is None:
            verdict = summary.verdict if (summary := self.store.published()) else None
            if verdict is None:
                raise ConfigError(f"{self.name} has no winner on file. Run `report {self.name}`, or pass run=.")
            if (name := verdict.winner) is None:
                raise ConfigError(f"{self.name} has no winner: every challenger uses a feature that knows the label.")
        if name not in known:
            raise ConfigError(f"{self.name} has no finished run named {name!r}. {suggest(name, known)}")
        return known[name]

    def _model(self, purpose: str, run: str | None, fold: int | None) -> Scorer:
        if {record.kind for record in self.store.records()} == {"imported"}:
            raise ConfigError(f"These runs were not trained here, so there is no model to {purpose}.")
        record = self.find_run(run)
        leaks = self.store.data().schema.distrusted(self.config.data.trusted)
        if used := [leak for name, leak in leaks.items() if name in record.features]:
            raise ConfigError(" ".join(describe_leaks(used)))
        return self.store.model(record, fold)

    def _unfinished(self) -> ConfigError:
        return ConfigError(f"{self.name} has no finished run yet. Run its sweep again.")


def _own_losses(records: Sequence[RunRecord]) -> dict[str, type[Loss]]:
    """Those that can still be imported. The others are left out of the comparison of losses."""
    found = {}
    for record in (record for record in records if record.status == "ok"):
        if (target := record.config.get("objective", {}).get("target")) and target not in found:
            with suppress(ConfigError):
                found[target] = own_loss(target)[0]
    return found
