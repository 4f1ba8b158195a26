"""The LTR plugins of OpenSearch and Elasticsearch. Their trees work in float32, and go left below the threshold.

A missing value is 0 in old versions, goes right in later ones, and follows the model only in the newest.
"""

import json
import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from harness.errors import UnsupportedError, some
from harness.rankers.formula import Formula, Node, Split, Standardised, just_above, just_below, nodes
from harness.serving.engines.common import Source, Written, without_offset

MISSING = float(np.finfo(np.float32).max)  # a value that the trees treat as they do a missing one
_MAX_NODES = 500_000


def write(source: Source) -> Written:
    formula, names, notes = source.formula, source.features, []
    is_log_odds = formula.sigmoid and bool(formula.weights)
    if formula.weights:  # nothing bounds its scores, so they get as much room again as they span
        lowest = 2 * source.lowest - source.highest
    else:
        lowest = formula.offset + sum(min(x for x in nodes(tree) if not isinstance(x, Split)) for tree in formula.trees)
    added = 0 if formula.sigmoid and not is_log_odds else max(math.ceil(-lowest), 0)
    formula = replace(formula, offset=formula.offset + added)
    if is_log_odds:
        notes.append("The plugin has no sigmoid for linear models, so its scores are the log-odds of `predict`'s.")
    if added:
        notes.append(f"Lucene forbids negative scores, so {added} is added to each. The order is the same.")
    if formula.weights:
        model = _linear(without_offset(formula), names)
    else:
        budget = iter(range(_MAX_NODES))
        trees = [_missing_right(tree, source.incomplete, (), (), budget) for tree in formula.trees]
        splits = [_node(tree, names, count(), 0) for tree in [formula.offset] * bool(formula.offset) + trees]
        definition = {"objective": "binary:logistic", "splits": splits} if formula.sigmoid else splits
        model = {"type": "model/xgboost+json", "definition": json.dumps(definition, separators=(",", ":"))}
        if incomplete := [names[at] for at in formula.used if at in source.incomplete]:
            notes.append(
                f"Elasticsearch, and OpenSearch up to 3.1, read a missing value as 0. There, have these features give "
                f"{MISSING:.8g} when they have no value: {some(incomplete, 10)}."
            )
    return Written({"model": {"name": source.name, "model": model}}, notes, added, is_log_odds)


def read(document: Any, features: list[str]) -> Formula:
    """As a version does that always sends a missing value right."""

    def node(written: Any) -> Node:
        if "leaf" in written:
            return float(np.float32(written["leaf"]))
        left, right = map(node, written["children"])
        return Split(features.index(written["split"]), just_below(written["split_condition"]), False, left, right)

    model = document["model"]["model"]
    definition = json.loads(model["definition"])
    if model["type"] == "model/linear":
        norms = {features.index(name): each["standard"] for name, each in model["feature_normalizers"].items()}
        standardised = {at: Standardised(norm["mean"], norm["standard_deviation"]) for at, norm in norms.items()}
        return Formula([], {features.index(name): weight for name, weight in definition.items()}, standardised)
    is_logistic = isinstance(definition, dict)
    return Formula(list(map(node, definition["splits"] if is_logistic else definition)), sigmoid=is_logistic)


def _linear(formula: Formula, names: list[str]) -> dict[str, Any]:
    norms = {
        names[at]: {"standard": {"mean": mean, "standard_deviation": deviation}}
        for at, (mean, deviation) in formula.standardised.items()
    }
    weights = {names[at]: weight for at, weight in formula.weights.items()}
    return {"type": "model/linear", "definition": json.dumps(weights), "feature_normalizers": norms}


def _missing_right(
    node: Node, incomplete: Collection[int], absent: tuple[int, ...], present: tuple[int, ...], budget: Iterator[int]
) -> Node:
    """The same tree, with no split that needs a missing value to go left: one above it sends that right first."""
    if next(budget, None) is None:
        raise UnsupportedError(
            f"it takes over {_MAX_NODES:,} nodes to spell out where its missing values go. Fill them in the data, or "
            "train smaller trees"
        )
    if not isinstance(node, Split):
        return node

    def rewritten(child: Node, is_absent: bool = False, is_present: bool = False) -> Node:
        own = (node.feature,)
        return _missing_right(child, incomplete, absent + own * is_absent, present + own * is_present, budget)

    if node.feature in absent:
        return rewritten(node.left if node.missing_left else node.right)
    if node.feature not in incomplete:
        return node._replace(left=rewritten(node.left), right=rewritten(node.right))
    if node.missing_left and node.feature not in present:
        sides = rewritten(node, is_present=True), rewritten(node.left, is_absent=True)
        return Split(node.feature, just_below(MISSING), False, *sides)
    return node._replace(missing_left=False, left=rewritten(node.left, is_present=True), right=rewritten(node.right))


def _node(node: Node, names: list[str], ids: Iterator[int], depth: int) -> dict[str, Any]:
    own = {"nodeid": next(ids)}
    if not isinstance(node, Split):
        return own | {"leaf": _short(node)}
    yes, no = (_node(child, names, ids, depth + 1) for child in (node.left, node.right))
    return own | {
        "depth": depth,
        "split": names[node.feature],
        "split_condition": _short(min(just_above(node.at_most), MISSING)),
        "yes": yes["nodeid"],
        "no": no["nodeid"],
        "missing": (yes if node.missing_left else no)["nodeid"],
        "children": [yes, no],
    }


def _short(value: float) -> float:
    """With the fewest digits that give the same float32."""
    return float(str(np.float32(value)))
