"""Which of XGBoost's parameters act on our training, and what each needs in order to."""

from math import log2

from harness.rankers.parameters import Requirement, Vocabulary

ALL_PAIRS = 1_000_000  # a truncation that no list reaches

_ACCEPTED = """
    eta/learning_rate gamma/min_split_loss lambda/reg_lambda alpha/reg_alpha max_delta_step min_child_weight
    max_depth max_leaves grow_policy tree_method max_bin max_cat_to_onehot max_cat_threshold
    subsample sampling_method colsample_bytree colsample_bylevel colsample_bynode num_parallel_tree
    monotone_constraints interaction_constraints

    lambdarank_pair_method lambdarank_num_pair_per_sample lambdarank_normalization lambdarank_score_normalization
    ndcg_exp_gain base_score

    verbosity device max_cached_hist_node
"""
_REFUSED = {
    "objective": "set objective=builtin and objective.loss",
    "n_estimators/num_boost_round/num_round": "set ranker.rounds",
    "early_stopping_rounds": "set ranker.patience",
    "eval_metric": "set eval.metric",
    "seed/random_state": "set seed",
    "nthread/n_jobs": "set hydra.launcher.cores",
    "enable_categorical feature_types": "set data.categorical",
    "booster rate_drop skip_drop one_drop sample_type normalize_type": (
        "stopping early needs plain boosting, so remove it"
    ),
    "scale_pos_weight": "it is meant for a binary loss. Weigh rows with data.columns.weight",
    "lambdarank_unbiased lambdarank_bias_norm": (
        "it takes the order of the rows for the order shown, which training does not keep. Remove it"
    ),
}
_NEEDS = (
    Requirement(
        "lambdarank_pair_method lambdarank_num_pair_per_sample lambdarank_normalization lambdarank_score_normalization",
        "objective=builtin with a ranking loss. Our losses take pairs and objective.damping",
        lambda s: s.word("objective").startswith("rank:"),
    ),
    Requirement(
        "lambdarank_pair_method",
        "a number of pairs to draw: set pairs=per_doc",
        lambda s: (
            s.word("lambdarank_pair_method") != "mean" or s.number("lambdarank_num_pair_per_sample", 1) < ALL_PAIRS
        ),
    ),
    Requirement(
        "ndcg_exp_gain",
        "objective=builtin with objective.loss=lambdamart. Our losses take gain",
        lambda s: s.word("objective") == "rank:ndcg",
    ),
    Requirement(
        "base_score",
        "objective=builtin with objective.loss=regression",
        lambda s: s.word("objective") == "reg:squarederror",
    ),
    Requirement(
        "tree_method",
        "to be hist or approx, as the recipes grow binned trees",
        lambda s: s.word("tree_method") != "exact",
    ),
    Requirement("sampling_method", "a subsample below 1", lambda s: s.samples("subsample")),
    Requirement(
        "num_parallel_tree",
        "a subsample or a colsample_bytree below 1, or its trees are all alike",
        lambda s: s.samples("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"),
    ),
    Requirement(
        "max_depth",
        "trees that could grow deeper than that: raise ranker.leaves",
        lambda s: not 0 < s.number("max_leaves", 0) <= s.number("max_depth", 0) + 1,
    ),
    Requirement(
        "max_leaves",
        "trees that could have more leaves than that: raise max_depth, or set ranker.leaves instead",
        lambda s: not 0 < s.number("max_depth", 6) <= log2(s.number("max_leaves", 0) or 1),
    ),
    Requirement("grow_policy", "a limit on the leaves: set ranker.leaves", lambda s: s.number("max_leaves", 0)),
    Requirement(
        "max_cat_to_onehot max_cat_threshold",
        "a categorical feature: set data.categorical",
        lambda s: s.features.categorical,
    ),
)
VOCABULARY = Vocabulary("XGBoost", _ACCEPTED, _REFUSED, _NEEDS)
