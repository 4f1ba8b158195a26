"""How often flags are raised, on controls for and against.

python benchmarks/flags.py [simulated] [imitation] [surrogate_gap] [memorised]
"""

from dataclasses import replace
from functools import cache
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from common import run_parts, show
from scenarios import (
    DEPTHS,
    contest_of,
    full_set,
    in_parallel,
    incumbents,
    relabelled,
    sampled,
    some_queries,
    tested,
    train,
    untrained,
    with_incumbent,
)

import harness
from harness.review.audits.finding import AUDITS

SEEDS = 20
QUICK = {"rounds": 30, "learning_rate": 0.2}


def searches(seed, sizes):
    random, queries = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    a, b, c, noise = random.normal(size=(4, len(queries)))
    labels = np.digitize(a + 0.7 * b + 0.6 * noise, [1.0, 1.7, 2.4])
    return pd.DataFrame({"query": queries, "label": labels, "a": a, "b": b, "c": c, "incumbent": b})


def is_raised(code, frame, scores=None, **keys):
    data = harness.load(frame)
    run = untrained(scores(data.to_frame()).to_numpy()) if scores else train(data, ranker=QUICK, **keys)
    runs = {"incumbent": untrained(data.incumbent.given, kind="baseline"), "run": run}
    return AUDITS[code](contest_of(data, runs)).status == "raised"


def cases(seed):
    """Each flag, its controls in words, and the data and keys that should and should not raise it."""
    random, even, skewed = (
        np.random.default_rng(seed),
        searches(seed, [20] * 100),
        searches(seed, [12] * 95 + [200] * 5),
    )
    # The harness's own split would keep copies together, so the folds are given, and each copy is in the next one.
    given = even.assign(fold=even["query"] % 5)
    copies = given[given["query"] < 5].assign(
        query=lambda rows: rows["query"] + 100, fold=lambda rows: (rows["fold"] + 1) % 5
    )
    noise = random.normal(size=len(even))
    return [
        ("tie_waste", "`ties=soft`; `skip`", *((even, {"objective": "ranknet", "ties": t}) for t in ("soft", "skip"))),
        (
            "query_dominance",
            "five long queries, `weighting=none`; `query`",
            *((skewed, {"objective": "ranknet", "weighting": w}) for w in ("none", "query")),
        ),
        (
            "leakage",
            "five queries copied across given folds; features rounded to one place",
            (pd.concat([given, copies]), {}),
            (given.round(1), {}),
        ),
        (
            "leakage",
            "a feature that is the label plus noise of deviation 0.2; of 1",
            *((even.assign(d=even["label"] + deviation * noise), {}) for deviation in (0.2, 1)),
        ),
        (
            "tied_scores",
            "scores rounded to whole numbers; to four places",
            *((even, {"scores": lambda rows, n=n: rows["a"].round(n)}) for n in (0, 4)),
        ),
        (
            "underpowered",
            "50 queries; 5,000",
            *((searches(seed, [12] * n), {"scores": lambda rows: rows["b"] + 0.3 * rows["c"]}) for n in (50, 5000)),
        ),
    ]


def controls(seed):
    return {
        (code, words): [is_raised(code, frame, **keys) for frame, keys in pair] for code, words, *pair in cases(seed)
    }


def simulated():
    results = in_parallel(controls, [(seed,) for seed in range(SEEDS)])
    rows = [
        [*case, *(f"{n} of {SEEDS}" for n in np.sum([found[case] for found in results], axis=0))] for case in results[0]
    ]
    show(["Flag", "For; against", "Detected", "False alarms"], rows)


@cache
def real_set(name):
    return some_queries(full_set(name), 600, 0) if name == "msrd" else full_set(name)


def imitation_on_a_pool(name, feature, depth, number):
    """Each case, and whether it is flagged. Harm is the true NDCG@10 that a run gives up against the default."""
    full, naive = with_incumbent(real_set(name), feature), {"objective": "lambdarank", "unjudged": "negative"}
    pool, ranker = full.pooled(depth), {"rounds": 60, "learning_rate": 0.15}

    def is_flagged(data, **keys):
        runs = {
            "incumbent": untrained(data.incumbent.given, kind="baseline"),
            "run": train(data, ranker=ranker, **keys),
        }
        return AUDITS["imitation"](contest_of(data, runs)).status == "raised"

    harm = tested(pool, ranker=ranker).mean() - tested(pool, ranker=ranker, **naive).mean()
    found = [
        (
            "for: `negative`, with a harm of 0.01 or more" if harm >= 0.01 else "`negative`, with less harm",
            is_flagged(pool, **naive),
        ),
        ("against: the default", is_flagged(pool)),
    ]
    if number % 3 == 0:
        found += [("against: `negative` on random judgments", is_flagged(sampled(pool, depth, number), **naive))]
    if number % 3 == 1:
        deep = full.pooled(int(np.quantile(np.diff(full.offsets), 0.9)))
        found += [("against: `negative` on a pool that covers nine lists in ten", is_flagged(deep, **naive))]
    return [(name, *each) for each in found]


