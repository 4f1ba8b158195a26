"""Test NDCG@10 of the default ranker against its peers, with full and with biased judgments.

python benchmarks/quality.py [peers] [tuned] [large] [biased] [objectives]
"""

import time
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from common import run_parts, show, web_like
from scenarios import DEPTHS, full_set, in_parallel, incumbents, job, ndcg_by_query, tested, train, with_incumbent

import harness
from harness.arrays import spread
from harness.config import SplitConfig
from harness.data.splits import split_queries
from harness.metrics.paired import interval
from harness.objectives.loss import LOSSES
from harness.training.runner import run_cell

SEEDS, TRIALS, SETS = (0, 1, 2), 20, (*DEPTHS, "msrd")
PEERS = ("LightGBM lambdarank", "LightGBM rank_xendcg", "LightGBM regression", "XGBoost rank:ndcg", "CatBoost YetiRank")


def fit_peer(peer, train_part, valid_part, seed, params):
    """Stock settings, at most 500 rounds, stopping after 50 without a better validation NDCG@10."""
    library, loss = peer.split()
    if library == "LightGBM":
        sets = [lightgbm.Dataset(x, y, group=sizes) for x, y, sizes in (train_part, valid_part)]
        params = {"objective": loss, "metric": "ndcg", "eval_at": 10, "seed": seed, "verbosity": -1, **params}
        stop = lightgbm.early_stopping(50, verbose=False)
        return lightgbm.train(params | {"num_threads": 1}, sets[0], 500, sets[1:], callbacks=[stop]).predict
    if library == "XGBoost":
        sets = [xgboost.DMatrix(x, y, group=sizes) for x, y, sizes in (train_part, valid_part)]
        params = {"objective": loss, "eval_metric": "ndcg@10", "seed": seed, "nthread": 1, **params}
        booster = xgboost.train(
            params, sets[0], 500, evals=[(sets[1], "v")], early_stopping_rounds=50, verbose_eval=False
        )
        return booster[: booster.best_iteration + 1].inplace_predict
    import catboost

    sets = [catboost.Pool(x, y, group_id=np.repeat(np.arange(len(n)), n)) for x, y, n in (train_part, valid_part)]
    params = {"loss_function": loss, "eval_metric": "NDCG:top=10;type=Exp", "random_seed": seed, **params}
    model = catboost.CatBoost(params | {"iterations": 500, "thread_count": 1, "allow_writing_files": False})
    return model.fit(sets[0], eval_set=sets[1], early_stopping_rounds=50, verbose=False).predict


def random_params(peer, random):
    def between(low, high):
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    shared = {"learning_rate": between(0.02, 0.3)}
    if peer.startswith("CatBoost"):
        return shared | {
            "depth": int(random.integers(3, 9)),
            "l2_leaf_reg": between(1, 30),
            "rsm": random.uniform(0.3, 1),
        }
    shared |= {
        "colsample_bytree": random.uniform(0.3, 1),
        "subsample": random.uniform(0.5, 1),
        "reg_lambda": between(0.01, 30),
    }
    if peer.startswith("XGBoost"):
        return shared | {"max_depth": int(random.integers(2, 9)), "min_child_weight": between(0.1, 30)}
    return shared | {"num_leaves": int(between(4, 64)), "min_data_in_leaf": int(between(5, 200)), "bagging_freq": 1}


def run_peer(data, peer, seed, trials=0, split=0):
    """NDCG@10 by test query, and the seconds taken. With trials, each fold keeps its best on validation."""
    started, random, results = time.perf_counter(), np.random.default_rng(seed), []
    for fold in split_queries(data, SplitConfig(seed=split)).folds:
        rows = [np.flatnonzero(spread(part, data.offsets)) for part in fold]
        parts = [(data.features[r], data.labels[r], np.diff(data.offsets)[q]) for r, q in zip(rows, fold, strict=True)]
        models = [
            fit_peer(peer, *parts[:2], seed, params)
            for params in [random_params(peer, random) for _ in range(trials)] or [{}]
        ]
        best = max(models, key=lambda predict: ndcg_by_query(data, rows[1], predict(parts[1][0])).mean())
        results.append(ndcg_by_query(data, rows[2], best(parts[2][0])))
    return pd.concat(results).sort_index(), time.perf_counter() - started


def stored_peer(name, peer, seed, trials=0):
    """The peers do not change with our code, so their results are kept."""
    path = Path("outputs/benchmarks", f"{name} {peer} {seed} {trials}.parquet".replace(":", "-"))
    if not path.exists():
        values, seconds = run_peer(full_set(name), peer, seed, trials)
        path.parent.mkdir(parents=True, exist_ok=True)
        values.to_frame().assign(seconds=seconds).to_parquet(path)
    found = pd.read_parquet(path)
    return found["ndcg@10"], found["seconds"].iloc[0]


