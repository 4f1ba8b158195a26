"""XGBoost's dump of its trees, which is the form that the LTR plugins of OpenSearch and Elasticsearch take."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.arrays import Array
from harness.errors import DataError
from harness.rankers.formula import Formula, Node, Split, just_below
from harness.rankers.protocol import Inputs

_WITH_SIGMOID = ("binary:logistic", "reg:logistic")


@dataclass(frozen=True)
class TreeDump:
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