def show_rates(flag, found):
    table = pd.DataFrame(found, columns=["set", "case", "raised"])
    sets, rows = list(table["set"].unique()), []
    for case, part in table.groupby("case"):
        groups = [*(part[part["set"] == name] for name in sets), part][len(sets) == 1 :]
        rows.append([case, *(f"{each['raised'].sum()} of {len(each)}" for each in groups)])
    show([f"`{flag}`", *sets, "all"][: len(rows[0])], rows)


def imitation():
    pools = [
        (name, feature, depth)
        for name, depths in (DEPTHS | {"msrd": (3, 5, 8)}).items()
        for feature in incumbents(real_set(name), 8 if name == "msrd" else 12, 2)
        for depth in depths
    ]
    found = in_parallel(imitation_on_a_pool, [(*pool, number) for number, pool in enumerate(pools)])
    show_rates("imitation", [each for pool in found for each in pool])


def gap_on_a_sample(number):
    """The audit sees 2,000 test queries. The harm is what stopping on the loss costs on 5,700 others."""
    random, data = np.random.default_rng(number), full_set("msrd")
    query = random.permutation(len(data.query_ids)).repeat(np.diff(data.offsets))
    folds = np.array(["train", "valid", "test"])[np.digitize(query, [200, 400])]
    data = replace(data, candidates=data.candidates.assign(fold=folds))
    if number % 2:  # an offset for whole queries, which squared error soon overfits while the order still improves
        data = relabelled(data, data.labels + 8 * random.integers(0, 2, query.max() + 1)[query])
    objective = "mse" if number % 2 else ("mse", "ranknet", "lambdarank")[number % 3]
    run = train(data, objective=objective, ranker={"recipe": "stock", "rounds": 50, "patience": None, "leaves": 8})

    def audited(shown):
        some = relabelled(data, np.where(shown, data.labels, np.nan))
        return AUDITS["surrogate_gap"](contest_of(some, {"none": untrained(np.zeros(len(data))), "run": run}))

    harm = audited(query >= 2400).evidence.along["run"].lost
    case = "for: a harm of 0.02 or more" if harm >= 0.02 else "against: below 0.005" if harm < 0.005 else "in between"
    return "msrd", case, audited(query < 2400).status == "raised"


def surrogate_gap():
    show_rates("surrogate_gap", in_parallel(gap_on_a_sample, [(number,) for number in range(320)]))


def memorised_on_a_set(number):
    """A model is trained on one half of the queries, and audited on each half."""
    name, rounds = ("mq2008", "yahoo-sample", "msrd", "clueweb09")[number % 4], (30, 100, 300)[number % 3]
    data, library = real_set(name), ("lightgbm", "xgboost")[number // 12 % 2]
    frame, halves = (
        data.to_frame().drop(columns="fold", errors="ignore"),
        np.random.default_rng(number).random(len(data)),
    )
    is_seen = halves[data.column("unit")] < 0.5
    rows, names = frame[is_seen], list(data.feature_names)
    parts, sizes = (rows[names], rows["label"]), rows.groupby("query", sort=False).size().to_numpy()
    if library == "lightgbm":
        params = {"objective": "lambdarank", "verbosity": -1, "num_threads": 1}
        booster = lightgbm.train(params, lightgbm.Dataset(*parts, group=sizes), rounds)
    else:
        booster = xgboost.train({"objective": "rank:ndcg", "nthread": 1}, xgboost.DMatrix(*parts, group=sizes), rounds)
    with TemporaryDirectory() as folder:
        booster.save_model(file := f"{folder}/model.json")
        found = []
        for case, half in (("for: its own training queries", is_seen), ("against: other queries", ~is_seen)):
            some = harness.load(frame[half], incumbent=file)
            contest = contest_of(some, {"incumbent": untrained(some.incumbent.given, kind="baseline")})
            found.append((name, case, AUDITS["memorised"](contest).status == "raised"))
    return found


def memorised():
    show_rates(
        "memorised", [each for found in in_parallel(memorised_on_a_set, [(n,) for n in range(104)]) for each in found]
    )


if __name__ == "__main__":
    run_parts(simulated, imitation, surrogate_gap, memorised)
