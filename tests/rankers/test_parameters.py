"""`ranker.params`: each takes effect, on the feature that was meant, or is refused before training."""

import json
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from support import configure, table, train

import harness
from harness.errors import UnsupportedError
from harness.rankers import lightgbm_params, recipes, xgboost_params
from harness.training.cell import resolve
from harness.training.fold import Fit
from harness.training.parts import Part
from harness.training.targets import targets_of

BOOSTERS = ("lightgbm", "xgboost")
PLAIN = harness.load(table(60))
RICH = harness.load(
    table(60).assign(
        kind=lambda rows: (rows["label"] + 1.5 * rows["c"]).round().astype(str),
        b=lambda rows: rows["b"].mask(rows.index % 7 == 0).mask((rows["label"] > 1) & (rows.index % 2 == 0), 0.0),
    ),
    categorical=["kind"],
)


def cell_of(ranker, params, data=PLAIN, loss="blend", features=None, recipe="stock"):
    own = loss == "blend"
    return resolve(
        configure(
            ranker={"name": ranker, "recipe": recipe, "rounds": 8, "learning_rate": 0.3, "params": params},
            objective=loss if own else {"name": "builtin", "settings": {"loss": loss}},
            data={"features": features},
        ),
        data,
    )


def fitted(cell, data=PLAIN):
    """As the model that ships is trained: from parameters that have been through a record's JSON."""
    cell = replace(cell, params=json.loads(json.dumps(cell.params)))
    every = np.ones(len(data.query_ids), bool)
    return Fit(cell, Part.of_queries(data, targets_of(cell, data, every), every), None, 1).run(8)


def response(scorer, feature):
    """The change in each row's score at each step up in one feature."""
    rows = table(10)
    return np.diff([scorer.score_frame(rows.assign(**{feature: value})) for value in np.linspace(-3, 3, 25)], axis=0)


@pytest.mark.parametrize(
    ("ranker", "name", "value"),
    [
        *((r, "monotone_constraints", v) for r in BOOSTERS for v in ([-1, 1], "(-1, 1)", "-1,1", {"a": 1, "b": -1})),
        ("lightgbm", "mc", [-1, 1]),
        ("lightgbm", "monotonic_cst", "[-1,1]"),
    ],
)
def test_constraints_follow_the_listed_order(ranker, name, value):
    scorer = fitted(cell_of(ranker, {name: value}, features=["b", "a"]))
    assert response(scorer, "a").min() >= 0 < response(scorer, "a").max()
    assert response(scorer, "b").max() <= 0


@pytest.mark.parametrize(
    ("ranker", "params"),
    [
        ("lightgbm", {"feature_penalty": [1, 0.1, 0.5]}),
        ("lightgbm", {"max_bin_by_feature": "50,3,9"}),
        ("lightgbm", {"cegb_penalty_feature_coupled": [0, 1e6, 0]}),
        ("lightgbm", {"cegb_penalty_feature_lazy": [0, 1e6, 0]}),
        ("lightgbm", {"interaction_constraints": "[0,1],[2]"}),
        ("xgboost", {"interaction_constraints": "[[0, 1], [2]]"}),
        *((r, {"interaction_constraints": v}) for r in BOOSTERS for v in ([[0, 1], [2]], [["c", "a"], ["b"]])),
    ],
)
def test_listing_features_is_like_a_file_in_that_order(ranker, params):
    order, frame = ["c", "a", "b"], table(60)
    reordered = harness.load(frame[["query", "doc", "label", *order]])
    found, expected, without = (
        fitted(cell_of(ranker, given, data, features=order), data).score_frame(frame)
        for data, given in ((PLAIN, params), (reordered, params), (PLAIN, {}))
    )
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert not np.allclose(found, without)


@pytest.mark.parametrize("ranker", BOOSTERS)
def test_the_order_is_part_of_a_cell_only_where_it_matters(ranker):
    for params, cells in (({"monotone_constraints": [1, 0]}, 2), ({}, 1)):
        assert len({cell_of(ranker, params, features=list(order)).id for order in ("ab", "ba")}) == cells


