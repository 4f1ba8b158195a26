"""How often the flags that do not concern unjudged documents are raised, on controls for and against."""

import numpy as np
import pandas as pd
from common import show
from scenarios import contest_of, in_parallel, train, untrained

import harness
from harness.audits.finding import AUDITS

SEEDS = 20
QUICK = {"rounds": 30, "learning_rate": 0.2}


def searches(seed, sizes):
    random, queries = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    a, b, c, noise = random.normal(size=(4, len(queries)))
    labels = np.digitize(a + 0.7 * b + 0.6 * noise, [1.0, 1.7, 2.4])
    return pd.DataFrame({"query": queries, "label": labels, "a": a, "b": b, "c": c, "incumbent": b})


def is_raised(code, frame, scores=None, metric="ndcg@10", **keys):
    data = harness.load(frame)
    if scores is None:
        run = train(data, **{"ranker": QUICK, "eval": {"metric": metric}} | keys)
    else:
        run = untrained(scores(data.to_frame()).to_numpy())
    runs = {"incumbent": untrained(data.column("incumbent"), kind="baseline"), "run": run}
    return AUDITS[code](contest_of(data, runs, eval={"metric": metric})).status == "raised"


def cases(seed):
    """Each flag, its controls in words, and the data and keys that should and should not raise it."""
    random, even, skewed = (
        np.random.default_rng(seed),
        searches(seed, [20] * 100),
        searches(seed, [12] * 95 + [200] * 5),
    )
    # Whole queries get an offset that a feature lets the trees memorise: squared error overfits, the order does not.
    offset = even.assign(
        c=random.normal(size=100)[even["query"]], label=even["label"] + 25 * random.integers(0, 2, 100)[even["query"]]
    )
    squares = {
        "objective": "mse",
        "ranker": {"recipe": "stock", "rounds": 60, "patience": None},
        "metric": "pair_accuracy",
    }
    # The harness's own split would keep copies together, so the folds are given, and each copy is in the next one.
    given = even.assign(fold=even["query"] % 5)
    copies = given[given["query"] < 5].assign(
        query=lambda rows: rows["query"] + 100, fold=lambda rows: (rows["fold"] + 1) % 5
    )
    noise = random.normal(size=len(even))
    return [
        ("surrogate_gap", "a query offset that overfits; none", (offset, squares), (even, squares)),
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


if __name__ == "__main__":
    results = in_parallel(controls, [(seed,) for seed in range(SEEDS)])
    rows = [
        [*case, *(f"{n} of {SEEDS}" for n in np.sum([found[case] for found in results], axis=0))] for case in results[0]
    ]
    show(["Flag", "For; against", "Detected", "False alarms"], rows)
