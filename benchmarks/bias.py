"""The audits and the verdict on judgment sets whose truth is known.

    python benchmarks/bias.py [POOLS_PER_SET [SEED]]

Trained runs are kept under outputs/, so a second call only reviews them.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from common import public_data, show
from scenarios import (
    DEPTHS,
    contest_of,
    full_set,
    in_parallel,
    incumbents,
    one_round,
    relabelled,
    reveal,
    sampled,
    train,
    untrained,
    with_incumbent,
)
from scipy.stats import kendalltau

from harness.config import DataConfig
from harness.data.dataset import Truth
from harness.data.runs import read_runs
from harness.review.audits.finding import AUDITS

CHALLENGERS = {
    "default": {},
    "negative": {"objective": "lambdarank", "unjudged": "negative"},
    "exclude": {"objective": "lambdarank", "unjudged": "exclude"},
    "impute": {"objective": "lambdarank", "unjudged": "impute"},
}
QUICK = {"rounds": 100, "learning_rate": 0.1}
BUDGETS = (1, 2, 3, 5, 8, 12, 20, 30, 50, 100, 200)  # judgments a query
LARGE = 0.05


def comparisons(contest):
    """Each challenger against the baseline, as though it were the winner."""
    evaluator, lineup, rows = contest.evaluator, contest.lineup, []
    means = {view: evaluator.measured(view).means for view in ("true", "plain", "condensed", "estimated")}
    for name in contest.challengers:
        leads = {
            view: float(lineup.mean_of(name, by_run) - lineup.mean_of(contest.baseline, by_run))
            for view, by_run in means.items()
        }
        rows.append({"run": name, "is_winner": name == contest.winner, "outcome": contest.outcome(name)[0], **leads})
    return pd.DataFrame(rows)


def three_rounds(first, runs):
    data, baseline = first.lineup.data, first.baseline
    second = contest_of(data, runs, one_round(first), baseline=baseline)
    contests = (first, second, contest_of(reveal(data), runs, baseline=baseline))
    return pd.concat(comparisons(contest).assign(round=number) for number, contest in enumerate(contests))


def is_wrong(rows):
    outcome, true = rows["outcome"], rows["true"]
    return (
        (outcome == "better") & (true <= 0)
        | (outcome == "worse") & (true >= 0)
        | (outcome == "equivalent") & (true.abs() > 0.01)
    )


def with_challengers(data):
    runs = {"incumbent": untrained(data.incumbent.given, kind="baseline")}
    runs |= {name: train(data, ranker=QUICK, **keys) for name, keys in CHALLENGERS.items()}
    # The hardest case for an estimate: a challenger that is the relevance model itself.
    model = contest_of(data, runs).estimator.relevance
    scores = np.zeros(len(data))
    scores[model.collection.source] = model.signal_score
    return runs | {"relevance model": untrained(scores)}


def judgments_to_settle(data, runs, first):
    """Judgments a query until the winner's true verdict is reached, by our list and by deepening the pool."""
    pair = {name: runs[name] for name in ("incumbent", first.winner)}

    def outcome(version, judgments=None):
        return contest_of(version, pair, judgments).outcome(first.winner)[0]

    truth = outcome(reveal(data))
    if truth == "cannot_tell" or outcome(data) == truth:
        return None
    ranks, unjudged, queries = data.incumbent_ranks(""), np.isnan(data.labels), len(data.query_ids)
    rounds = (one_round(contest_of(data, pair, judge={"budget": n * queries})) for n in BUDGETS)
    deeper = (unjudged & (ranks < ranks[unjudged].min() + n) for n in BUDGETS)
    costs = [
        next((len(judgments) for judgments in rounds if outcome(data, judgments) == truth), unjudged.sum()),
        next((mask.sum() for mask in deeper if outcome(reveal(data, mask)) == truth), unjudged.sum()),
    ]
    return [cost / queries for cost in costs]


def trained_scenario(name, feature, depth, seed):
    full = full_set(name)
    if feature == "hidden":  # an incumbent that knows something which no feature shows
        noise = np.random.default_rng(seed).normal(0, 2.5 * full.labels.std(), len(full))
        data = with_incumbent(full, feature, full.labels + noise).pooled(depth)
    else:
        data = with_incumbent(full, feature).pooled(depth)
    runs = with_challengers(data)
    first = contest_of(data, runs)
    rounds = three_rounds(first, runs)
    blind = replace(data, baselines={})
    random, complete = sampled(data, depth, seed), reveal(data)
    only_incumbent = {"incumbent": runs["incumbent"]}
    findings = {code: AUDITS[code](first) for code in ("pool_bias", "low_coverage", "verdict_flips")}
    flags = {
        ("pool_bias", "ranker-made pool"): findings["pool_bias"].status == "raised",
        ("low_coverage", "control: an incumbent judged to depth 10 or more"): "incumbent"
        in findings["low_coverage"].configurations
        if depth >= 10
        else None,
        ("verdict_flips", "ranker-made pool"): findings["verdict_flips"].status == "raised",
    }
    nearly = reveal(data, np.random.default_rng(seed).random(len(data)) < 0.9)
    for code, case, version, chosen in (
        ("pool_bias", "the same, with no incumbent column", blind if feature != "hidden" else None, only_incumbent),
        ("pool_bias", "control: random judgments", random, only_incumbent),
        ("pool_bias", "control: complete judgments", complete, only_incumbent),
        ("low_coverage", "as few judgments, drawn at random", random, runs),
        ("low_coverage", "control: nine tenths judged", nearly, runs),
        ("verdict_flips", "control: nine tenths judged", nearly, runs),
    ):
        flags[code, case] = version and AUDITS[code](contest_of(version, chosen)).status == "raised"
    kind = name if feature != "hidden" else "incumbent with a hidden signal"
    truths = dict(zip(runs, first.evaluator.measured("true").means, strict=True))
    best, later = max(truths[name] for name in CHALLENGERS), contest_of(data, runs, one_round(first))
    choice = {
        "regret": best - truths[first.winner],
        "open": bool(first.contenders),
        "later": best - truths[later.winner],
    }
    return (
        rounds.assign(set=kind, pool=f"{name} {feature}@{depth}", **choice),
        flags,
        (kind, judgments_to_settle(data, runs, first)),
    )


