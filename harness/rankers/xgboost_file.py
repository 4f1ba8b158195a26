"""What is in an XGBoost model, and its file as other tools want it."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from scipy.special import expit

from harness.errors import DataError
from harness.io.cells import as_name
from harness.rankers.formula import Formula, Node, Split, just_below
from harness.rankers.model_files import survives
from harness.rankers.protocol import Categories, Inputs, Names

_TRIAL = """import json, xgboost
json.loads(xgboost.Booster(model_file=bytearray(sys.stdin.buffer.read())).save_raw("json"))"""
_DENSE = "trained_on_dense_rows"  # an attribute of the files that we export


def formula(booster: xgboost.Booster) -> Formula:
    learner = _document(booster)["learner"]
    return Formula([_node(tree, 0) for tree in learner["gradient_booster"]["model"]["trees"]], offset=_base(learner))


def _node(tree: dict[str, Any], at: int) -> Node:
    value, left, right = (tree[key][at] for key in ("split_conditions", "left_children", "right_children"))
    if left < 0:
        return float(np.float32(value))
    at_most = float("nan") if tree["split_type"][at] else just_below(value)
    return Split(
        tree["split_indices"][at], at_most, bool(tree["default_left"][at]), _node(tree, left), _node(tree, right)
    )


def whole(content: bytes) -> bytes:
    """The file, once XGBoost is known to come back from reading it."""
    if not survives(_TRIAL, content):
        raise ValueError("damaged")
    return content


def inputs(booster: xgboost.Booster) -> Inputs:
    learner, width = _document(booster)["learner"], booster.num_features()
    sizes, model = learner["learner_model_param"], learner["gradient_booster"]
    if max(int(sizes["num_class"]), int(sizes["num_target"])) > 1:
        raise DataError("it gives a score for each of several classes, and a ranking needs one")
    if model["name"] == "gblinear":
        raise DataError("it is a linear model (gblinear), and only XGBoost's trees are read")
    model = model.get("gbtree", model)["model"]
    splits = {split for tree in model["trees"] for split in _splits(tree)}
    if any(model["tree_info"]) or not all(0 <= feature < width for feature, _ in splits):
        raise ValueError("damaged")
    stored = booster.get_categories(export_to_arrow=True).to_arrow() if "c" in (booster.feature_types or ()) else ()
    categories = [
        Categories(list(as_name(own.to_pandas())), [at]) for at, (_, own) in enumerate(stored or ()) if own is not None
    ]
    # With nothing missing in training, every split gets the same way for a missing value: right, or by `exact` left.
    went_left = {feature for feature, missing_left in splits if missing_left}
    seen_missing = went_left if len({missing_left for _, missing_left in splits}) > 1 else set()
    names, used = list(booster.feature_names or ()) or None, {feature for feature, _ in splits}
    return Inputs(names, width, used, categories, booster.attr(_DENSE) is None, seen_missing)


def _splits(tree: dict[str, Any]) -> Iterator[tuple[int, bool]]:
    """Each one's feature, and whether a missing value goes left. XGBoost would follow a damaged link anywhere."""
    waiting, seen = [0], set()
    while waiting:
        if (at := waiting.pop()) < 0 or at in seen:
            raise ValueError("damaged")
        seen.add(at)
        if tree["left_children"][at] != -1:
            waiting += [tree["left_children"][at], tree["right_children"][at]]
            yield tree["split_indices"][at], bool(tree["default_left"][at])


def native(booster: xgboost.Booster, named: Names, offset: float, sigmoid: bool) -> bytes:
    """A loss of ours leaves squared error as the objective, and its start is not in the trees."""
    document, names = _document(booster), [re.sub(r"[\[\]<]", "_", name) for name in named.features]
    learner, example = document["learner"], _example(named, "binary:logistic" if sigmoid else "rank:ndcg")
    base = _base(learner) + offset
    learner["learner_model_param"]["base_score"] = f"[{float(expit(base)) if sigmoid else base:.9E}]"
    learner["feature_names"], learner["attributes"][_DENSE] = names, "true"
    if not learner["objective"]["name"].startswith("rank:"):
        learner["objective"] = example["objective"]
    if named.categories:
        learner["gradient_booster"]["model"]["cats"] = example["gradient_booster"]["model"]["cats"]
    return json.dumps(document).encode()


def _example(named: Names, objective: str) -> Any:
    """XGBoost's own way to write this objective and these categories."""
    columns = {
        f"f{place}": pd.Categorical.from_codes([0, 0], named.levels(name)) if name in named.categories else [0, 1]
        for place, name in enumerate(named.features)
    }
    data = xgboost.DMatrix(pd.DataFrame(columns), [0, 1], enable_categorical=True, nthread=1)
    return _document(xgboost.train({"objective": objective, "nthread": 1}, data, 1))["learner"]


def _document(booster: xgboost.Booster) -> Any:
    return json.loads(booster.save_raw("json"))


def _base(learner: dict[str, Any]) -> float:
    return float(learner["learner_model_param"]["base_score"].strip("[]"))
