"""XGBoost as a `Ranker`."""

import json
import warnings
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from harness.arrays import Array
from harness.errors import ConfigError, UnsupportedError
from harness.objectives.builtin import Builtin
from harness.objectives.objective import Objective
from harness.rankers import xgboost_file
from harness.rankers.formula import Formula
from harness.rankers.parameters import Features, Setup, builtin_loss, samples
from harness.rankers.problem import FeatureRows, Problem, remembered, row_weights
from harness.rankers.protocol import Inputs, Names
from harness.rankers.recipes import Plan, plan_trees
from harness.rankers.xgboost_params import ALL_PAIRS, VOCABULARY

SUFFIX = ".json"
BYTES_A_VALUE = 2  # its bins
MAX_BUILTIN_QUERY_ROWS = np.inf
_LOSSES = {"lambdamart": "rank:ndcg", "map": "rank:map", "pairwise": "rank:pairwise", "regression": "reg:squarederror"}

plan = plan_trees


def parameters(plan: Plan, objective: Objective, features: Features) -> dict[str, Any]:
    passed = VOCABULARY.read(plan.params)
    # As text, which is the one form that it takes for unnamed columns and that survives a record's JSON.
    if (signs := passed.get("monotone_constraints")) is not None:
        passed["monotone_constraints"] = f"({','.join(map(str, features.directions(signs)))})"
    if (groups := passed.get("interaction_constraints")) is not None:
        passed["interaction_constraints"] = json.dumps(features.groups(groups))
    params: dict[str, Any] = {
        "eta": plan.learning_rate,
        "min_child_weight": None if isinstance(objective.loss, Builtin) else plan.leaf_rows,
        "seed": objective.seed,
    }
    if plan.leaves:
        params |= {"max_leaves": plan.leaves, "max_depth": 0, "grow_policy": "lossguide"}
    params |= {"colsample_bytree": plan.feature_share, "max_bin": plan.bins}
    if plan.random_splits:  # XGBoost has none; coarse bins and half of the rows stand in
        params |= {"max_bin": 64, "subsample": 0.5}
    if loss := builtin_loss(objective, "XGBoost", _LOSSES, ("top_k", "all", "per_doc")):
        params["objective"] = _LOSSES[loss]
        if (pairs := objective.policies.pairs) is not None:
            params["lambdarank_pair_method"] = "mean" if pairs.name == "per_doc" else "topk"
            params["lambdarank_num_pair_per_sample"] = pairs.k or pairs.partners or ALL_PAIRS
        if isinstance(objective.policies.gain, tuple):
            raise UnsupportedError("XGBoost's own loss cannot honour a list of gains; our losses can.")
        if objective.policies.gain == "linear":
            params["ndcg_exp_gain"] = False
    else:
        params["base_score"] = 0.0  # it would start a custom objective at 0.5
    if passed.get("max_cat_threshold") is not None:
        params["max_cat_to_onehot"] = 4  # as in 3.2; by default 3.5 makes no split that the threshold would limit
    params = {name: value for name, value in (params | passed).items() if value is not None}
    if passed:
        _try_out(params, len(features.names))
        VOCABULARY.check(passed, Setup(params, features, plan.rounds))
    return params


def is_random(params: dict[str, Any]) -> bool:
    return samples(params, "subsample|colsample")


def check_device(params: dict[str, Any]) -> None:
    """Without a GPU, XGBoost would train on the processor and only warn."""
    if (device := str(params.get("device", "cpu"))) == "cpu":
        return
    data = xgboost.DMatrix(np.zeros((2, 1)), label=[0, 1], nthread=1)
    with suppress(xgboost.core.XGBoostError), warnings.catch_warnings(action="ignore"):
        booster = xgboost.train({"device": device, "nthread": 1}, data, 1)
        if json.loads(booster.save_config())["learner"]["generic_param"]["device"] != "cpu":
            return
    raise ConfigError(
        f"ranker.params.device={device} needs a GPU, and XGBoost finds none on this machine. Remove that key, or train "
        "where there is one, with the `xgboost` package and not `xgboost-cpu`."
    )


def _try_out(params: dict[str, Any], width: int) -> None:
    """Let the library judge the values. The device may be a worker's alone."""
    data = xgboost.DMatrix(np.zeros((2, width)), label=[0, 1], group=[2], nthread=1)
    try:
        with xgboost.config_context(verbosity=0):
            xgboost.Booster(params | {"device": "cpu", "nthread": 1, "verbosity": 0}, [data]).save_config()
    except ValueError as error:
        raise VOCABULARY.rejection(error) from None


