"""The commonest review: a new run against production, of which only production's top 10 is judged.

python benchmarks/two_runs.py [PAIRS_PER_SET [FIRST_SEED]]
"""

import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from bias import LARGE, is_wrong
from common import public_data, show
from scenarios import contest_of, in_parallel, one_round, relabelled, untrained

from harness.config import DataConfig
from harness.data.dataset import Dataset, Truth
from harness.data.evidence import Judges
from harness.data.runs import read_runs
from harness.review.audits.finding import AUDITS

QRELS = {"robust03": "robust03_qrels.txt", "dl19": "human.qrels.gz", "dl20": "human.qrels.gz"}
REAL_JUDGES = {"GPT-4o": "gpt4o-umbrela", "Llama 3.2": "llama3.2-umbrela"}
FEATURE = "is a feature of the new run"
ROUND = 3  # judgments a query


@cache
def real_runs(name):
    """The data with complete judgments, and each run's rows and scores."""
    folder = public_data() / name
    judges = [str(file) for each in REAL_JUDGES.values() for file in folder.glob(f"llm/{each}.*")]
    return read_runs(str(folder / QRELS[name]), sorted((folder / "runs").iterdir()), DataConfig(model_labels=judges))


def ranked(data, runs):
    """Each run's rank of each row, and the true difference in NDCG@10."""
    whole = contest_of(data, runs)
    ranks, collection = np.full((2, len(data)), np.inf), whole.lineup.collection
    for own, run in zip(ranks, whole.lineup.runs, strict=True):
        own[collection.source] = collection.ranks(run.ranking.untie(np.arange(len(data))))
    return ranks, np.diff(whole.evaluator.measured().means)[0]


def pooled(full, runs, ranks):
    """What a team would have: the documents that the runs return, with judgments of the first one's top."""
    rows = np.flatnonzero(ranks.min(axis=0) < np.inf)
    candidates = full.candidates.iloc[rows].drop(columns="unit").reset_index(drop=True)
    truth = np.nan_to_num(full.labels[rows])
    evidence = replace(full.evidence.take(rows), judges=Judges(candidates[[]]))
    data = Dataset(candidates, full.features[rows], evidence, full.schema, candidates[[]], truth=Truth(truth))
    kept = {side: np.isin(run.rows, rows) for side, run in runs.items()}
    runs = {s: untrained(run.scores[kept[s]], np.searchsorted(rows, run.rows[kept[s]])) for s, run in runs.items()}
    return relabelled(data, np.where(ranks[0, rows] <= 10, truth, np.nan)), runs, rows


def with_judge(data, labels):
    return replace(data, evidence=replace(data.evidence, judges=Judges(pd.DataFrame({"judge": labels}))))


def judges_of(full, ranks, random):
    """Each judge's labels. The simulated ones label both tops, and the biased ones are otherwise as the fair one."""
    truth, (in_old, in_new) = np.nan_to_num(full.labels), ranks <= 10
    fair = (truth + random.normal(0, 0.35 * truth.max(), len(truth))).round().clip(0, truth.max())
    simulated = {
        "random": random.integers(0, 4, len(truth)),
        "fair": fair,
        "favours the new run": fair + in_new,
        "favours its unjudged finds": fair + (in_new & ~in_old),
        "favours two in five of them": fair + (in_new & ~in_old) * (random.random(len(truth)) < 0.4),
    }
    real = full.evidence.judges
    return (
        {"none": None}
        | {name: real.of(file) for name, file in REAL_JUDGES.items() if file in real.names}
        | {name: np.where(in_old | in_new, labels.clip(0, truth.max()), np.nan) for name, labels in simulated.items()}
        | {FEATURE: fair}
    )


def reviews_of(name, seed):
    (full, scored), random, found = real_runs(name), np.random.default_rng(seed), []
    chosen = random.choice(len(scored), 2, replace=False)
    both = {side: untrained(*scored[number][::-1]) for side, number in zip(("old", "new"), chosen, strict=True)}
    ranks, true = ranked(full, both)
    data, runs, rows = pooled(full, both, ranks)
    for judge, labels in judges_of(full, ranks, random).items():
        if judge == FEATURE:  # the new run is reranked by its own rank and the judge's label
            top = np.flatnonzero(ranks[1] <= 100)
            both["new"] = untrained(2 * labels[top] / labels.max() - np.log(ranks[1, top]), top)
            ranks, true = ranked(full, both)
            data, runs, rows = pooled(full, both, ranks)
        given = data if labels is None else with_judge(data, labels[rows])
        for budget in (0, ROUND, *((ROUND / 2, ROUND / 4) if judge in ("none", "GPT-4o") else ())):
            contest = contest_of(given, runs, judge={"budget": round(budget * len(data.query_ids)) or None})
            contest = contest_of(given, runs, one_round(contest)) if budget else contest
            lead, flag = contest.against_baseline["new"], AUDITS["model_label_bias"](contest)
            saved = flag.evidence and flag.evidence.judgments_saved
            found.append(
                [name, judge, budget, true, lead.mean, *lead.interval, contest.outcome("new")[0], flag.status, saved]
            )
    return pd.DataFrame(
        found, columns=["set", "judge", "budget", "true", "mean", "low", "high", "outcome", "flag", "saved"]
    )


def main(pairs=100, first_seed=1000):
    cases = [(name, seed) for name in QRELS for seed in range(first_seed, first_seed + pairs)]
    table = pd.concat(in_parallel(reviews_of, cases), ignore_index=True)
    table = table.assign(wrong=is_wrong(table), error=table["mean"] - table["true"])

    def row(rows):
        return [
            f"{rows['wrong'].sum()} of {(rows['outcome'] != 'cannot_tell').sum()}",
            f"{(rows['outcome'] == 'better')[rows['true'] > LARGE].mean():.0%}",
            rows["error"].abs().mean(),
            f"{rows['error'].mean():+.3f}",
            f"{rows['true'].between(rows['low'], rows['high']).mean():.0%}",
            f"{(rows['flag'] == 'raised').mean():.0%}",
        ]

    for title, budget in (("With the pool alone", 0), ("After a round", ROUND)):
        print(title)
        groups = table[table["budget"] == budget].groupby(["set", "judge"], sort=False)
        show(
            ["Set", "Judge", "Wrong", "Called", "Error", "Lean", "Covered", "Flagged"],
            [[*key, *row(rows)] for key, rows in groups],
        )
    real = table[table["judge"].isin(["none", "GPT-4o"])].assign(error=table["error"].abs())
    errors = real.pivot_table("error", ["set", "judge"], "budget")
    saved = real[real["budget"] == 0].groupby(["set", "judge"])["saved"].mean().rename("Said to be saved")
    errors = errors.join(saved).reset_index()
    show(
        ["Set", "Judge", *(f"Error at {budget:g} a query" for budget in errors.columns[2:-1]), saved.name],
        errors.values,
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