def robust03_scenarios(seeds):
    folder = public_data() / "robust03"
    files = sorted((folder / "runs").iterdir())
    full, scored = read_runs(str(folder / "robust03_qrels.txt"), files, DataConfig())
    runs = {file.stem: untrained(scores, rows) for file, (rows, scores) in zip(files, scored, strict=True)}
    whole, truth, results = contest_of(full, runs), np.nan_to_num(full.labels), []
    tops = {run.name: run.ranking.untie(np.arange(len(full))).top(10).rows for run in whole.lineup.runs}
    for seed in seeds:
        random = np.random.default_rng(seed)
        contributors = random.choice(list(runs), seed % 3 + 1, replace=False)
        judged = np.isin(np.arange(len(full)), np.concatenate([tops[name] for name in contributors]))
        data = replace(relabelled(full, np.where(judged, truth, np.nan)), truth=Truth(truth))
        first = contest_of(data, runs, baseline=str(contributors[0]))
        rounds = three_rounds(first, runs)
        chance = relabelled(data, np.where(random.random(len(full)) < 0.3, truth, np.nan))
        flags = {
            ("pool_bias", "robust03 re-pooled"): AUDITS["pool_bias"](first).status == "raised",
            ("pool_bias", "control: robust03 at random"): AUDITS["pool_bias"](contest_of(chance, runs)).status
            == "raised",
        }
        results.append((rounds.assign(set="robust03", pool=str(seed)), flags, ("robust03", None)))
    return results


def report(results):
    table = pd.concat([rounds for rounds, _, _ in results], ignore_index=True)
    table = table.assign(
        wrong=is_wrong(table), decisive=table["outcome"] != "cannot_tell", large=table["true"].abs() > LARGE
    )
    for number, title in enumerate(("With the pool alone", "After one round of to_judge.csv", "With every judgment")):
        rows, part = [], table[table["round"] == number]
        for name, found in [*part.groupby("set", sort=False), ("all", part)]:
            won, large = found[found["is_winner"]], found[found["large"]]
            errors = [(found[view] - found["true"]).abs().mean() for view in ("plain", "condensed", "estimated")]
            wrong = [f"{rows['wrong'].sum()} of {rows['decisive'].sum()}" for rows in (found, won)]
            rows.append(
                [name, found["pool"].nunique(), *wrong, f"{(large['decisive'] & ~large['wrong']).mean():.0%}", *errors]
            )
        print(title)
        show(["Set", "Pools", "Wrong", "Wrong, winners only", "Called", "Error: as 0", "Condensed", "Estimated"], rows)

    pools = table[(table["set"] == "robust03") & (table["round"] == 0)].groupby("pool")
    taus = [
        np.mean([kendalltau([0, *p[view]], [0, *p["true"]])[0] for _, p in pools])
        for view in ("plain", "condensed", "estimated")
    ]
    show(["Kendall's τ on robust03: as 0", "Condensed", "Estimated"], [taus])
    chosen = table.dropna(subset="regret").drop_duplicates("pool").astype({"open": bool})
    rows = [
        [
            name,
            c["regret"].mean(),
            f"{c['open'].sum()} of {len(c)}",
            (~c["open"] & (c["regret"] > 0.01)).sum(),
            c["later"].mean(),
        ]
        for name, c in chosen.groupby("set")
    ]
    show(
        ["Set", "True NDCG@10 that the winner gives up", "Said to be open", "Over 0.01, unsaid", "After a round"], rows
    )
    flags = pd.DataFrame([flags for _, flags, _ in results]).astype(float)
    show(
        ["Flag", "Case", "Raised"],
        [[*case, f"{flags[case].sum():.0f} of {flags[case].count()}"] for case in sorted(flags)],
    )
    costs = pd.DataFrame([[name, *cost] for _, _, (name, cost) in results if cost], columns=["set", "ours", "even"])
    rows = [[name, len(c), c["ours"].mean(), c["even"].mean()] for name, c in [*costs.groupby("set"), ("all", costs)]]
    show(["Set", "Unsettled pools", "Judgments a query: to_judge.csv", "Deepening evenly"], rows)


if __name__ == "__main__":
    count, seed = int(sys.argv[1]) if sys.argv[1:] else 21, int(sys.argv[2]) if sys.argv[2:] else 0
    cases = []
    for name, depths in DEPTHS.items():
        features = [*incumbents(full_set(name), -(-count // 3), seed), "hidden"]
        cases += [
            (name, feature, depth, seed + len(cases) + n)
            for n, (feature, depth) in enumerate((f, d) for f in features for d in depths)
        ]
    imported = in_parallel(robust03_scenarios, [(range(seed + half, seed + 30, 2),) for half in (0, 1)])
    report([*in_parallel(trained_scenario, cases), *imported[0], *imported[1]])
