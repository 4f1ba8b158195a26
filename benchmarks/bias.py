"""The audits and the verdict on judgment sets whose truth is known.

    python benchmarks/bias.py [POOLS_PER_SET [SEED]]

Trained runs are kept under outputs/, so a second call only reviews them.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
from common import public_data, show
from harness.audits.evidence import Entry, Evidence
from harness.audits.standing import Standing
from scenarios import DEPTHS, full_set, in_parallel, incumbents, sampled, train, with_incumbent
from scipy.stats import kendalltau

from harness.audits.finding import AUDITS
from harness.config import Config, DataConfig, JudgeConfig
from harness.data.assemble import hide_outside_pool
from harness.data.hashing import pair_keys
from harness.data.incumbent import incumbent_ranks
from harness.data.runs import read_runs
from harness.estimation.judging import choose_to_judge
from harness.metrics.collection import Collection
from harness.records.run import RunRecord

CANDIDATES = {
    "default": {},
    "negative": {"objective": "lambdarank", "unjudged": "negative"},
    "exclude": {"objective": "lambdarank", "unjudged": "exclude"},
    "impute": {"objective": "lambdarank", "unjudged": "impute"},
}
QUICK = {"rounds": 100, "learning_rate": 0.1}
BUDGETS = (1, 2, 3, 5, 8, 12, 20, 30, 50, 100, 200)  # judgments a query
LARGE = 0.05


class InMemory:
    """A run that was never stored."""

    def __init__(self, kind, rows, scores):
        self.record, self.array = RunRecord("", kind, ""), {"rows": rows, "score": scores}.get


def standing_of(data, runs, baseline="incumbent", config=Config()):  # noqa: B008
    judged = np.add.reduceat(~np.isnan(data.labels), data.offsets[:-1]) >= (0 if data.feature_names else 1)
    collection = Collection.of(data, judged, config.eval.conventions)
    entries = [Entry.of(name, name, run, collection) for name, run in runs.items()]
    every = np.ones(judged.sum(), bool)
    return Standing(Evidence(config, collection, every, every, entries, baseline))


def reveal(data, rows, probability=np.nan):
    """The data after the truth of some rows has been added as judgments."""
    added, chance = np.zeros(len(data)), np.full(len(data), np.nan)
    added[rows], chance[rows] = 1, probability
    labels = data.rows["label"].mask(added == 1, data.rows["truth"])
    return replace(data, rows=data.rows.assign(label=labels, added=added, probability=chance))


def one_round(standing):
    data, listed = standing.evidence.collection.data, choose_to_judge(standing)
    return reveal(data, pd.Index(pair_keys(data.rows)).get_indexer(pair_keys(listed)), listed["probability"])


def comparisons(standing):
    """Each candidate against the baseline, as though it were the winner."""
    evidence, rows = standing.evidence, []
    tables = {view: evidence.table(view) for view in ("true", "plain", "condensed")} | {
        "estimated": evidence.estimated()
    }
    for name in standing.rivals:
        leads = {view: table.means @ standing.lead(name) for view, table in tables.items()}
        rows.append({"run": name, "is_winner": name == standing.winner, "outcome": standing.outcome(name)[0], **leads})
    return pd.DataFrame(rows)


def three_rounds(first, runs):
    data, baseline = first.evidence.collection.data, first.evidence.baseline
    later = [standing_of(version, runs, baseline) for version in (one_round(first), reveal(data, np.arange(len(data))))]
    return pd.concat(comparisons(standing).assign(round=number) for number, standing in enumerate([first, *later]))


def is_wrong(rows):
    outcome, true = rows["outcome"], rows["true"]
    return (
        (outcome == "better") & (true <= 0)
        | (outcome == "worse") & (true >= 0)
        | (outcome == "equivalent") & (true.abs() > 0.01)
    )


def with_candidates(data):
    runs = {"incumbent": InMemory("baseline", np.arange(len(data)), data.column("incumbent"))}
    runs |= {name: train(data, ranker=QUICK, **keys) for name, keys in CANDIDATES.items()}
    # The hardest case for an estimate: a candidate that is the relevance model itself.
    model = standing_of(data, runs).evidence.relevance
    scores = np.zeros(len(data))
    scores[model.collection.source] = model.opinion
    return runs | {"relevance model": InMemory("imported", np.arange(len(data)), scores)}


def judgments_to_settle(data, runs, first):
    """Judgments a query until the winner's true verdict is reached, by our list and by deepening the pool."""
    pair = {name: runs[name] for name in ("incumbent", first.winner)}

    def outcome(version):
        return standing_of(version, pair).outcome(first.winner)[0]

    truth = outcome(reveal(data, np.arange(len(data))))
    if truth == "cannot_tell" or outcome(data) == truth:
        return None
    ranks, blank, queries = incumbent_ranks(data, ""), np.isnan(data.labels), len(data.query_ids)
    ours = (one_round(standing_of(data, pair, config=Config(judge=JudgeConfig(n * queries)))) for n in BUDGETS)
    depths = ranks[blank].min() + np.array(BUDGETS)
    even = (reveal(data, np.flatnonzero(blank & (ranks < depth))) for depth in depths)
    costs = [
        next((v.column("added").sum() for v in versions if outcome(v) == truth), blank.sum())
        for versions in (ours, even)
    ]
    return [cost / queries for cost in costs]


