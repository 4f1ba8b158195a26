"""Solr's LTR module. Its trees work in float32, and go left if the value is at most the threshold plus 1e-6."""

import json
import math
from collections import defaultdict
from typing import Any

import numpy as np

from harness.errors import UnsupportedError
from harness.rankers.formula import Formula, Node, Split, Standardised, just_above, just_below
from harness.serving.engines import Engine, Outgoing, Version, Written, without_offset

_SLACK = np.float32(1e-6)
_UNMOVED = 5  # from 2 to this power, a float32 is too coarse for the slack to move it
_MAX_POWER = 126
_ZERO = 1.1e-35  # the boosters' ways of saying "below 0" and "up to 0" are within this
# SolrCloud keeps all of a collection's models, indented, in one ZooKeeper node of 1 MB. One model gets a quarter.
_MAX_STORED_BYTES = 250_000


def write(model: Outgoing) -> Written:
    formula, names, gappy = model.formula, model.features, model.gappy
    notes = [
        "Solr has no sigmoid, so its scores are the log-odds of `predict`'s. The order is the same."
    ] * formula.sigmoid
    params: dict[str, Any]
    if formula.weights:
        formula = without_offset(formula)
        kind, params = "LinearModel", {"weights": {names[at]: weight for at, weight in formula.weights.items()}}
        standardised: dict[int, Standardised] = formula.standardised
    else:
        powers = _powers(formula)
        standardised = {at: Standardised(0.0, 2.0**-power) for at, power in powers.items() if power}
        trees = [formula.offset] * bool(formula.offset) + formula.trees
        written = [{"weight": "1", "root": _node(tree, names, powers, bool(gappy))} for tree in trees]
        kind, params = "MultipleAdditiveTreesModel", {"trees": written}
    if gappy:
        params["isNullSameAsZero"] = False
        notes.append(
            "The model tells a missing value from 0, so it needs Solr 9.2 or later. In the feature store, put "
            f'"defaultValue": "NaN" in the "params" of these features: {", ".join(gappy)}. They must then give 0 '
            "wherever your data has 0."
        )
    notes.append(f"Any {'other ' * bool(gappy)}feature that has no value must count as 0, as it does by default.")
    features = [{"name": names[at]} | _norm(standardised.get(at)) for at in formula.used or [0]]
    document = {
        "class": f"org.apache.solr.ltr.model.{kind}",
        "name": model.name,
        "features": features,
        "params": params,
    }
    return Written(document, notes, as_log_odds=formula.sigmoid)


def read(document: Any, features: list[str]) -> Formula:
    def node(written: Any) -> Node:
        if "value" in written:
            return float(np.float32(written["value"]))
        children = node(written["left"]), node(written["right"])
        at_most = _as_used(float(written["threshold"]))
        return Split(features.index(written["feature"]), at_most, written.get("missing") == "left", *children)

    norms = {features.index(each["name"]): each["norm"]["params"] for each in document["features"] if "norm" in each}
    return Formula(
        [node(tree["root"]) for tree in document["params"].get("trees", ())],
        {features.index(name): weight for name, weight in document["params"].get("weights", {}).items()},
        {at: Standardised(float(norm["avg"]), float(norm["std"])) for at, norm in norms.items()},
    )


SOLR = Engine(write, read, [Version("Solr", unset=0, stand_in=math.nan)])


def wrapper(content: bytes, file_name: str) -> bytes | None:
    """For a model too large for SolrCloud's store, what to upload in its place: it has Solr read the file instead."""
    document = json.loads(content)
    if len(json.dumps(document, indent=2)) <= _MAX_STORED_BYTES:
        return None
    kind = "org.apache.solr.ltr.model.DefaultWrapperModel"
    return json.dumps({"class": kind, "name": document["name"], "params": {"resource": file_name}}).encode() + b"\n"


def _powers(formula: Formula) -> dict[int, int]:
    """Where the slack would swamp a feature's thresholds, Solr multiplies it by a power of 2, which is exact."""
    thresholds = defaultdict(set)
    for split in formula.splits():
        thresholds[split.feature].add(split.at_most)
    powers = dict.fromkeys(thresholds, 0)
    for at, values in thresholds.items():
        if any(_as_used(_less_slack(value)) != value for value in values):
            exponents = [math.frexp(value)[1] for value in values if value and math.isfinite(value)]
            powers[at] = max(min(_UNMOVED + 1 - min(exponents), _MAX_POWER - max(*exponents, 0)), 0)
    return powers


def _node(node: Node, names: list[str], powers: dict[int, int], with_missing: bool) -> dict[str, Any]:
    if not isinstance(node, Split):
        return {"value": f"{node:.9g}"}
    wanted = node.at_most * 2.0 ** powers[node.feature]
    if _as_used(threshold := _less_slack(wanted)) != wanted and abs(node.at_most) > _ZERO:
        raise UnsupportedError(f"the thresholds of {names[node.feature]!r} span more than its floats can. Rescale it")
    return {
        "feature": names[node.feature],
        "threshold": f"{threshold:.9g}".replace("inf", "Infinity"),
        **({"missing": "left" if node.missing_left else "right"} if with_missing else {}),
        "left": _node(node.left, names, powers, with_missing),
        "right": _node(node.right, names, powers, with_missing),
    }


def _as_used(threshold: float) -> float:
    return float(np.float32(threshold) + _SLACK)


def _less_slack(at_most: float) -> float:
    """The threshold that comes nearest to this one from below, once Solr has added its slack."""
    guess = float(np.float32(at_most) - _SLACK)
    return next(each for each in (just_above(guess), guess, just_below(guess)) if _as_used(each) <= at_most)


def _norm(standardised: Standardised | None) -> dict[str, Any]:
    if standardised is None:
        return {}
    params = {"avg": f"{standardised.mean:.9g}", "std": f"{standardised.deviation:.9g}"}
    return {"norm": {"class": "org.apache.solr.ltr.norm.StandardNormalizer", "params": params}}
