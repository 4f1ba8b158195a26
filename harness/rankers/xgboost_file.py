"""What is in an XGBoost model, and its file as other tools want it."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from scipy.special import expit

from harness.data.formats.values import as_name
from harness.errors import DataError
from harness.rankers.formula import Formula, Node, Split, just_below
from harness.rankers.protocol import Inputs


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


def inputs(booster: xgboost.Booster) -> Inputs:
    sizes = json.loads(booster.save_config())["learner"]["learner_model_param"]
    if max(int(sizes["num_class"]), int(sizes["num_target"])) > 1:
        raise DataError("it gives a score for each of several classes, and a ranking needs one")
    stored = booster.get_categories(export_to_arrow=True).to_arrow() if "c" in (booster.feature_types or ()) else ()
    categories = {name: list(as_name(levels.to_pandas())) for name, levels in stored or () if levels is not None}
    return Inputs(
        list(booster.feature_names) if booster.feature_names else None, booster.num_features(), categories, True
    )


def native(booster: xgboost.Booster, named: Inputs, offset: float, sigmoid: bool) -> bytes:
    """A loss of ours leaves squared error as the objective, and its start is not in the trees."""
    document, names = _document(booster), [re.sub(r"[\[\]<]", "_", name) for name in named.names or ()]
    learner, example = document["learner"], _example(named, "binary:logistic" if sigmoid else "rank:ndcg")
    base = _base(learner) + offset
    learner["learner_model_param"]["base_score"] = f"[{float(expit(base)) if sigmoid else base:.9E}]"
    learner["feature_names"] = names
    if not learner["objective"]["name"].startswith("rank:"):
        learner["objective"] = example["objective"]
    if named.categories:
        learner["gradient_booster"]["model"]["cats"] = example["gradient_booster"]["model"]["cats"]
    return json.dumps(document).encode()


def _example(named: Inputs, objective: str) -> Any:
    """XGBoost's own way to write this objective and these categories."""
    columns = {
        f"f{place}": pd.Categorical.from_codes([0, 0], named.levels(name)) if name in named.categories else [0, 1]
        for place, name in enumerate(named.names or ())
    }
    data = xgboost.DMatrix(pd.DataFrame(columns), [0, 1], enable_categorical=True, nthread=1)
    return _document(xgboost.train({"objective": objective, "nthread": 1}, data, 1))["learner"]


def _document(booster: xgboost.Booster) -> Any:
    return json.loads(booster.save_raw("json"))


def _base(learner: dict[str, Any]) -> float:
    return float(learner["learner_model_param"]["base_score"].strip("[]"))