def trained_scenario(name, feature, depth, seed):
    full = full_set(name)
    if feature == "hidden":  # an incumbent that knows something which no feature shows
        noise = np.random.default_rng(seed).normal(0, 2.5 * full.labels.std(), len(full))
        data = hide_outside_pool(replace(full, rows=full.rows.assign(incumbent=full.labels + noise)), depth)
    else:
        data = hide_outside_pool(with_incumbent(full, feature), depth)
    runs = with_candidates(data)
    first = standing_of(data, runs)
    rounds = three_rounds(first, runs)
    blind = replace(data, rows=data.rows.drop(columns="incumbent"))
    random, complete = sampled(data, depth, seed), reveal(data, np.arange(len(data)))
    only_incumbent = {"incumbent": runs["incumbent"]}
    findings = {code: AUDITS[code](first) for code in ("pool_bias", "imitation", "low_coverage", "verdict_flips")}
    flags = {
        ("pool_bias", "ranker-made pool"): findings["pool_bias"].status == "raised",
        ("imitation", "unjudged=negative"): "negative" in findings["imitation"].runs,
        ("imitation", "control: unjudged=exclude"): "exclude" in findings["imitation"].runs,
        ("imitation", "control: the default"): "default" in findings["imitation"].runs,
        ("low_coverage", "control: an incumbent judged to depth 10 or more"): "incumbent"
        in findings["low_coverage"].runs
        if depth >= 10
        else None,
        ("verdict_flips", "ranker-made pool"): findings["verdict_flips"].status == "raised",
    }
    if feature == "hidden":  # no model can imitate what no feature shows
        del flags["imitation", "unjudged=negative"]
    nearly = reveal(data, np.flatnonzero(np.random.default_rng(seed).random(len(data)) < 0.9))
    for code, case, version, chosen in (
        ("pool_bias", "the same, with no incumbent column", blind if feature != "hidden" else None, only_incumbent),
        ("pool_bias", "control: random judgments", random, only_incumbent),
        ("pool_bias", "control: complete judgments", complete, only_incumbent),
        ("low_coverage", "as few judgments, drawn at random", random, runs),
        ("low_coverage", "control: nine tenths judged", nearly, runs),
        ("verdict_flips", "control: nine tenths judged", nearly, runs),
    ):
        flags[code, case] = version and AUDITS[code](standing_of(version, chosen)).status == "raised"
    kind = name if feature != "hidden" else "incumbent with a hidden signal"
    truths = first.evidence.table("true").means[1:-1]
    regret = truths.max() - truths[list(CANDIDATES).index(first.winner)]
    return (
        rounds.assign(set=kind, pool=f"{name} {feature}@{depth}", regret=regret),
        flags,
        (kind, judgments_to_settle(data, runs, first)),
    )


def robust03_scenarios(seeds):
    folder = public_data() / "robust03"
    files = sorted((folder / "runs").iterdir())
    full, scored = read_runs(str(folder / "robust03_qrels.txt"), files, DataConfig())
    runs = {file.stem: InMemory("imported", *run) for file, run in zip(files, scored, strict=True)}
    whole, truth, results = standing_of(full, runs, files[0].stem), full.rows["label"].fillna(0), []
    tops = {entry.name: entry.ranking.untie(np.arange(len(full))).top(10).rows for entry in whole.evidence.entries}
    for seed in seeds:
        random = np.random.default_rng(seed)
        contributors = random.choice(list(runs), seed % 3 + 1, replace=False)
        judged = np.isin(np.arange(len(full)), np.concatenate([tops[name] for name in contributors]))
        data = replace(full, rows=full.rows.assign(truth=truth, label=truth.where(judged)))
        first = standing_of(data, runs, contributors[0])
        rounds = three_rounds(first, runs)
        chance = replace(data, rows=data.rows.assign(label=truth.where(random.random(len(full)) < 0.3)))
        flags = {
            ("pool_bias", "robust03 re-pooled"): AUDITS["pool_bias"](first).status == "raised",
            ("pool_bias", "control: robust03 at random"): AUDITS["pool_bias"](
                standing_of(chance, runs, files[0].stem)
            ).status
            == "raised",
        }
        results.append((rounds.assign(set="robust03", pool=str(seed), regret=np.nan), flags, ("robust03", None)))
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
    show(
        ["Set", "True NDCG@10 that the winner gives up"],
        table.groupby("set")["regret"].mean().dropna().reset_index().values,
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
