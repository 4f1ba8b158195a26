"""Which of LightGBM's parameters act on our training, and what each needs in order to."""

from collections.abc import Callable

from harness.rankers.parameters import Requirement, Setup, Vocabulary

_ACCEPTED = """
    learning_rate/eta/shrinkage_rate num_leaves/max_leaf/num_leaf/max_leaves/max_leaf_nodes max_depth
    min_data_in_leaf/min_data/min_samples_leaf/min_child_samples/min_data_per_leaf
    min_sum_hessian_in_leaf/min_hessian/min_sum_hessian/min_child_weight/min_sum_hessian_per_leaf
    lambda_l1/reg_alpha/l1_regularization lambda_l2/lambda/reg_lambda/l2_regularization path_smooth
    min_gain_to_split/min_split_gain max_delta_step/max_leaf_output/max_tree_output
    extra_trees/extra_tree extra_seed linear_tree/linear_trees linear_lambda

    bagging_fraction/bagging/sub_row/subsample bagging_freq/subsample_freq bagging_seed/bagging_fraction_seed
    bagging_by_query data_sample_strategy top_rate other_rate feature_fraction/sub_feature/colsample_bytree
    feature_fraction_bynode/colsample_bynode/sub_feature_bynode feature_fraction_seed

    monotone_constraints/mc/monotonic_cst/monotone_constraint interaction_constraints
    monotone_constraints_method/mc_method/monotone_constraining_method
    monotone_penalty/mc_penalty/ms_penalty/monotone_splits_penalty feature_contri/fc/fp/feature_contrib/feature_penalty
    cegb_tradeoff cegb_penalty_split cegb_penalty_feature_lazy cegb_penalty_feature_coupled

    max_bin/max_bins max_bin_by_feature min_data_in_bin bin_construct_sample_cnt/subsample_for_bin
    data_random_seed/data_seed use_missing zero_as_missing
    cat_l2 cat_smooth max_cat_threshold max_cat_to_onehot min_data_per_group
    use_quantized_grad num_grad_quant_bins quant_train_renew_leaf stochastic_rounding

    sigmoid label_gain lambdarank_norm lambdarank_truncation_level objective_seed boost_from_average

    verbosity/verbose deterministic force_col_wise force_row_wise histogram_pool_size/hist_pool_size
    enable_bundle/bundle/is_enable_bundle is_enable_sparse/sparse/is_sparse/enable_sparse
    device_type/device gpu_platform_id gpu_device_id gpu_use_dp num_gpu
"""
_REFUSED = {
    "objective/objective_type/application/app/loss": "set objective=builtin and objective.loss",
    "num_iterations/num_iteration/n_iter/num_tree/num_trees/num_round/num_rounds/nrounds/num_boost_round/"
    "n_estimators/max_iter": "set ranker.rounds",
    "early_stopping_round/early_stopping_rounds/early_stopping/n_iter_no_change early_stopping_min_delta": (
        "set ranker.patience"
    ),
    "metric/metrics/metric_types eval_at/ndcg_eval_at/ndcg_at/map_eval_at/map_at first_metric_only": "set eval.metric",
    "seed/random_seed/random_state": "set seed",
    "num_threads/num_thread/nthread/nthreads/n_jobs": "set hydra.launcher.cores",
    "categorical_feature/categorical_features/categorical_column/cat_feature/cat_column": "set data.categorical",
    "ignore_column/ignore_feature/blacklist": "set data.features",
    "boosting/boosting_type/boost drop_rate/rate_drop max_drop skip_drop uniform_drop drop_seed xgboost_dart_mode": (
        "stopping early needs plain boosting, so remove it. For GOSS, pass data_sample_strategy=goss"
    ),
    "scale_pos_weight is_unbalance/unbalance/unbalanced_sets pos_bagging_fraction/pos_bagging/pos_sub_row/"
    "pos_subsample neg_bagging_fraction/neg_bagging/neg_sub_row/neg_subsample": (
        "only its binary loss reads it. Weigh rows with data.columns.weight"
    ),
    "lambdarank_position_bias_regularization": "it is given no positions, so remove it",
    "forcedsplits_filename/forced_splits_filename/forced_splits_file/forced_splits/fs forcedbins_filename": (
        "the file counts features by position, and is no part of a run's record, so remove it"
    ),
}


def _loss(*names: str) -> Callable[[Setup], bool]:
    return lambda setup: setup.word("objective") in names


def _bags(setup: Setup) -> bool:
    return setup.samples("bagging_fraction") and setup.number("bagging_freq", 0) > 0


