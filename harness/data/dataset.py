"""The one shape that all data takes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.feather
import xxhash

from harness.arrays import Array, owners, run_offsets
from harness.config import parse, plain
from harness.data.clicks import Clicks
from harness.data.feature_leaks import FeatureLeak, find_feature_leaks
from harness.data.hashing import hash_text
from harness.data.scale import Scale
from harness.files import digest, read_versioned, staged, write_json
from harness.machine import release_memory

FORMAT = 3
LOGGED_ORDER = "the logged order"  # the incumbent of a click log that names no other
BASELINE = "baseline:"  # in front of the name of each further baseline's scores
SMOOTHED = "smoothed:"  # and of a model file's scores with its inputs nudged
MODEL = "model:"  # in front of the name of each model judge's column
SHOWN = "show:"  # in front of the name of each column that is kept for people to read


@dataclass(frozen=True)
class Schema:
    """What was understood of the input."""

    features: tuple[str, ...] = ()
    categories: dict[str, list[str]] = field(default_factory=dict)  # a category's code is its place
    on_request: tuple[str, ...] = ()  # features that a model gets only if data.features names them
    roles: dict[str, str] = field(default_factory=dict)  # of each column in the input
    incumbent: str | None = None
    notes: tuple[str, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)  # numeric columns, and what their names say that they are
    scale: Scale = field(default_factory=Scale)
    leaks: tuple[FeatureLeak, ...] = ()
    cautions: tuple[str, ...] = ()  # notes that belong on the first screen

    def distrusted(self, trusted: Collection[str]) -> dict[str, FeatureLeak]:
        """The features that know the label, but for those that the user vouches for."""
        return {leak.feature: leak for leak in self.leaks if leak.feature not in trusted}


def no_judgments() -> pd.DataFrame:
    text = pd.Series(dtype="str")
    return pd.DataFrame({"query": text, "doc": text, "label": pd.Series(dtype=float)})


@dataclass(frozen=True, eq=False)
class Dataset:
    """Candidate documents, grouped by query, in an order that owes nothing to their labels.

    `rows` always has `query`, `doc`, `label` (NaN for unjudged) and `input_order` (the row's place in
    the input). It may have `incumbent`, `truth`, `weight`, `fold`, `group`, `time`, `segment`, `text`
    (the query's words), `source_query` (the id as given, where two parts share it), `junk` (a grade
    below 0 in qrels), `unit` (a number that related queries share) and a column for each model judge.
    `outside` holds judged documents that are not candidates; they count in ideal lists.
    """

    features: Array
    rows: pd.DataFrame
    schema: Schema
    outside: pd.DataFrame = field(default_factory=no_judgments)
    clicks: Clicks | None = None

    def __post_init__(self) -> None:
        self.features.setflags(write=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        shape = f"{len(self):,} rows, {len(self.query_ids):,} queries, {len(self.feature_names)} features"
        return f"Dataset({shape})"

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.schema.features

    @property
    def has_features(self) -> bool:
        """Imported runs have none."""
        return bool(self.schema.features)

    @property
    def judges(self) -> list[str]:
        """The models that have labelled some rows."""
        return [name.removeprefix(MODEL) for name in self.rows if name.startswith(MODEL)]

    @property
    def labels(self) -> Array:
        return self.column("label")

    @property
    def ids(self) -> pd.DataFrame:
        return self.rows[["query", "doc"]]

    @property
    def queries(self) -> Array:
        return self.column("query")

    @property
    def docs(self) -> Array:
        return self.column("doc")

    @cached_property
    def offsets(self) -> Array:
        return run_offsets(self.rows["query"].array)

    @cached_property
    def query_ids(self) -> Array:
        return self.by_query("query")

    @cached_property
    def incomplete_features(self) -> Array:
        """The places of those that are missing in some row."""
        return np.flatnonzero(np.isnan(self.features.min(axis=0)))

    def has(self, name: str) -> bool:
        return name in self.rows

    def column(self, name: str) -> Array:
        values: Array = self.rows[name].to_numpy()
        values.setflags(write=False)
        return values

    def by_query(self, name: str) -> Array:
        """A column's value for each query."""
        return np.asarray(self.rows[name].iloc[self.offsets[:-1]].to_numpy())

    def take(self, rows: Array | slice, features: tuple[str, ...]) -> Array:
        """A matrix of some rows and features."""
        if features == self.feature_names:
            return self.features[rows]
        columns = np.array([self.feature_names.index(name) for name in features], dtype=int)
        return np.asarray(
            self.features[np.ix_(np.arange(len(self))[rows] if isinstance(rows, slice) else rows, columns)]
        )

    def shown(self, rows: Array) -> pd.DataFrame:
        """The titles, and whatever else `data.columns.show` names, of some rows."""
        columns = {name: name.removeprefix(SHOWN) for name in self.rows if name.startswith(SHOWN)}
        return self.rows[list(columns)].iloc[rows].rename(columns=columns)

    def for_a_judge(self, rows: Array, more: Mapping[str, object]) -> pd.DataFrame:
        """Some rows' ids and text, and then `more` columns."""
        ids = self.rows.filter(["query", "text", "doc"]).iloc[rows].rename(columns={"text": "query_text"})
        shown = self.shown(rows).rename(columns=lambda name: f"{name} (shown)" if name in {*ids, *more} else name)
        return pd.concat([ids, shown], axis=1).assign(**more).reset_index(drop=True)

    def with_leaks(self) -> "Dataset":
        """The data, with the features that know the label noted in its schema."""
        scale = self.schema.scale
        labels = np.nan_to_num(self.labels) if scale.only_positives else self.labels
        if self.has("unit"):  # related queries repeat each other, which would make any feature look all-knowing
            labels = np.where(self.column("unit") == owners(self.offsets), labels, np.nan)
        leaks = find_feature_leaks(self.features, self.feature_names, labels, self.offsets, scale.worst)
        return replace(self, schema=replace(self.schema, leaks=leaks))

    def to_frame(self) -> pd.DataFrame:
        """One table of ids, labels and features, which `harness.load` reads back. A log has a row for each position."""
        features = pd.DataFrame(self.features, columns=list(self.feature_names))
        for name, levels in self.schema.categories.items():
            features[name] = pd.Categorical.from_codes(features[name].fillna(-1).astype(int), levels)
        roles = ["query", "doc", "label", "incumbent", "fold", "weight", "group", "time", "segment"]
        given = [name for name in roles if self.has(name) and name not in features]
        judges = {MODEL + name: f"model_label {name}" for name in self.judges}
        frame = pd.concat([self.rows[[*given, *judges]].rename(columns=judges), features], axis=1)
        frame = frame.drop(columns=["label"] * self.schema.scale.from_model)
        if self.clicks is None:
            return frame
        counts = self.clicks.table.set_index("row")
        if "propensity" in counts:
            counts = counts.assign(propensity=counts["propensity"] / counts["impressions"])
        derived = ["label"] * self.schema.scale.from_clicks + ["incumbent"] * (self.schema.incumbent == LOGGED_ORDER)
        return frame.drop(columns=derived).join(counts).reset_index(drop=True)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for equal content."""
        state = xxhash.xxh3_128(np.ascontiguousarray(self.features).reshape(-1).view(np.uint8).data)
        for table in (self.rows, self.outside, *([self.clicks.table] if self.clicks else [])):
            for _, cells in table.items():
                is_text = cells.dtype == "str"
                hashes = hash_text(cells) if is_text else pd.util.hash_array(cells.to_numpy(), categorize=False)
                state.update(hashes.data)
        return digest(state.hexdigest(), list(self.rows), plain(self.schema))

    def save(self, store: Path) -> Path:
        """Keep a snapshot under the fingerprint, unless the store has it already."""
        folder = store / self.fingerprint
        if not folder.exists():
            with staged(folder) as draft:
                draft.mkdir()
                np.save(draft / "features.npy", self.features)
                rows = self.rows.reset_index(drop=True)
                pyarrow.feather.write_feather(rows, draft / "rows.arrow", "uncompressed", chunksize=len(rows))
                self.outside.to_parquet(draft / "outside.parquet", index=False)
                if self.clicks:
                    self.clicks.table.to_parquet(draft / "clicks.parquet", index=False)
                write_json(draft / "schema.json", {"format": FORMAT, **plain(self.schema)})
        return folder

    @classmethod
    def open(cls, folder: Path) -> "Dataset":
        """A snapshot, memory-mapped so that processes share them."""
        version, stored = read_versioned(folder / "schema.json", FORMAT)
        schema = parse(Schema, stored)
        features = np.asarray(np.load(folder / "features.npy", mmap_mode="r"))
        if version < 3:
            rows = pd.read_parquet(folder / "rows.parquet")
        else:
            rows = pyarrow.feather.read_table(folder / "rows.arrow", memory_map=True).to_pandas(split_blocks=True)
        outside = pd.read_parquet(folder / "outside.parquet", use_threads=False)
        clicks = Clicks(pd.read_parquet(log), len(rows)) if (log := folder / "clicks.parquet").exists() else None
        data = cls(features, rows, schema, outside, clicks)
        data = _from_format_1(data) if version == 1 else data
        vars(data)["fingerprint"] = folder.name
        release_memory()
        return data


def _from_format_1(data: Dataset) -> Dataset:
    """It took the labels as they were, kept no leaks or units, and had another name for the input's order."""
    only_positives = bool(np.isnan(data.labels).any() and np.nanmin(data.labels) > 0)
    schema = replace(data.schema, scale=Scale(0.0, float(np.nanmax(data.labels)), only_positives))
    return replace(data, rows=data.rows.rename(columns={"position": "input_order"}), schema=schema).with_leaks()
