"""A `Dataset` on disk, in a folder that is named by its content."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.feather

from harness.config import parse
from harness.data.dataset import Baseline, Dataset, Schema, Truth
from harness.data.evidence import Clicks, Evidence, HumanGrades, Judges, Scale, no_judgments
from harness.files import read_versioned, staged, write_json
from harness.machine import release_memory
from harness.records import migrations

FORMAT = 4


def save(data: Dataset, store: Path) -> Path:
    """Keep a snapshot under the fingerprint, unless the store has it already."""
    folder = store / data.fingerprint
    if not folder.exists():
        (facts, tables), costs = data.parts(), {name: each.cost for name, each in data.baselines.items()}
        with staged(folder) as draft:
            draft.mkdir()
            np.save(draft / "features.npy", data.features)
            for name, table in tables.items():
                pyarrow.feather.write_feather(table, draft / f"{name}.arrow", "uncompressed", chunksize=len(table))
            write_json(draft / "schema.json", {"format": FORMAT, **facts, "costs": costs, "tables": list(tables)})
    return folder


def open_snapshot(folder: Path) -> Dataset:
    """It is memory-mapped, so that processes share its pages."""
    version, facts = read_versioned(folder / "schema.json", FORMAT)
    if version < FORMAT:
        facts, tables = migrations.snapshot(folder, version, facts)
    else:
        mapped = {
            name: pyarrow.feather.read_table(folder / f"{name}.arrow", memory_map=True) for name in facts["tables"]
        }
        tables = {name: table.to_pandas(split_blocks=True) for name, table in mapped.items()}
    data = _whole(facts, tables, np.asarray(np.load(folder / "features.npy", mmap_mode="r")))
    data = data if "leaks" in facts["schema"] else data.with_leaks()
    vars(data)["fingerprint"] = folder.name
    release_memory()
    return data


def as_stored_before(data: Dataset, folder: Path) -> Dataset:
    """That snapshot, if it holds this very data in an earlier format. Its runs are known by its name."""
    if folder.name == data.fingerprint or not (folder / "schema.json").is_file():
        return data
    if read_versioned(folder / "schema.json", FORMAT)[0] == FORMAT:
        return data
    earlier = open_snapshot(folder)
    completed = replace(earlier, schema=replace(earlier.schema, evidence_in=data.schema.evidence_in))
    return earlier if completed.fingerprint == data.fingerprint else data


def _whole(facts: dict[str, Any], tables: dict[str, pd.DataFrame], features: Any) -> Dataset:
    candidates = tables["candidates"]

    grades = truth = None
    if "grades" in tables:
        outside = tables.get("outside", no_judgments())
        grades = HumanGrades(tables["grades"], Scale(*facts["scale"]), facts["only_positives"], outside)
    if "truth" in tables:
        truth = Truth(tables["truth"]["label"].to_numpy(), tables.get("truth_outside", no_judgments()))

    def baseline(name: str, source: str) -> Baseline:
        nudged = tables["nudged"][name].to_numpy() if name in tables.get("nudged", ()) else None
        return Baseline(source, tables["baselines"][name].to_numpy(), nudged, facts["costs"].get(name))

    clicks = Clicks(tables["clicks"], len(candidates)) if "clicks" in tables else None
    evidence = Evidence(grades, clicks, Judges(tables.get("judges", candidates[[]])))
    baselines = {name: baseline(name, source) for name, source in facts["baselines"].items()}
    schema, shown = parse(Schema, facts["schema"]), tables.get("shown", candidates[[]])
    return Dataset(candidates, features, evidence, schema, shown, baselines, truth)