def _goss(setup: Setup) -> bool:
    return setup.word("data_sample_strategy") == "goss"


def _monotone(setup: Setup) -> bool:
    return any(setup.params.get("monotone_constraints", ()))


_NEEDS = (
    Requirement(
        "sigmoid label_gain lambdarank_norm lambdarank_truncation_level",
        "objective=builtin with objective.loss=lambdamart. Our losses take objective.sigma, gain, "
        "objective.damping and pairs.k",
        _loss("lambdarank"),
    ),
    Requirement("objective_seed", "objective=builtin with objective.loss=xendcg", _loss("rank_xendcg")),
    Requirement("boost_from_average", "objective=builtin with objective.loss=regression", _loss("regression")),
    Requirement("bagging_by_query", "objective=builtin with a ranking loss", _loss("lambdarank", "rank_xendcg")),
    Requirement("bagging_fraction", "data_sample_strategy=bagging", lambda s: not _goss(s)),
    Requirement("bagging_fraction", "a bagging_freq above 0", lambda s: s.number("bagging_freq", 0) > 0),
    Requirement("bagging_freq", "a bagging_fraction", lambda s: "bagging_fraction" in s.params),
    Requirement("bagging_by_query", "a bagging_fraction below 1", _bags),
    Requirement("bagging_seed", "a bagging_fraction below 1, or GOSS", lambda s: _bags(s) or _goss(s)),
    Requirement("top_rate other_rate", "data_sample_strategy=goss", _goss),
    Requirement(
        "data_sample_strategy",
        "more ranker.rounds than 1 / the learning rate, as GOSS starts only then",
        lambda s: not _goss(s) or s.rounds > 1 / s.number("learning_rate", 0.1),
    ),
    Requirement(
        "feature_fraction_seed",
        "a feature_fraction below 1",
        lambda s: s.samples("feature_fraction", "feature_fraction_bynode"),
    ),
    Requirement("extra_seed", "extra_trees=true", lambda s: s.on("extra_trees")),
    Requirement(
        "linear_tree", "use_quantized_grad=false", lambda s: not (s.on("linear_tree") and s.on("use_quantized_grad"))
    ),
    Requirement("linear_lambda", "linear_tree=true", lambda s: s.on("linear_tree")),
    Requirement(
        "max_depth",
        "trees that could grow deeper than that: raise ranker.leaves",
        lambda s: s.number("max_depth", 0) < s.number("num_leaves", 31) - 1,
    ),
    Requirement("monotone_constraints_method monotone_penalty", "monotone_constraints", _monotone),
    Requirement(
        "monotone_constraints_method",
        "feature_fraction_bynode=1",
        lambda s: s.word("monotone_constraints_method") == "basic" or not s.samples("feature_fraction_bynode"),
    ),
    Requirement(
        "monotone_constraints path_smooth",
        "linear_tree=false and quant_train_renew_leaf=false, as these fit the leaves anew",
        lambda s: not (s.on("linear_tree") or (s.on("use_quantized_grad") and s.on("quant_train_renew_leaf"))),
    ),
    Requirement("cegb_tradeoff", "a cegb_penalty", lambda s: any(name.startswith("cegb_penalty") for name in s.params)),
    Requirement(
        "num_grad_quant_bins quant_train_renew_leaf stochastic_rounding",
        "use_quantized_grad=true",
        lambda s: s.on("use_quantized_grad"),
    ),
    Requirement(
        "max_bin", "max_bin_by_feature removed, which overrules it", lambda s: "max_bin_by_feature" not in s.params
    ),
    Requirement(
        "bin_construct_sample_cnt data_random_seed",
        "more rows than the bins are built from: lower bin_construct_sample_cnt",
        lambda s: s.features.rows > min(s.number("bin_construct_sample_cnt", 200_000), 200_000),
    ),
    Requirement("zero_as_missing", "use_missing=true", lambda s: s.on("use_missing") or "use_missing" not in s.params),
    Requirement(
        "cat_l2 cat_smooth max_cat_threshold max_cat_to_onehot min_data_per_group",
        "a categorical feature: set data.categorical",
        lambda s: s.features.categorical,
    ),
    Requirement(
        "gpu_platform_id gpu_device_id gpu_use_dp num_gpu", "a device_type", lambda s: "device_type" in s.params
    ),
)
VOCABULARY = Vocabulary("LightGBM", _ACCEPTED, _REFUSED, _NEEDS)
