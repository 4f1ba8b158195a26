"""The LTR plugins of OpenSearch and Elasticsearch. Their trees work in float32, and go left below the threshold.

They leave a feature unset where its query does not match. That is 0 in old versions, always goes right in OpenSearch
3.2 to 3.7, and goes where the split says in the newest.
"""

import json
import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from harness.errors import UnsupportedError
from harness.rankers.formula import Formula, Node, Split, Standardised, just_above, just_below, nodes
from harness.rankers.model_files import read_trees
from harness.serving.engines import Engine, Outgoing, Version, Written, without_offset

MISSING = float(np.finfo(np.float32).max)  # a value that the trees treat as they do a missing one
_MAX_NODES = 500_000
_FOR_OTHER_VERSIONS = (
    "OpenSearch 3.2 to 3.7 need that, so for them lower ranker.leaves. For any other version, or if each feature's "
    "query matches every document, use format=elasticsearch, which writes the same model without it"
)


def write(outgoing: Outgoing, unset_goes_right: bool) -> Written:
    formula, names, notes = outgoing.formula, outgoing.features, []
    is_log_odds = formula.sigmoid and bool(formula.weights)
    if formula.weights:  # nothing bounds its scores, so they get as much room again as they span
        lowest = 2 * outgoing.lowest - outgoing.highest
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
        guarded = set(formula.used if unset_goes_right else formula.tells_missing_from_zero)
        cure = _FOR_OTHER_VERSIONS if unset_goes_right else "Fill them in the data, or lower ranker.leaves"
        budget = _budget(cure)
        trees = [_missing_right(tree, guarded, (), (), budget) for tree in formula.trees]
        splits = [_node(tree, names, count(), 0) for tree in [formula.offset] * bool(formula.offset) + trees]
        definition = {"objective": "binary:logistic", "splits": splits} if formula.sigmoid else splits
        model = {"type": "model/xgboost+json", "definition": json.dumps(definition, separators=(",", ":"))}
        if gappy := outgoing.gappy:
            notes.append(
                f"The model tells a missing value from 0 in these features: {', '.join(gappy)}. They must give 0 "
                "wherever your data has 0. Up to OpenSearch 3.1 and Elasticsearch's plugin 1.5.8, they must also give "
                f"{MISSING:.8g} when they have no value."
            )
    notes.append(f"Any {'other ' * bool(outgoing.gappy)}feature counts as 0 where its query does not match.")
    return Written({"model": {"name": outgoing.name, "model": model}}, notes, added, is_log_odds)


def read(document: Any, features: list[str]) -> Formula:
    model = document["model"]["model"]
    definition = json.loads(model["definition"])
    if model["type"] == "model/linear":
        norms = {features.index(name): each["standard"] for name, each in model["feature_normalizers"].items()}
        standardised = {at: Standardised(norm["mean"], norm["standard_deviation"]) for at, norm in norms.items()}
        return Formula([], {features.index(name): weight for name, weight in definition.items()}, standardised)
    return read_trees(definition, features)


_OLD = Version("OpenSearch up to 3.1 and Elasticsearch's plugin up to 1.5.8", unset=0, stand_in=MISSING)
_MIDDLE = Version("OpenSearch 3.2 to 3.7", math.nan, math.nan, always_right=True)
_NEW = Version("OpenSearch from 3.8 and Elasticsearch's later plugins", math.nan, math.nan)
OPENSEARCH = Engine(partial(write, unset_goes_right=True), read, [_OLD, _MIDDLE, _NEW])
ELASTICSEARCH = Engine(partial(write, unset_goes_right=False), read, [_OLD, _NEW])


def _linear(formula: Formula, names: list[str]) -> dict[str, Any]:
    norms = {
        names[at]: {"standard": {"mean": mean, "standard_deviation": deviation}}
        for at, (mean, deviation) in formula.standardised.items()
    }
    weights = {names[at]: weight for at, weight in formula.weights.items()}
    return {"type": "model/linear", "definition": json.dumps(weights), "feature_normalizers": norms}


def _budget(cure: str) -> Iterator[int]:
    yield from range(_MAX_NODES)
    raise UnsupportedError(f"it takes over {_MAX_NODES:,} nodes to spell out where its missing values go. {cure}")


def _missing_right(
    node: Node, guarded: Collection[int], absent: tuple[int, ...], present: tuple[int, ...], budget: Iterator[int]
) -> Node:
    """The same tree, with no split that needs a missing value to go left: one above it sends that right first."""
    next(budget)
    if not isinstance(node, Split):
        return node

    def rewritten(child: Node, is_absent: bool = False, is_present: bool = False) -> Node:
        own = (node.feature,)
        return _missing_right(child, guarded, absent + own * is_absent, present + own * is_present, budget)

    if node.feature in absent:
        return rewritten(node.left if node.missing_left else node.right)
    if node.feature not in guarded:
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