@dataclass(frozen=True)
class Model:
    booster: xgboost.Booster

    def predict(self, features: Array) -> Array:
        return np.asarray(self.booster.inplace_predict(features, predict_type="margin"), dtype=np.float64)

    def importance(self) -> Array:
        gains = self.booster.get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{place}", 0.0) for place in range(self.booster.num_features())])

    def contributions(self, features: Array) -> Array:
        data = xgboost.DMatrix(features, feature_types=self.booster.feature_types, enable_categorical=True)
        return np.asarray(self.booster.predict(data, pred_contribs=True), np.float64)[:, :-1]

    def dump(self) -> bytes:
        return bytes(self.booster.save_raw("json"))

    def native(self, named: Names, offset: float, sigmoid: bool) -> bytes:
        return xgboost_file.native(self.booster, named, offset, sigmoid)

    def formula(self) -> Formula:
        return xgboost_file.formula(self.booster)

    def on_one_thread(self) -> "Model":
        (booster := self.booster.copy()).set_param({"nthread": 1})
        return Model(booster)

    @property
    def trees(self) -> int:
        return self.booster.num_boosted_rounds()


class Training:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._round = problem, 0
        bins = None if problem.params.get("tree_method") == "approx" else int(problem.params.get("max_bin", 256))
        lists, weights = problem.bound.rows.lists, row_weights(problem.bound) if problem.builtin else None
        # With groups, XGBoost wants a weight a query, and groups cannot be taken off again.
        grouped = weights is None or problem.params["objective"].startswith("rank:")
        self._train, self._valid = remembered(
            ("xgboost", problem.train.key, problem.valid and problem.valid.key, bins, grouped),
            problem.train.rows * len(problem.train.names),
            lambda: _bin(problem, bins),
        )
        self._train.set_label(lists.labels > 0 if problem.params.get("objective") == "rank:map" else lists.labels)
        self._train.set_weight([] if weights is None else weights[lists.offsets[:-1]] if grouped else weights)
        if grouped:
            self._train.set_group(lists.sizes)
        cached = [self._train] if self._valid is None else [self._train, self._valid]
        self._booster = xgboost.Booster(problem.params | {"nthread": problem.threads}, cached)

    def step(self) -> None:
        problem = self._problem
        own = None if problem.builtin else lambda scores, _: problem.bound(scores + problem.start, None)
        self._booster.update(self._train, self._round, own)
        self._round += 1

    def train_scores(self) -> Array:
        return self._scores(self._train)

    def valid_scores(self) -> Array:
        return self._scores(self._valid)

    def _scores(self, data: Any) -> Array:
        return np.array(self._booster.predict(data, output_margin=True, validate_features=False), np.float64)

    def model(self, rounds: int) -> Model:
        return Model(self._booster[:rounds])

    def scores_at(self, features: Array, rounds: Collection[int]) -> dict[int, Array]:
        return {count: self.model(count).predict(features) for count in rounds}


def begin(problem: Problem) -> Training:
    check_device(problem.params)
    return Training(problem)


def load(content: bytes) -> Model:
    return Model(xgboost.Booster(model_file=bytearray(content)))


def load_outside(content: bytes) -> tuple[Model, Inputs]:
    """Without the trees past its best round, if the file kept them."""
    booster = load(xgboost_file.whole(content)).booster
    inputs, best = xgboost_file.inputs(booster), booster.attr("best_iteration")
    return Model(booster if best is None else booster[: int(best) + 1]), inputs


def load_alone(content: bytes) -> Callable[[Array], Any]:
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(content))
    return lambda features: booster.inplace_predict(features, predict_type="margin")


def _bin(problem: Problem, bins: int | None) -> tuple[xgboost.DMatrix, xgboost.DMatrix | None]:
    """Without `bins`, the values are kept, for a method that bins them anew in each round."""

    def kinds(table: FeatureRows) -> dict[str, Any]:
        types = ["c" if place in table.categorical else "q" for place in range(len(table.names))]
        return {"nthread": problem.threads, "feature_types": types, "enable_categorical": bool(table.categorical)}

    def dataset(table: FeatureRows, reference: xgboost.DMatrix | None) -> xgboost.DMatrix:
        if bins and table.is_large:
            batches = _Batches(table, kinds(table)["feature_types"])
            options: dict[str, Any] = {"nthread": problem.threads, "enable_categorical": bool(table.categorical)}
            return xgboost.QuantileDMatrix(batches, max_bin=bins, ref=reference, **options)
        if bins and reference is None:
            return xgboost.QuantileDMatrix(table.whole(), max_bin=bins, **kinds(table))
        return xgboost.DMatrix(table.whole(), **kinds(table))  # which is quicker to predict on

    train = dataset(problem.train, None)
    return train, dataset(problem.valid, train) if problem.valid else None


class _Batches(xgboost.DataIter):
    def __init__(self, table: FeatureRows, types: list[str]) -> None:
        super().__init__(release_data=True)
        self._table, self._types, self._left = table, types, table.batches()

    def next(self, input_data: Callable[..., None]) -> bool:
        if (batch := next(self._left, None)) is not None:
            input_data(data=batch, feature_types=self._types)
        return batch is not None

    def reset(self) -> None:
        self._left = self._table.batches()
