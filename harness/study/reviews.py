"""A review as the Python API hands it out."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import pandas as pd

from harness.config import Config, TrackingConfig, amended, parse, plain
from harness.data.dataset import Dataset
from harness.data.judgments import Judgments
from harness.data.reading import as_given
from harness.errors import ConfigError
from harness.estimation.rounds import add_model_labels, add_round
from harness.records.run import Run
from harness.records.study import History
from harness.records.summary import Flag, Summary, Verdict
from harness.report import tables
from harness.report.explanation import Explanation
from harness.report.wording import figure_name
from harness.report.writing import html, markdown
from harness.review.decision import failing
from harness.review.summary import review
from harness.serving.export import Export
from harness.study import shipping
from harness.study.explaining import explain, explain_stored
from harness.study.judgments import add_judgments, add_labels_of_models
from harness.study.labelling import pairs_to_label, stored_pairs_to_label
from harness.study.publishing import publish
from harness.study.study import Study
from harness.study.workspace import Workspace

PathOrFrame: TypeAlias = str | os.PathLike[str] | pd.DataFrame


@dataclass(frozen=True, eq=False)
class InMemory:
    """What a review without a name was made from."""

    data: Dataset
    runs: Sequence[Run]
    config: Config
    history: History
    judgments: Judgments
    lists: tuple[pd.DataFrame, ...] = ()  # handed out before this review's own

    def reviewed(self) -> "Review":
        return Review(review(self.data, self.runs, self.config, self.judgments, self.history), self)


@dataclass(frozen=True)
class Stored:
    """Where a named review's study is."""

    workspace: Workspace
    name: str
    study_id: str
    tracking: TrackingConfig  # with any credentials, which the study does not keep

    def study(self) -> Study:
        study = Study.open(self.workspace, self.name)
        if study.record.id != self.study_id:
            raise ConfigError(f"{self.name} has started anew since this review. Open it again with open_review.")
        return study


def published(study: Study, tracking: TrackingConfig, notices: Sequence[str] = ()) -> "Review":
    messages = list(notices)
    summary = publish(study, tracking, messages.append)
    messages += [f"{run.name} failed: {run.error}" for run in summary.runs if run.status != "ok"]
    messages += [f"Skipped {cell.cell}: {cell.reason}" for cell in summary.cells.skipped]
    for message in messages:
        warnings.warn(message, stacklevel=4)
    return Review(summary, Stored(study.workspace, study.name, study.record.id, tracking))


