"""What is in a LightGBM model, and its file as other tools want it."""

import json
import re
from typing import Any

import lightgbm
import pandas as pd

from harness.data.formats.values import as_name
from harness.errors import DataError, UnsupportedError
from harness.rankers.formula import Formula, Node, Split, rounded_down
from harness.rankers.protocol import Inputs


def formula(booster: lightgbm.Booster, iterations: int) -> Formula:
    return Formula([_node(tree["tree_structure"]) for tree in booster.dump_model(iterations)["tree_info"]])


def _node(node: dict[str, Any]) -> Node:
    if "leaf_const" in node:
        raise UnsupportedError("its leaves are linear models, and the engine's are constants. Remove linear_tree")
    if "split_feature" not in node:
        return float(node["leaf_value"])
    if node["missing_type"] == "Zero":
        raise UnsupportedError("it sends 0 the way of a missing value, which no threshold can. Remove zero_as_missing")
    threshold = float("nan") if node["decision_type"] == "==" else node["threshold"]
    missing_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0  # else it is read as 0
    children = _node(node["left_child"]), _node(node["right_child"])
    return Split(node["split_feature"], rounded_down(threshold), missing_left, *children)


def inputs(booster: lightgbm.Booster) -> Inputs:
    if booster.num_model_per_iteration() > 1:
        raise DataError("it gives a score for each of several classes, and a ranking needs one")
    names, levels = booster.feature_name(), booster.pandas_categorical or []
    listed = booster.params.get("categorical_feature") or booster.params.get("categorical_column") or []
    places = sorted(int(place) for place in listed)
    if levels and len(levels) != len(places):
        raise DataError("it does not say which columns were pandas categories. Give its scores as a column instead")
    categories = {names[at]: list(as_name(pd.Series(own))) for at, own in zip(places, levels, strict=False)}
    return Inputs(None if names[0] == "Column_0" else names, len(names), categories)


def native(text: str, named: Inputs, offset: float, sigmoid: bool) -> bytes:
    """A loss of ours leaves no objective in the file, and its start is not in the trees."""
    booster = lightgbm.Booster(model_str=text)
    if booster.feature_name()[0] == "Column_0":
        raise UnsupportedError("two of its features have one name once LightGBM has replaced spaces and punctuation")
    for leaf in range(booster.dump_model(1)["tree_info"][0]["num_leaves"] if offset else 0):
        booster.set_leaf_output(0, leaf, booster.get_leaf_output(0, leaf) + offset)
    objective, text = "binary sigmoid:1" if sigmoid else "lambdarank", booster.model_to_string()
    if not re.search(r"(?m)^objective=(?!custom)", text):
        text = re.sub(r"(?m)^(objective=.*\n)?(?=feature_names=)", f"objective={objective}\n", text, count=1)
        text = text.replace("[objective: custom]", f"[objective: {objective.split()[0]}]")
    levels = json.dumps([named.levels(name) for name in named.names or () if name in named.categories] or None)
    return f"{text.rpartition('pandas_categorical:')[0]}pandas_categorical:{levels}\n".encode()
