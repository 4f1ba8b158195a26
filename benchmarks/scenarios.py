"""The public sets, biased judgments made from them, training on either, and the review of the runs."""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from common import public_data

import harness
from harness.arrays import descending, places
from harness.config import Config, DataConfig, parse
from harness.data.dataset import INCUMBENT, Baseline
from harness.data.hashing import pair_keys
from harness.data.rounds import Rounds, add_round
from harness.records.run import Run, RunRecord, StoredRun
from harness.review.summary import hold_contest, list_to_judge
from harness.training.cell import resolve
from harness.training.runner import new_record, run_cell

DEPTHS = {"mq2008": (3, 5, 8), "clueweb09": (10, 20, 50), "yahoo-sample": (3, 5, 8)}


@cache
def full_set(name):
    """A public set with five folds; yahoo-sample's go by query number."""
    data = harness.load(public_data() / name)
    if name == "yahoo-sample":
        in_file = data.rows.sort_values("input_order")
        in_file = in_file.sort_values("fold", ascending=False, kind="stable")["query"].unique()
        numbers = data.rows["query"].map({query: number for number, query in enumerate(in_file)})
        data = replace(data, candidates=data.candidates.assign(fold=(numbers % 5 + 1).astype("str")))
    return data


def some_queries(data, count, seed):
    """A random sample, without the set's own folds."""
    kept = np.random.default_rng(seed).permutation(data.query_ids)[:count]
    frame = data.to_frame().filter(["query", "doc", "label", *data.feature_names])
    return harness.load(frame[frame["query"].isin(kept)])


def incumbents(data, count, seed):
    """Features that could pass for a production ranker: drawn from the better half."""
    quality = [harness.evaluate(column, data.labels, data.queries).mean().iloc[0] for column in data.features.T]
    better = np.argsort(quality)[len(quality) // 2 :]
    return [data.feature_names[place] for place in np.random.default_rng(seed).choice(better, count, replace=False)]


def with_incumbent(data, name, scores=None):
    """By default the scores are the feature of that name."""
    scores = data.features[:, data.feature_names.index(name)].astype(float) if scores is None else scores
    return replace(data, baselines={INCUMBENT: Baseline(name, scores)})


def relabelled(data, labels):
    """With these as people's grades."""
    return replace(data, evidence=replace(data.evidence, grades=data.evidence.grades.with_labels(labels)))


def sampled(data, depth, seed):
    """As many judgments a query as a pool of that depth has, drawn at random."""
    judged, shuffled = (
        np.empty(len(data), bool),
        descending(np.random.default_rng(seed).random(len(data)), data.offsets),
    )
    judged[shuffled] = places(data.offsets) < depth
    return relabelled(data, np.where(judged, data.truth.labels, np.nan))


def job(data, /, **keys):
    groups = ("ranker", "objective", "unjudged", "pairs")
    config = parse(Config, {k: {"name": v} if k in groups and isinstance(v, str) else v for k, v in keys.items()})
    return config, new_record(resolve(config, data), data)


def train(data, /, **keys):
    """One cell on one thread, or its stored result if this training version has trained it before."""
    config, record = job(data, **keys)
    folder = Path("outputs/benchmarks", record.id)
    run = StoredRun.find(folder) or replace(run_cell(config, record, data, 1), models={}).save(folder, data.ids)
    if run.record.status != "ok":
        raise RuntimeError(run.record.traceback)
    return run.load()


def untrained(scores, rows=None, kind="imported"):
    """A run from a score for each of `rows`, by default all. The incumbent's kind is `baseline`."""
    return Run(RunRecord("", kind, ""), np.arange(len(scores)) if rows is None else rows, scores)


def named(runs):
    """Runs by name, as the list that `review` and `hold_contest` take."""
    return [replace(run, record=replace(run.record, id=name, name=name)) for name, run in runs.items()]


def contest_of(data, runs, judgments=None, **keys):
    """The review's own comparison of runs by name. `keys` are its settings; by default the first is the baseline."""
    return hold_contest(data if judgments is None else judgments.applied_to(data), named(runs), parse(Config, keys))


def one_round(contest):
    """The judgments that come back when the hidden truth fills in a first review's list to judge."""
    data, listed = contest.lineup.data, list_to_judge(contest)
    if not len(listed):
        return Rounds()
    truth = data.truth.labels[pd.Index(pair_keys(data.candidates)).get_indexer(pair_keys(listed))]
    filled = listed.assign(label=truth + data.evidence.grades.scale.worst)
    return add_round(data, Rounds(), filled, [listed], DataConfig())


def reveal(data, mask=True):
    """The data as it would be if these rows, by default all, had been judged too."""
    return relabelled(data, np.where(mask, data.truth.labels, data.labels))


def ndcg_by_query(data, rows, scores):
    """True NDCG@10 of held-out scores."""
    labels = data.truth.labels if data.truth else data.labels
    return harness.evaluate(scores, labels[rows], data.queries[rows])["ndcg@10"].dropna().sort_index()


def tested(data, **keys):
    run = train(data, **keys)
    return ndcg_by_query(data, run.rows, run.scores)


def in_parallel(function, cases):
    """`function(*case)` for each case, a process a core."""
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        return list(pool.map(function, *zip(*cases, strict=True)))