@pytest.mark.parametrize("ranker", BOOSTERS)
@pytest.mark.parametrize(
    ("features", "params", "cause"),
    [
        (None, {"monotone_constraints": [1, 1]}, "needs 4 values.*a, b, c, kind"),
        (["b", "a"], {"monotone_constraints": "(1,1,0)"}, "needs 2 values.*b, a"),
        (["c", "*"], {"monotone_constraints": [1, 0, 0, 0]}, "globs.*c, a, b, kind"),
        (None, {"monotone_constraints": {"kind": 1}}, "categories have no order"),
        (None, {"monotone_constraints": {"d": 1}}, "no feature"),
        (None, {"monotone_constraints": {"a": 2}}, "-1, 0 or 1"),
        (None, {"interaction_constraints": [[0, 1]]}, "by position.*a, b, c, kind"),
        (["b", "a"], {"interaction_constraints": [[0, 2]]}, "from 0 to 1"),
        (["b", "a"], {"interaction_constraints": [0, 1]}, "lists of features"),
        (None, {"eta": 0.1, "learning_rate": 0.2}, "one parameter"),
        (None, {"verbosity": 0, "max_dept": 3}, "Did you mean max_depth"),
        (None, {"max_depth": "deep"}, "rejects a value"),
        (None, {"subsample": 7}, "rejects a value"),
    ],
)
def test_refusals_name_their_cause(ranker, features, params, cause):
    with pytest.raises(UnsupportedError, match=cause):
        cell_of(ranker, params, RICH, features=features)


@pytest.mark.parametrize("extra", [{}, {"use_quantized_grad": True}, {"extra_trees": True, "mc_method": "advanced"}])
def test_constraints_hold_on_data_large_enough_to_quantise(monkeypatch, extra):
    monkeypatch.setattr(recipes, "LARGE_ROWS", 100)
    assert cell_of("lightgbm", {}).params["quant_train_renew_leaf"]
    params = {"monotone_constraints": [1, -1, 1], "min_data_in_leaf": 3}
    scorer = fitted(cell_of("lightgbm", params | extra))
    assert min(response(scorer, "a").min(), -response(scorer, "b").max(), response(scorer, "c").min()) >= -1e-12
    for breaks in ({"use_quantized_grad": True, "quant_train_renew_leaf": True}, {"linear_tree": True}):
        with pytest.raises(UnsupportedError, match="fit the leaves anew"):
            cell_of("lightgbm", params | breaks)


# Each group's last parameter is tried alone, and beside the companions before it.
TRIALS = {
    "lightgbm": """
        learning_rate=0.1 num_leaves=3 max_depth=2 min_data_in_leaf=90 min_sum_hessian_in_leaf=3 lambda_l1=2
        lambda_l2=9 path_smooth=30 min_gain_to_split=2 max_delta_step=0.1 extra_trees=true extra_trees=true,extra_seed=9
        linear_tree=true linear_tree=true,linear_lambda=9 bagging_fraction=0.5 bagging_fraction=0.5,bagging_freq=3
        bagging_fraction=0.5,bagging_seed=9 bagging_fraction=0.5,bagging_by_query=true data_sample_strategy="goss"
        data_sample_strategy="goss",top_rate=0.5 data_sample_strategy="goss",other_rate=0.5 feature_fraction=0.5
        feature_fraction_bynode=0.5 feature_fraction=0.5,feature_fraction_seed=9 monotone_constraints={"a":1}
        monotone_constraints={"a":1},monotone_constraints_method="advanced"
        monotone_constraints={"a":1},monotone_penalty=2 interaction_constraints=[["a"],["b"]]
        feature_contri={"a":0.1} cegb_penalty_split=0.01 cegb_penalty_split=0.01,cegb_tradeoff=0.1
        cegb_penalty_feature_lazy={"a":9} cegb_penalty_feature_coupled={"a":999}
        max_bin=7 max_bin_by_feature={"a":3} min_data_in_bin=50 bin_construct_sample_cnt=100
        bin_construct_sample_cnt=100,data_random_seed=9 use_missing=false zero_as_missing=true
        cat_l2=99 cat_smooth=60 max_cat_threshold=1 max_cat_to_onehot=30 min_data_per_group=400
        use_quantized_grad=true use_quantized_grad=true,num_grad_quant_bins=8
        use_quantized_grad=true,quant_train_renew_leaf=true use_quantized_grad=true,stochastic_rounding=false
        sigmoid=2 label_gain=[0,1,2,99] lambdarank_norm=false lambdarank_truncation_level=2 objective_seed=9
        boost_from_average=false
    """,
    "xgboost": """
        eta=0.1 gamma=2 lambda=9 alpha=2 max_delta_step=0.1 min_child_weight=9 max_depth=2 max_leaves=3
        max_leaves=5,grow_policy="lossguide" tree_method="approx" max_bin=7 max_cat_threshold=1
        subsample=0.5 subsample=0.5,sampling_method="gradient_based" colsample_bytree=0.5 colsample_bylevel=0.5
        colsample_bynode=0.5 subsample=0.5,num_parallel_tree=2 monotone_constraints={"a":1}
        interaction_constraints=[["a"],["b"]] lambdarank_pair_method="mean" lambdarank_num_pair_per_sample=2
        lambdarank_normalization=false lambdarank_score_normalization=false ndcg_exp_gain=false base_score=3
    """,
}
IDLE = {
    "lightgbm": """
        scale_pos_weight=5 is_unbalance=true bagging_freq=1,pos_bagging_fraction=0.5 drop_rate=0.5 boosting_type="dart"
        lambdarank_position_bias_regularization=1 lambdarank_unbiased=true alpha=0.5 num_class=3 top_k=3 header=true
        pred_early_stop=true ndcg_eval_at=3 forced_splits="splits.json" forcedbins_filename="bins.json" max_depth=40
        data_sample_strategy="goss",bagging_fraction=0.5 bagging_freq=0,bagging_fraction=0.5 cat_smooth=3
        use_quantized_grad=true,linear_tree=true
    """,
    "xgboost": """
        scale_pos_weight=5 rate_drop=0.5 lambdarank_unbiased=true lambdarank_bias_norm=2 huber_slope=2 max_leaves=64
        tree_method="exact" updater="prune" process_type="update" feature_weights=[1,2,3] random_state=3
        max_leaves=4,max_depth=8 max_cat_threshold=2 num_leaves=3
    """,
}
SMALL_LEAVES = {"lightgbm": {"min_data_in_leaf": 2}, "xgboost": {}}  # so that other limits on a leaf bind
ONLY_SPEED = """
    verbosity deterministic force_col_wise force_row_wise histogram_pool_size enable_bundle is_enable_sparse
    device_type gpu_platform_id gpu_device_id gpu_use_dp num_gpu device max_cached_hist_node
"""
LOSSES = {
    "lightgbm": ("lambdamart", "xendcg", "regression"),
    "xgboost": ("lambdamart", "pairwise", "map", "regression"),
}


