"""The one shape that all data takes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from harness.arrays import Array, descending, owners, places, run_offsets
from harness.config import DataConfig, plain
from harness.data.evidence import Evidence, no_judgments
from harness.data.feature_leaks import FeatureLeak, find_feature_leaks
from harness.data.hashing import hash_table
from harness.errors import ConfigError
from harness.files import bytes_digest, digest

INCUMBENT = "incumbent"
LOGGED_ORDER = "the logged order"  # the incumbent of a click log that names no other
Given: TypeAlias = str | pd.DataFrame  # a file, a glob or a folder, or the table itself
# Qrels and LETOR files have conventions: 0 is irrelevant and -1 is unjudged. A table has none.
Form = Literal["qrels", "letor", "table"]


@dataclass(frozen=True)
class Schema:
    """What was understood of the input."""

    features: tuple[str, ...] = ()
    categories: dict[str, list[str]] = field(default_factory=dict)  # a category's code is its place
    on_request: tuple[str, ...] = ()  # features that a model gets only if data.features names them
    roles: dict[str, str] = field(default_factory=dict)  # of each column in the input
    notes: tuple[str, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)  # numeric columns, and what their names say that they are
    leaks: tuple[FeatureLeak, ...] = ()
    cautions: tuple[str, ...] = ()  # notes that belong on the first screen
    has_doc_ids: bool = True  # else a row's place in its query stands for one, and holds only for this very input
    evidence_in: dict[str, tuple[str, ...]] = field(default_factory=dict)  # the columns, by the noun for each kind

    def distrusted(self, trusted: Collection[str]) -> dict[str, FeatureLeak]:
        """The features that know the label, but for those that the user vouches for."""
        return {leak.feature: leak for leak in self.leaks if leak.feature not in trusted}


@dataclass(frozen=True, eq=False)
class Baseline:
    """A ranker that the user has already, by its score for each row. Higher is better, and NaN is none."""

    source: str  # the column or the model file
    given: Array
    nudged: Array | None = None  # a model's mean score with its inputs nudged, for a sample of the queries
    cost: dict[str, float] | None = None  # of serving a model

    @property
    def scores(self) -> Array:
        """A row that it did not score goes last."""
        return np.nan_to_num(self.given, nan=-np.inf, posinf=np.inf, neginf=-np.inf)


class Truth(NamedTuple):
    """Grades that are hidden from training and from every estimate."""

    labels: Array
    outside: pd.DataFrame = no_judgments()


class Origin(NamedTuple):
    """How a `Dataset` that has just been read came to be."""

    config: DataConfig
    frame: pd.DataFrame | None = None  # the input, if it is not at `data.path`
    form: Form = "table"
    omits_zeros: bool = False  # as a sparse LETOR file does


@dataclass(frozen=True, eq=False)
class Dataset:
    """Candidate documents, grouped by query, in an order that owes nothing to their labels.

    `candidates` always has `query`, `doc` and `input_order` (the row's place in the input). It may have `weight`,
    `fold`, `group`, `time`, `date` (a time that nobody asked to split by), `segment`, `text` (the query's words),
    `source_query` (the id as given, where two parts share it) and `unit` (a number that related queries share).
    """

    candidates: pd.DataFrame
    features: Array
    evidence: Evidence
    schema: Schema
    shown: pd.DataFrame  # titles, and whatever else is kept for people to read
    baselines: Mapping[str, Baseline] = field(default_factory=dict)  # by the name of their run
    truth: Truth | None = None
    origin: Origin | None = None

    def __post_init__(self) -> None:
        self.features.setflags(write=False)

    def __len__(self) -> int:
        return len(self.candidates)

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} rows, {len(self.query_ids):,} queries, {len(self.feature_names)} features)"

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.schema.features

    @property
    def has_features(self) -> bool:
        """Imported runs have none."""
        return bool(self.schema.features)

    @property
    def labels(self) -> Array:
        """Those of the evidence that decides; NaN is unjudged."""
        return self.evidence.deciding.labels

    @property
    def incumbent(self) -> Baseline | None:
        return self.baselines.get(INCUMBENT)

    @property
    def ids(self) -> pd.DataFrame:
        return self.candidates[["query", "doc"]]

    @property
    def queries(self) -> Array:
        return self.column("query")

    @property
    def docs(self) -> Array:
        return self.column("doc")

    @cached_property
    def offsets(self) -> Array:
        return run_offsets(self.candidates["query"].array)

    @cached_property
    def query_ids(self) -> Array:
        return self.by_query("query")

    @cached_property
    def incomplete_features(self) -> Array:
        """The places of those that are missing in some row."""
        return np.flatnonzero(np.isnan(self.features.min(axis=0)))

    @property
    def rows(self) -> pd.DataFrame:
        """For users: the candidates with their `label` and, where there are any, `truth` and `incumbent`."""
        more = {"truth": self.truth and self.truth.labels, INCUMBENT: self.incumbent and self.incumbent.given}
        return self.candidates.assign(label=self.labels, **{name: v for name, v in more.items() if v is not None})

    def has(self, name: str) -> bool:
        return name in self.candidates

    def column(self, name: str) -> Array:
        return np.asarray(self.candidates[name].to_numpy())

    def by_query(self, name: str) -> Array:
        """A column's value for each query."""
        return np.asarray(self.candidates[name].iloc[self.offsets[:-1]].to_numpy())

    def take(self, rows: Array | slice, features: tuple[str, ...]) -> Array:
        """A matrix of some rows and features."""
        if features == self.feature_names:
            return self.features[rows]
        columns = np.array([self.feature_names.index(name) for name in features], dtype=int)
        return np.asarray(
            self.features[np.ix_(np.arange(len(self))[rows] if isinstance(rows, slice) else rows, columns)]
        )

    def incumbent_ranks(self, needed_by: str) -> Array:
        """Each row's rank under the incumbent, from 0."""
        if self.incumbent is None:
            raise ConfigError(f"{needed_by} needs the production score. Set data.incumbent to its column.")
        ranks = np.empty(len(self), np.int64)
        ranks[descending(self.incumbent.scores, self.offsets)] = places(self.offsets)
        return ranks

    def for_a_judge(self, rows: Array, more: Mapping[str, object]) -> pd.DataFrame:
        """Some rows' ids and text, and then `more` columns."""
        ids = self.candidates.filter(["query", "text", "doc"]).iloc[rows].rename(columns={"text": "query_text"})
        shown = self.shown.iloc[rows].rename(columns=lambda name: f"{name} (shown)" if name in {*ids, *more} else name)
        return pd.concat([ids, shown], axis=1).assign(**more).reset_index(drop=True)

    def noting(self, *notes: str) -> "Dataset":
        return replace(self, schema=replace(self.schema, notes=(*self.schema.notes, *notes)))

    def with_features(self, names: tuple[str, ...]) -> "Dataset":
        """Only these, and all of them for any model to use."""
        categories = {name: levels for name, levels in self.schema.categories.items() if name in names}
        schema = replace(self.schema, features=names, categories=categories, on_request=())
        return replace(self, features=self.take(slice(None), names), schema=schema)

    def with_leaks(self) -> "Dataset":
        """The data, with the features that know the label noted in its schema."""
        basis = self.evidence.deciding
        labels = np.where(basis.known, np.nan_to_num(basis.labels), np.nan)
        independent = self.column("unit") == owners(self.offsets) if self.has("unit") else np.ones(len(self), bool)
        leaks = find_feature_leaks(
            self.features,
            self.feature_names,
            labels,
            self.offsets,
            self.candidates["doc"],
            independent,
            basis.scale.worst,
        )
        return replace(self, schema=replace(self.schema, leaks=leaks))

    def pooled(self, depth: int) -> "Dataset":
        """With only the grades of the incumbent's top documents, and the rest as hidden truth."""
        if (grades := self.evidence.grades) is None:
            raise ConfigError("data.pool.depth hides human judgments, and this data has none.")
        kept = grades.with_labels(np.where(self.incumbent_ranks("data.pool.depth") < depth, grades.labels, np.nan))
        evidence = replace(self.evidence, grades=replace(kept, outside=grades.outside.assign(label=np.nan)))
        note = f"Labels outside the incumbent's top {depth} are hidden; only the true figures use them."
        return replace(
            self,
            evidence=evidence,
            truth=self.truth or Truth(grades.labels, grades.outside.filter(["query", "doc", "label"])),
        ).noting(note)

    def feature_frame(self, rows: Array | slice = slice(None)) -> pd.DataFrame:
        features = pd.DataFrame(self.features[rows], columns=list(self.feature_names))
        for name, levels in self.schema.categories.items():
            features[name] = pd.Categorical.from_codes(features[name].fillna(-1).astype(int), levels)
        return features

    def to_frame(self) -> pd.DataFrame:
        """One plain table of ids, labels and features. A log has a row for each position."""
        evidence, features = self.evidence, self.feature_frame()
        has_scores = self.incumbent is not None and self.incumbent.source != LOGGED_ORDER
        roles = ["query", "doc", *["label"] * bool(evidence.grades), *[INCUMBENT] * has_scores]
        roles += ["fold", "weight", "group", "time", "segment"]
        given = self.rows.filter([name for name in roles if name not in features])
        frame = pd.concat([given, evidence.judges.table.add_prefix("model_label "), features], axis=1)
        if evidence.clicks is None:
            return frame
        counts = evidence.clicks.table.set_index("row")
        if "propensity" in counts:
            counts = counts.assign(propensity=counts["propensity"] / counts["impressions"])
        return frame.join(counts).reset_index(drop=True)

    def parts(self) -> tuple[dict[str, Any], dict[str, pd.DataFrame]]:
        """All its content but the features: some facts, and the tables that are not empty."""
        evidence, baselines = self.evidence, self.baselines.items()
        facts: dict[str, Any] = {"schema": plain(self.schema), "baselines": {n: each.source for n, each in baselines}}
        tables = {
            "candidates": self.candidates,
            "shown": self.shown,
            "judges": evidence.judges.table,
            "baselines": pd.DataFrame({name: each.given for name, each in baselines}),
            "nudged": pd.DataFrame({name: each.nudged for name, each in baselines if each.nudged is not None}),
        }
        if grades := evidence.grades:
            facts |= {"scale": list(map(float, grades.scale)), "only_positives": grades.only_positives}
            tables |= {"grades": grades.table, "outside": grades.outside}
        if evidence.clicks:
            tables["clicks"] = evidence.clicks.table
        if self.truth:
            tables |= {"truth": pd.DataFrame({"label": self.truth.labels}), "truth_outside": self.truth.outside}
        return facts, {name: table.reset_index(drop=True) for name, table in tables.items() if table.size}

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal content."""
        facts, tables = self.parts()
        features = bytes_digest(np.ascontiguousarray(self.features).reshape(-1).view(np.uint8).data)
        contents = {name: hash_table(table) for name, table in tables.items()}
        return digest(features, facts, contents, list(self.shown), self.evidence.judges.names)
