"""Opening a model file from elsewhere. It may be damaged, or of a kind that cannot be scored here."""

import codecs
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from harness.arrays import Array
from harness.errors import DataError
from harness.rankers import ranker_named
from harness.rankers.formula import Formula, Node, Split, just_below
from harness.rankers.protocol import Inputs, Predictor

_KINDS = {  # by how a file starts; the first that fits
    "lightgbm": rb"tree\r?\n",
    "tree dump": rb'\s*\[\s*"?\s*\{|\s*\{.*?("splits"|"model/xgboost\+json")',
    "xgboost": rb'\s*\{\s*"(learner|Config|Model)"|\{[LliU]|\s*\{.*"learner"',
    "a Solr model": rb"\s*[\[{].*org\.apache\.solr",
    "a RankLib model": rb"\s*(## |<ensemble|<\?xml)|.*model/ranklib",
    "a CatBoost model": rb'CBM1|\s*\{.*"(features_info|model_info|oblivious_trees)"',
    "LightGBM's dump, and not what its `save_model` writes": rb'\s*\{\s*"name":\s*"tree"',
    "a pickle, which is never opened as it can run code": rb"\x80[\x02-\x05]",
}
_HEAD_BYTES = 4096

# Each library loads faster without the optional ones that it would look for.
_PRELUDE = "import sys; sys.modules.update(dict.fromkeys(['pandas', 'sklearn', 'matplotlib', 'pyarrow', 'dask']))\n"
_SECONDS, _SECONDS_A_MEGABYTE = 8, 1  # of the processor, so that a busy machine makes no difference
_BYTES, _BYTES_A_BYTE = 1 << 30, 100

_WITH_SIGMOID = ("binary:logistic", "reg:logistic")


def open_model(path: Path) -> tuple[Predictor, Inputs]:
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        return _opened(content)
    except DataError as reason:
        raise cannot_score(path, str(reason)) from None
    except Exception:  # each library has errors of its own
        raise DataError(f"{path} is damaged or cut short. Copy it again, or save it again with `save_model`.") from None


def cannot_score(path: Path, reason: str) -> DataError:
    return DataError(f"{path} cannot be scored here: {reason}. In its place, give production's scores as a column.")


@lru_cache(4)
def _opened(content: bytes) -> tuple[Predictor, Inputs]:
    kind = next((kind for kind, start in _KINDS.items() if re.match(start, content[:_HEAD_BYTES], re.DOTALL)), None)
    if kind not in ("lightgbm", "xgboost", "tree dump"):
        raise DataError(
            f"it is {kind or 'not what the `save_model` of LightGBM or XGBoost writes, nor a dump of trees'}"
        )
    return load_dump(content) if kind == "tree dump" else ranker_named(kind).load_outside(content)


def survives(script: str, content: bytes) -> bool:
    """Whether a script that reads this from its standard input ends well, in the time and memory that it needs.

    A booster first reads a file this way, as on a damaged one it may crash, or never stop.
    """
    seconds, memory = _SECONDS + _SECONDS_A_MEGABYTE * len(content) / 1e6, _BYTES + _BYTES_A_BYTE * len(content)
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        words, quiet = [sys.executable, "-P", "-c", _PRELUDE + script], subprocess.DEVNULL
        with psutil.Popen(words, stdin=file, stdout=quiet, stderr=quiet, env=env) as child:
            try:
                while sum(child.cpu_times()[:2]) < seconds and child.memory_info().rss < memory:
                    with suppress(psutil.TimeoutExpired):
                        return bool(child.wait(0.02) == 0)
            finally:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
    return False


@dataclass(frozen=True)
class TreeDump:
    """XGBoost's dump of its trees, which is the form that the LTR plugins of OpenSearch and Elasticsearch take."""

    content: bytes
    formula: Formula

    @property
    def trees(self) -> int:
        return len(self.formula.trees)

    def predict(self, features: Array) -> Array:
        return self.formula.score(features)

    def depends_on_the_version(self, features: Array) -> Array:
        """A mask of the rows. Some plugins read a missing value as 0, and some always send it right."""
        others = self.predict(np.nan_to_num(features)), self.formula.rerouted(lambda _: False).score(features)
        return np.asarray((self.predict(features) != others).any(axis=0))

    def dump(self) -> bytes:
        return self.content

    def on_one_thread(self) -> "TreeDump":
        return self


def load_dump(content: bytes) -> tuple[TreeDump, Inputs]:
    """The trees alone, or the request that uploads them, or the plugin's answer that shows them."""
    definition = json.loads(content)
    while isinstance(definition, dict) and (key := {"_source", "model", "definition"} & set(definition)):
        if definition.get("feature_normalizers"):
            raise DataError("it has the plugin normalise its features")
        definition = _parsed(definition[key.pop()])
    names = list(dict.fromkeys(name for tree in _trees(definition) for name in _features(tree)))
    formula = read_trees(definition, names)
    return TreeDump(content, formula), Inputs(names, len(names), formula.used, may_be_sparse=True)


def read_trees(definition: Any, features: list[str]) -> Formula:
    places = {name: place for place, name in enumerate(features)}

    def node(written: Any) -> Node:
        if "leaf" in written:
            return float(np.float32(written["leaf"]))
        children = {child["nodeid"]: node(child) for child in written["children"]}
        at_most, missing_left = just_below(written["split_condition"]), written.get("missing") == written["yes"]
        return Split(places[written["split"]], at_most, missing_left, children[written["yes"]], children[written["no"]])

    has_sigmoid = isinstance(definition, dict) and definition.get("objective") in _WITH_SIGMOID
    return Formula(list(map(node, _trees(definition))), sigmoid=has_sigmoid)


def _trees(definition: Any) -> list[Any]:
    return list(map(_parsed, definition["splits"] if isinstance(definition, dict) else definition))


def _parsed(value: Any) -> Any:
    """Both the plugin and XGBoost's `get_dump` put JSON within JSON's strings."""
    return json.loads(value) if isinstance(value, str) else value


def _features(node: Any) -> Iterator[str]:
    if "leaf" not in node:
        if isinstance(node["split_condition"], list):
            raise DataError("it splits on categories, whose names a dump does not have")
        yield node["split"]
        for child in node["children"]:
            yield from _features(child)