class Review:
    """A verdict with its evidence, from `harness.sweep`, `harness.compare` or `harness.open_review`."""

    def __init__(self, summary: Summary, origin: InMemory | Stored) -> None:
        self._summary, self._origin = summary, origin

    def __repr__(self) -> str:
        return f"<Review of {self.summary.name}: {self.summary.headline}>"

    def _repr_html_(self) -> str:
        return self.html()

    @property
    def summary(self) -> Summary:
        """Frozen and typed, with the fields of `summary.json`."""
        return self._summary

    @property
    def verdict(self) -> Verdict | None:
        """None if there is nothing to compare with the baseline."""
        return self.summary.verdict

    @property
    def flags(self) -> tuple[Flag, ...]:
        """Those that were raised, the most severe first."""
        return self.summary.flags

    @property
    def failing(self) -> list[str]:
        """What `fail_on` names and this review meets. The command line would exit with status 3."""
        config = self._origin.study().config if isinstance(self._origin, Stored) else self._origin.config
        return failing(self.summary, config.fail_on)

    @property
    def leaderboard(self) -> pd.DataFrame:
        """A row a run, as in `runs.csv`."""
        return tables.runs(self.summary)

    @property
    def effects(self) -> pd.DataFrame:
        """What each value of each swept axis is worth."""
        return tables.effects(self.summary)

    @property
    def by_query(self) -> pd.DataFrame:
        """The winner and the baseline on each query, the greatest loss first."""
        return _copy(self.summary.tables.by_query, ["query", "winner", "baseline", "difference"])

    @property
    def to_judge(self) -> pd.DataFrame:
        """The documents that would best settle the comparison. Fill in `label`, and pass it to `with_judgments`."""
        return _copy(self.summary.tables.to_judge, ["item", "query", "doc", "label", "scale", "probability"])

    @property
    def to_label(self) -> pd.DataFrame:
        """The pairs worth sending to a model judge. Fill in `model_label`, and pass it to `with_model_labels`."""
        origin = self._origin
        if isinstance(origin, Stored):
            return stored_pairs_to_label(origin.study())
        return pairs_to_label(origin.data, origin.runs, origin.config, origin.judgments)

    def markdown(self) -> str:
        """The text of `report.md`."""
        return markdown(self.summary)

    def html(self) -> str:
        """The text of `report.html`, which is also what a notebook shows."""
        return html(self.summary)

    def explain(self, query: object) -> Explanation:
        """One query, by its id or its text: both rankings side by side, and the features that moved them."""
        origin, summary = self._origin, self.summary
        if isinstance(origin, Stored):
            example = explain_stored(origin.study(), summary, str(query))
        else:
            runs = {str(run.record.name): run for run in origin.runs}
            example = explain(origin.judgments.applied_to(origin.data), runs, origin.config, summary, str(query))
        return Explanation(example, figure_name(summary))

    def with_judgments(self, judgments: PathOrFrame, settings: dict[str, Any] | None = None) -> "Review":
        """The review after a round of judging. A named one keeps the judgments, and its report is written again.

        `settings` say how to read them, as in `{"data.duplicates": "latest"}`.
        """
        origin, returned = self._origin, as_given(judgments)
        if isinstance(origin, Stored):
            with origin.workspace.owning(origin.name):
                study = origin.study()
                add_judgments(study, returned, _reading(study.config, settings).data)
                return published(study, origin.tracking)
        lists, config = (*origin.lists, self.to_judge), _reading(origin.config, settings)
        added = add_round(origin.data, origin.judgments, returned, lists, config.data)
        return self._after(origin, added)

    def with_model_labels(self, labels: PathOrFrame, settings: dict[str, Any] | None = None) -> "Review":
        """The review with a model judge's labels as inputs of the estimate. Otherwise as `with_judgments`."""
        origin, given = self._origin, [as_given(labels)]
        if isinstance(origin, Stored):
            with origin.workspace.owning(origin.name):
                study = origin.study()
                add_labels_of_models(study, given, _reading(study.config, settings).data)
                return published(study, origin.tracking)
        config = _reading(origin.config, settings).data
        return self._after(origin, add_model_labels(origin.data, origin.judgments, given, config))

    def _after(self, origin: InMemory, judgments: Judgments) -> "Review":
        history = replace(origin.history, before_judgments=self.summary.as_earlier())
        return replace(origin, judgments=judgments, lists=(*origin.lists, self.to_judge), history=history).reviewed()

    def predict(self, rows: PathOrFrame, run: str | None = None, fold: int | None = None) -> pd.DataFrame:
        """`query`, `doc`, `score` and `rank` for each row, in the order given; by default from this review's winner."""
        if not isinstance(self._origin, Stored):
            raise ConfigError("These runs were not trained here, so there is no model to predict with.")
        study, winner = self._origin.study(), self.verdict.winner if self.verdict else None
        scored = shipping.predict(study, as_given(rows), study.config.data, run or winner, fold)
        return scored.set_axis(rows.index) if isinstance(rows, pd.DataFrame) and len(rows) == len(scored) else scored

    def export(self, format: str, run: str | None = None) -> Export:
        """The model for `solr` or `opensearch`, or the booster's `native` file: its `content`, and `notes` to heed."""
        if not isinstance(self._origin, Stored):
            raise ConfigError("These runs were not trained here, so there is no model to export.")
        return shipping.export(self._origin.study(), format, run or (self.verdict.winner if self.verdict else None))


def _reading(config: Config, settings: dict[str, Any] | None) -> Config:
    if strange := [key for key in settings or () if not key.startswith("data.")]:
        raise ConfigError(f"Only the keys under data. say how to read labels, and {strange[0]} is not one.")
    return parse(Config, amended(plain(config), settings or {}))


def _copy(table: pd.DataFrame | None, columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame(columns=columns) if table is None else table.copy()
