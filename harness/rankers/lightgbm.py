"""LightGBM as a `Ranker`."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import lightgbm
import numpy as np

from harness.arrays import Array
from harness.machine import release_memory
from harness.objectives.objective import Objective
from harness.rankers import lightgbm_file
from harness.rankers.formula import Formula
from harness.rankers.lightgbm_params import VOCABULARY
from harness.rankers.parameters import Features, Setup, builtin_loss, samples
from harness.rankers.problem import FeatureRows, Problem, remembered, row_weights
from harness.rankers.protocol import Inputs, Names
from harness.rankers.recipes import Plan, plan_trees

SUFFIX = ".txt"
BYTES_A_VALUE = 1  # its bin
MAX_BUILTIN_QUERY_ROWS: float = 10_000
_LOSSES = {"lambdamart": "lambdarank", "xendcg": "rank_xendcg", "regression": "regression"}
# Those with a value for each feature, and the value that leaves a feature alone.
_BY_FEATURE = {
    "feature_contri": 1, "max_bin_by_feature": 255, "cegb_penalty_feature_lazy": 0, "cegb_penalty_feature_coupled": 0,
}  # fmt: skip
_NEED_EXACT_LEAVES = {"monotone_constraints", "path_smooth", "linear_tree"}  # quantising fits the leaves anew
_BINNING = (
    "max_bin", "max_bin_by_feature", "min_data_in_bin", "bin_construct_sample_cnt", "data_random_seed",
    "feature_pre_filter", "use_missing", "zero_as_missing", "linear_tree", "enable_bundle", "is_enable_sparse",
    "verbosity",
)  # fmt: skip
_SAMPLED_TOGETHER = 256
_SAMPLED_A_BIN = 400  # rows, to place its edges

plan = plan_trees


def parameters(plan: Plan, objective: Objective, features: Features) -> dict[str, Any]:
    passed = _in_model_order(VOCABULARY.read(plan.params), features)
    params: dict[str, Any] = {
        "objective": "custom",
        "learning_rate": plan.learning_rate,
        "num_leaves": plan.leaves,
        "feature_fraction": plan.feature_share,
        "min_data_in_leaf": plan.leaf_rows,
        "max_bin": None if "max_bin_by_feature" in passed else plan.bins,
        "bin_construct_sample_cnt": plan.bins and plan.bins * _SAMPLED_A_BIN,
        "bagging_freq": 1 if passed.get("bagging_fraction") else None,  # without it, that is ignored
        "extra_trees": plan.random_splits or None,
        "seed": objective.seed,
        "data_random_seed": 1,  # with the next: one binning serves every seed and leaf size
        "feature_pre_filter": False,
        "deterministic": True,
        "force_col_wise"
        if passed.get("force_col_wise", plan.by_column and not passed.get("force_row_wise"))
        else "force_row_wise": True,
        "metric": "None",
        "verbosity": -1,
    }
    if loss := builtin_loss(objective, "LightGBM", _LOSSES, ("top_k", "all")):
        params["objective"] = _LOSSES[loss]
        if (pairs := objective.policies.pairs) is not None:
            params["lambdarank_truncation_level"] = pairs.k or 10_000
        if (gain := objective.policies.gain) not in (None, "exponential"):
            params["label_gain"] = list(range(31)) if gain == "linear" else list(gain or ())
    elif plan.quantise and not any(map(passed.get, _NEED_EXACT_LEAVES)):
        # The default of 4 bins ruins ranking losses.
        params |= {"use_quantized_grad": True, "num_grad_quant_bins": 16, "quant_train_renew_leaf": True}
    params = {name: value for name, value in (params | passed).items() if value is not None}
    if passed:
        _try_out(params, len(features.names))
        VOCABULARY.check(passed, Setup(params, features, plan.rounds))
    return params


def is_random(params: dict[str, Any]) -> bool:
    return samples(params, "fraction|subsample|colsample|extra_trees|quantized|sample_strategy")


def check_device(params: dict[str, Any]) -> None:
    """LightGBM refuses a missing device itself."""


def _in_model_order(passed: dict[str, Any], features: Features) -> dict[str, Any]:
    placed = dict(passed)
    for name, value in passed.items():
        if value is None:
            continue
        if name == "monotone_constraints":
            placed[name] = features.directions(value)
        elif name == "interaction_constraints":
            placed[name] = features.groups(value)
        elif name in _BY_FEATURE:
            placed[name] = features.one_each(name, value, _BY_FEATURE[name])
    return placed


def _try_out(params: dict[str, Any], width: int) -> None:
    """Let the library judge the values. The device may be a worker's alone."""
    params = params | {"device_type": "cpu", "num_threads": 1, "verbosity": -1}
    try:
        lightgbm.Booster(params, lightgbm.Dataset(np.zeros((2, width)), [0, 1], group=[2], params=params))
    except (lightgbm.basic.LightGBMError, TypeError, ValueError) as error:
        raise VOCABULARY.rejection(error) from None


