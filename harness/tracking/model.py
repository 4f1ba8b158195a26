"""The MLflow models of release 0.1.0 name this module as their loader, so it must not move."""

import json
from pathlib import Path

from harness.rankers import ranker_named
from harness.tracking.ltr_harness_scorer import Loaded


def _load_pyfunc(path: str) -> Loaded:
    ranker = json.loads(Path(path, "signature.json").read_bytes())["ranker"]
    return Loaded(Path(path), ranker_named(ranker).load_alone)