def run_ours(name, seed):
    return tested(full_set(name), seed=seed), train(full_set(name), seed=seed).record.seconds


def margin(ours, theirs):
    return "{:+.3f} ({:+.3f} to {:+.3f})".format(*interval((ours - theirs).to_numpy(), 0.95))


def over_seeds(function, cases):
    results = iter(in_parallel(function, [(*case, seed) for case in cases for seed in SEEDS]))
    return {
        case: [sum(part) / len(SEEDS) for part in zip(*(next(results) for _ in SEEDS), strict=True)] for case in cases
    }


def race_peers(sets):
    ours = over_seeds(run_ours, [(name,) for name in sets])
    stock = over_seeds(stored_peer, [(name, peer) for name in sets for peer in PEERS])
    return ours, stock, {name: max(PEERS, key=lambda peer: stock[name, peer][0].mean()) for name in sets}


def peers(sets=SETS):
    ours, stock, best = race_peers(sets)
    rows = [[peer, *(stock[name, peer][0].mean() for name in sets)] for peer in PEERS]
    rows += [["The default", *(ours[name,][0].mean() for name in sets)]]
    rows += [["Less the best stock peer", *(margin(ours[name,][0], stock[name, best[name]][0]) for name in sets)]]
    show(["", *sets], rows)


def tuned():
    ours, _, best = race_peers(DEPTHS)
    searched = in_parallel(stored_peer, [(name, best[name], 0, TRIALS) for name in DEPTHS])
    rows = [
        [
            name,
            best[name],
            values.mean(),
            margin(ours[name,][0], values),
            f"{ours[name,][1]:.0f} s against {seconds:.0f} s",
        ]
        for name, (values, seconds) in zip(DEPTHS, searched, strict=True)
    ]
    show(["Set", f"Best peer, {TRIALS} trials a fold", "NDCG@10", "The default less it", "Time"], rows)


def large_set(name, splits):
    if name == "web-like":
        features, grades, queries = web_like(250_000, seed=5)
        data = harness.load(pd.DataFrame(features).add_prefix("f").assign(query=queries, label=grades))
    elif name == "msrd":
        data = full_set(name)
    else:
        data = harness.load(harness.load(simulator={"queries": 6400, "seed": 5}, pool={"depth": 10_000}).to_frame())
    run_cell(*job(data, ranker={"rounds": 1}, data={"features": data.feature_names[:1]}), data, 1)  # loads the kernels
    found = []
    for split in range(splits):
        run = run_cell(*job(data, split={"seed": split}), data, 1)
        theirs, seconds = run_peer(data, PEERS[0], 0, split=split)
        found.append((theirs.mean(), ndcg_by_query(data, run.rows, run.scores).mean(), seconds, run.record.seconds))
    theirs, ours, *times = np.transpose(found)
    lead = "{:+.4f} ({:+.3f} to {:+.3f})".format(*(f(ours - theirs) for f in (np.mean, min, max)))
    return [name, splits, theirs.mean(), ours.mean(), lead, *(f"{each.mean():.1f}" for each in times)]


def large():
    show(
        ["Set", "Splits", "Stock LightGBM", "The default", "Difference, and its range", "Seconds: LightGBM", "Ours"],
        [large_set(*case) for case in (("msrd", 8), ("web-like", 4), ("simulator", 4))],
    )


def policies_on_pool(name, feature, depth):
    data = with_incumbent(full_set(name), feature).pooled(depth)
    values = {policy: tested(data, unjudged=policy).mean() for policy in ("negative", "exclude", "impute", "cautious")}
    return {"set": name, "complete": tested(full_set(name)).mean(), **values}


def biased():
    cases = [
        (name, feature, DEPTHS[name][n % 3])
        for name in DEPTHS
        for n, feature in enumerate(incumbents(full_set(name), 9, 1))
    ]
    pools = pd.DataFrame(in_parallel(policies_on_pool, cases))
    means = pools.groupby("set", sort=False).mean()
    recovered = (means["cautious"] - means["negative"]) / (means["complete"] - means["negative"])
    gains = {name: margin(found["cautious"], found["negative"]) for name, found in pools.groupby("set")}
    rows = [[name, *means.loc[name], gains[name], f"{recovered[name]:.0%}"] for name in means.index]
    show(
        ["Set", *means, "cautious less negative", "Recovered"],
        [*rows, ["Mean", *means.mean(), "", f"{recovered.mean():.0%}"]],
    )


def objective_on_mq2008(name):
    rankers = ("lightgbm", "xgboost", "linear")[: 2 if name == "builtin" else 3]
    return [name, *(tested(full_set("mq2008"), ranker=ranker, objective=name).mean() for ranker in rankers)]


def objectives():
    show(["MQ2008", "lightgbm", "xgboost", "linear"], in_parallel(objective_on_mq2008, [(name,) for name in LOSSES]))


if __name__ == "__main__":
    run_parts(peers, tuned, large, biased, objectives)