@dataclass(frozen=True)
class Model:
    booster: lightgbm.Booster
    iterations: int = -1
    threads: int = 0

    def predict(self, features: Array) -> Array:
        options: dict[str, Any] = {"raw_score": True, "num_threads": self.threads}
        return np.asarray(self.booster.predict(features, num_iteration=self.iterations, **options))

    def importance(self) -> Array:
        return self.booster.feature_importance("gain", self.iterations)

    def contributions(self, features: Array) -> Array:
        if self.booster.params.get("linear_tree"):  # LightGBM has no SHAP values for these
            return np.zeros(features.shape)
        return np.asarray(self.booster.predict(features, num_iteration=self.iterations, pred_contrib=True))[:, :-1]

    def dump(self) -> bytes:
        return self.booster.model_to_string(self.iterations).encode()

    def native(self, named: Names, offset: float, sigmoid: bool) -> bytes:
        return lightgbm_file.native(self.dump().decode(), named, offset, sigmoid)

    def formula(self) -> Formula:
        return lightgbm_file.formula(self.booster, self.iterations)

    def on_one_thread(self) -> "Model":
        return replace(self, threads=1)

    @property
    def trees(self) -> int:
        return self.iterations if self.iterations > 0 else self.booster.num_trees()


class Training:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._iterations = problem, [0]
        binning = {name: problem.params[name] for name in _BINNING if name in problem.params}
        train, valid = remembered(
            ("lightgbm", problem.train.key, problem.valid and problem.valid.key, repr(binning)),
            problem.train.rows * len(problem.train.names),
            lambda: _bin(problem, binning | {"num_threads": problem.threads}),
        )
        if problem.builtin:
            lists = problem.bound.rows.lists
            train.set_label(lists.labels).set_group(lists.sizes).set_field("weight", row_weights(problem.bound))
        self._booster = lightgbm.Booster(problem.params | {"num_threads": problem.threads}, train)
        if valid is not None:
            self._booster.add_valid(valid, "valid")

    def step(self) -> None:
        problem = self._problem
        self._booster.update(
            fobj=None if problem.builtin else lambda scores, _: problem.bound(scores + problem.start, None)
        )
        self._iterations.append(self._booster.current_iteration())  # a round that finds no split adds no tree

    def train_scores(self) -> Array:
        return _peek(self._booster.eval_train)

    def valid_scores(self) -> Array:
        return _peek(self._booster.eval_valid)

    def model(self, rounds: int) -> Model:
        return Model(self._booster, self._iterations[rounds], self._problem.threads)

    def scores_at(self, features: Array, rounds: Collection[int]) -> dict[int, Array]:
        """Each tree is walked once, as predicting costs as much as a tenth of training."""
        scores, done, found = np.zeros(len(features)), 0, {}
        for count in sorted(rounds):
            if more := self._iterations[count] - done:
                scores = scores + self._booster.predict(
                    features, done, more, raw_score=True, num_threads=self._problem.threads
                )
            found[count], done = scores, done + more
        return found


def begin(problem: Problem) -> Training:
    return Training(problem)


def load(content: bytes) -> Model:
    return Model(lightgbm.Booster(model_str=content.decode()))


def load_outside(content: bytes) -> tuple[Model, Inputs]:
    model = load(lightgbm_file.whole(content))
    return model, lightgbm_file.inputs(model.booster)


def load_alone(content: bytes) -> Callable[[Array], Any]:
    import lightgbm

    booster = lightgbm.Booster(model_str=content.decode())
    return lambda features: booster.predict(features, raw_score=True)


def _peek(evaluate: Callable[[Any], object]) -> Array:
    """LightGBM shows its running scores only to a custom metric."""
    seen = []

    def look(scores: Array, _: object) -> tuple[str, float, bool]:
        seen.append(scores.copy())  # it reuses the buffer
        return "", 0.0, True

    evaluate(look)
    return seen[0]


class _Batches(lightgbm.Sequence):
    """LightGBM samples single rows in rising order to choose its bins, and then asks for slices."""

    def __init__(self, table: FeatureRows) -> None:
        self._table, self.batch_size = table, table.batch_rows
        self._start, self._held = 0, np.empty((0, 0))

    def __len__(self) -> int:
        return self._table.rows

    def __getitem__(self, index: Any) -> Array:
        if isinstance(index, slice):
            return self._table.take(index)
        if not 0 <= index - self._start < len(self._held):
            self._start, self._held = index, self._table.take(slice(index, index + _SAMPLED_TOGETHER))
        return np.asarray(self._held[index - self._start], np.float64)


def _bin(problem: Problem, params: dict[str, Any]) -> tuple[lightgbm.Dataset, lightgbm.Dataset | None]:
    names = [re.sub(r'[\s,:"\[\]{}]', "_", name) for name in problem.train.names]

    def dataset(table: FeatureRows, reference: lightgbm.Dataset | None) -> lightgbm.Dataset:
        return lightgbm.Dataset(
            _Batches(table) if table.is_large else table.whole(),
            reference=reference,
            feature_name=names if len(set(names)) == len(names) else "auto",
            categorical_feature=list(table.categorical),
            params=params,
        ).construct()

    train = dataset(problem.train, None)
    valid = dataset(problem.valid, train) if problem.valid else None
    release_memory()
    return train, valid


def regress(
    features: Array,
    targets: Array,
    rounds: int,
    categorical: Sequence[int] = (),
    weights: Array | None = None,
    **params: Any,
) -> Model:
    """A plain pointwise model, for the harness's own estimates of relevance."""
    params |= {"verbosity": -1, "deterministic": True, "force_row_wise": True, "num_threads": 1}
    return Model(
        lightgbm.train(
            params, lightgbm.Dataset(features, targets, weight=weights, categorical_feature=list(categorical)), rounds
        ),
        threads=1,
    )