def as_params(group):
    return json.loads("{" + re.sub(r"(\w+)=", r'"\1":', group) + "}")


@cache
def scores_with(ranker, loss, params):
    """None if refused."""
    try:
        cell = cell_of(ranker, SMALL_LEAVES[ranker] | json.loads(params), RICH, loss)
    except UnsupportedError:
        return None
    return fitted(cell, RICH).score(RICH.features)


@pytest.mark.parametrize(("ranker", "group"), [(r, group) for r in BOOSTERS for group in TRIALS[r].split()])
def test_a_parameter_changes_the_scores_or_is_refused(ranker, group):
    *companions, tried = as_params(group).items()
    honoured = 0
    for loss in ("blend", *LOSSES[ranker]):
        for others in (companions, []):
            if (scores := scores_with(ranker, loss, json.dumps(dict([*others, tried])))) is not None:
                honoured += 1
                assert np.ptp(scores) > 0, loss
                assert not np.allclose(scores, scores_with(ranker, loss, json.dumps(dict(others))), atol=1e-6), loss
    assert honoured


def test_xgboosts_limit_on_one_hot_splits_acts():
    """Its default differs between versions, so two values are held against each other."""
    low, high = (scores_with("xgboost", "blend", json.dumps({"max_cat_to_onehot": limit})) for limit in (1, 30))
    assert not np.allclose(low, high, atol=1e-6)


@pytest.mark.parametrize(("ranker", "module"), [("lightgbm", lightgbm_params), ("xgboost", xgboost_params)])
def test_every_accepted_parameter_is_tried(ranker, module):
    tried = {list(as_params(group))[-1] for group in TRIALS[ranker].split()}
    tried |= {"max_cat_to_onehot"} if ranker == "xgboost" else set()  # by the test above
    assert {entry.split("/")[0] for entry in module.VOCABULARY.accepted.split()} <= tried | set(ONLY_SPEED.split())


@pytest.mark.parametrize(("ranker", "group"), [(r, group) for r in BOOSTERS for group in IDLE[r].split()])
def test_a_parameter_that_cannot_act_is_refused(ranker, group):
    for loss in ("blend", "lambdamart"):
        with pytest.raises(UnsupportedError):
            cell_of(ranker, as_params(group), loss=loss)


@pytest.mark.parametrize(
    ("ranker", "params"),
    [
        ("lightgbm", {"linear_tree": True}), ("lightgbm", {"max_bin_by_feature": {"a": 3}}),
        ("lightgbm", {"force_col_wise": True, "verbose": -1, "max_depth": 2}),
        ("xgboost", {"tree_method": "approx"}), ("xgboost", {"num_parallel_tree": 2, "verbosity": 0}),
    ],
)  # fmt: skip
def test_parameters_serve_a_whole_cell_under_the_default_recipe(ranker, params):
    found, without = (
        train(PLAIN, ranker={"name": ranker, "rounds": 8, "params": given}, split={"folds": 1}).scores
        for given in (params, {})
    )
    assert np.corrcoef(found, without)[0, 1] > 0.5 and not np.allclose(found, without)
