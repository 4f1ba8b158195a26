"""What the two rival scripts share: the split, and one training of a booster's own loss logged to MLflow."""

import os
import time

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import mlflow
import numpy as np
from mlflow.entities import Metric, Param

ROUNDS = 150
LOSSES = {
    "lightgbm": {"lambdarank": "lambdarank", "xendcg": "rank_xendcg", "mse": "regression"},
    "xgboost": {"lambdarank": "rank:ndcg", "ranknet": "rank:pairwise", "mse": "reg:squarederror"},
}


def bin_parts(library, features, labels, queries):
    """Training and validation data for the library, and the test rows. Query numbers give the parts."""
    part = np.maximum(queries % 5 - 2, 0)
    train, valid = (
        (features[part == n], labels[part == n], np.unique(queries[part == n], return_counts=True)[1]) for n in (0, 1)
    )
    test = features[part == 2], labels[part == 2], queries[part == 2]
    if library == "lightgbm":
        import lightgbm

        first = lightgbm.Dataset(*train[:2], group=train[2], params={"feature_pre_filter": False, "verbosity": -1})
        return first, first.create_valid(*valid[:2], group=valid[2]), test
    import xgboost

    first = xgboost.QuantileDMatrix(*train[:2], group=train[2])
    return first, xgboost.QuantileDMatrix(*valid[:2], group=valid[2], ref=first), test


def run(library, parts, objective, rate, leaves):
    train, valid, (features, labels, queries) = parts
    history, params = {}, {"objective": LOSSES[library][objective], "learning_rate": rate}
    if library == "lightgbm":
        import lightgbm

        params |= {"num_leaves": leaves, "metric": "ndcg", "eval_at": 10, "verbosity": -1, "force_row_wise": True}
        record = [lightgbm.record_evaluation(history)]
        scores = lightgbm.train(params, train, ROUNDS, [valid], ["valid"], callbacks=record).predict(features)
    else:
        import xgboost

        params |= {"max_leaves": leaves, "max_depth": 0, "grow_policy": "lossguide", "eval_metric": "ndcg@10"}
        booster = xgboost.train(
            params, train, ROUNDS, evals=[(valid, "valid")], evals_result=history, verbose_eval=False
        )
        scores = booster.inplace_predict(features)
    np.savez(f"scores-{objective}-{rate}-{leaves}.npz", scores=scores, labels=labels, queries=queries)
    mlflow.set_tracking_uri("sqlite:///mlflow.db")
    with mlflow.start_run() as active:
        now = int(time.time() * 1000)
        curve = [Metric("ndcg", value, now, step) for step, value in enumerate(history["valid"]["ndcg@10"])]
        mlflow.MlflowClient().log_batch(active.info.run_id, curve, [Param(k, str(v)) for k, v in params.items()])
