"""When two runs may be ranked together, and when one may stand for another."""

from collections.abc import Mapping

from harness.config import Config, plain
from harness.data.dataset import Dataset
from harness.files import digest
from harness.metrics.metric import Metric
from harness.records.run import library_versions

# Raise this with any change that moves a trained model's scores, so that stored runs are not reused.
# tests/training/test_identity.py holds this version's scores, and fails if they move.
TRAINING_VERSION = 3
_TIME_SPLIT_VERSION = 2  # likewise, for a change that moves only where a split by time cuts


def run_versions() -> dict[str, str]:
    """What a run's record notes."""
    return library_versions() | {"training": str(TRAINING_VERSION)}


def deciding_versions(versions: Mapping[str, str]) -> dict[str, str]:
    """Those that can change a model. Python's patch releases and this package's other changes cannot."""
    python = ".".join(versions["python"].split(".")[:2])
    return {name: version for name, version in versions.items() if name != "ltr-harness"} | {"python": python}


def study_key(config: Config, data: Dataset) -> str:
    """Runs may be ranked together if they share this: the data, the split, the stopping rule and the code."""
    stopping = (str(Metric.parse(config.eval.metric)), plain(config.eval.conventions))
    split = plain(config.split) | ({"by_time": _TIME_SPLIT_VERSION} if data.has("time") else {})
    return digest(data.fingerprint, split, stopping, deciding_versions(run_versions()))
