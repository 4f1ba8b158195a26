"""What is in a LightGBM model, and its file as other tools want it."""

import json
import re
from typing import Any

import lightgbm
import numpy as np
import pandas as pd

from harness.errors import DataError, UnsupportedError
from harness.io.cells import as_name
from harness.rankers.formula import Formula, Node, Split, rounded_down
from harness.rankers.model_files import survives
from harness.rankers.protocol import Categories, Inputs, Names

_TRIAL = """import lightgbm
booster = lightgbm.Booster(model_str=sys.stdin.buffer.read().decode())
booster.model_to_string(), booster.feature_importance(), booster.predict([[0] * booster.num_feature()])"""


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


def whole(content: bytes) -> bytes:
    """The file, once it is known not to be damaged. LightGBM trusts every size and index in it."""
    content = content.replace(b"\r\n", b"\n")
    body, end, rest = content.partition(b"end of trees")
    head, *trees = re.split(rb"(?m)^(?=Tree=)", body)
    header, sizes = _fields(head), [str(len(tree)) for tree in trees]
    lost_categories = b"cat_threshold=" in body and b"end of parameters" not in rest
    fits = end and not lost_categories and header.get("tree_sizes", sizes) == sizes
    width = int(header["max_feature_idx"][0]) + 1
    if not (fits and all(_is_tree(_fields(tree), width) for tree in trees) and survives(_TRIAL, content)):
        raise ValueError("damaged")
    return content


def _fields(lines: bytes) -> dict[str, list[str]]:
    return {key: values.split() for key, _, values in (line.partition("=") for line in lines.decode().split("\n"))}


def _is_tree(tree: dict[str, list[str]], width: int) -> bool:
    """Each node but the root is one node's child; a leaf's number is negative."""
    leaves, children = int(tree["num_leaves"][0]), sorted(map(int, tree["left_child"] + tree["right_child"]))
    features = [*tree["split_feature"], *tree.get("leaf_features", ())]
    return (
        (leaves == 1 or children == [*range(-leaves, 0), *range(1, leaves - 1)])
        and all(0 <= int(feature) < width for feature in features)
        and len(np.array(tree["threshold"], float)) == len(tree["split_feature"]) == leaves - 1
        and np.isfinite(np.array(tree["leaf_value"], float)).sum() == leaves
    )


def inputs(booster: lightgbm.Booster) -> Inputs:
    if booster.num_model_per_iteration() > 1:
        raise DataError("it gives a score for each of several classes, and a ranking needs one")
    text = booster.model_to_string(1)
    names, header = booster.feature_name(), _fields(text.encode())
    levels = [list(as_name(pd.Series(own))) for own in booster.pandas_categorical or ()]
    # Not from `booster.params`, which LightGBM 4.6 leaves empty for a model that was loaded from text.
    listed = found[1].split(",") if (found := re.search(r"(?m)^\[categorical_feature: ([\d,]+)\]", text)) else []
    if len(listed) == len(levels):
        categories = [Categories(own, [at]) for own, at in zip(levels, sorted(map(int, listed)), strict=True)]
    else:  # an ordered category is trained as a number, and the file does not say which
        ranges = [re.findall(r"[^\[\]:]+", info.replace("none", "")) for info in header["feature_infos"]]
        categories = [Categories(own, _with_codes(ranges, len(own))) for own in levels]
    used = np.flatnonzero(booster.feature_importance()).tolist()
    return Inputs(None if names[0] == "Column_0" else names, len(names), used, categories)


def _with_codes(ranges: list[list[str]], count: int) -> list[int]:
    """The features whose values in training could have been the codes of so many categories."""
    return [at for at, values in enumerate(ranges) if set(map(float, values)) <= set(range(-1, count))]


def native(text: str, named: Names, offset: float, sigmoid: bool) -> bytes:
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
    levels = json.dumps([named.levels(name) for name in named.features if name in named.categories] or None)
    return f"{text.rpartition('pandas_categorical:')[0]}pandas_categorical:{levels}\n".encode()
