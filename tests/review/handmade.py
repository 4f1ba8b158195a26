"""Data and runs whose figures can be worked out by hand. Nothing is trained."""

from dataclasses import replace

import numpy as np
import pandas as pd
from support import configure, table

import harness
from harness.records.run import Run, RunRecord, Trace
from harness.review.summary import review


def loaded(frame, **keys):
    """The data in the frame's own order, which loading does not keep, so that scores can be given by position."""
    data = harness.load(frame, **keys)
    order = np.argsort(data.column("input_order"))
    rows, shown = (each.iloc[order].reset_index(drop=True) for each in (data.candidates, data.shown))
    rows["unit"] = pd.Index(rows["query"].unique()).get_indexer(data.query_ids[rows["unit"]])  # a query's number
    return replace(
        data,
        candidates=rows,
        features=data.features[order],
        evidence=data.evidence.take(order),
        shown=shown,
        baselines={name: replace(each, given=each.given[order]) for name, each in data.baselines.items()},
        truth=data.truth and data.truth._replace(labels=data.truth.labels[order]),
    )


def duels(queries, **columns):
    """Each query has a relevant document and then an irrelevant one. `columns` have a value a query."""
    frame = table(queries, 2).assign(label=[1.0, 0.0] * queries)
    return frame.assign(**{name: np.repeat(values, 2) for name, values in columns.items()})


def hits(*stretches):
    """1 for so many queries, then 0 for so many, and so on."""
    return np.repeat(1.0 - np.arange(len(stretches)) % 2, stretches)


def scoring(by_query):
    """Scores for `duels`: precision@1 is 1 or 0 as given, and 0.5 is a tie."""
    return np.column_stack((by_query, 1 - np.asarray(by_query))).ravel().astype(float)


def at_one(**keys):
    """Settings under which a run's figure is its share of hits."""
    return {"eval": {"metric": "precision@1", **keys}}


def duel(settings=None, /, **runs):
    """The review of runs that are given by their hits. The first is the baseline."""
    frame = duels(len(next(iter(runs.values()))))
    scores = {name: scoring(by_query) for name, by_query in runs.items()}
    return harness.compare(frame, scores, {"eval.metric": "precision@1"} | (settings or {})).summary


def pooled(frame, depth, by="b"):
    """With only the top of one column judged."""
    return frame.assign(label=frame["label"].where(frame.groupby("query")[by].rank(ascending=False) <= depth))


def as_trained(name, scores, seed=0, settings=None, trace=None, **record):
    """A run as training would leave it. Unless `trace` says otherwise, it gave these scores throughout."""
    rows = np.arange(len(scores))
    left_behind = dict.fromkeys(("valid_score", "at_best_metric", "at_best_loss", "at_half"), scores) | {
        "valid_rows": rows,
        "loss_queries": np.empty(0, int),
        "loss_change": np.empty(0),
        "gradient_shares": np.empty(0),
        "gradient_by_rank": np.empty(0),
        "training_sizes": np.empty(0, int),
        "curves": pd.DataFrame({"fold": [0], "round": 1, "metric": 0.5, "loss": 0.5}),
    }
    defaults = {"rounds": [1], "best_metric_rounds": [1], "best_loss_rounds": [1]}
    record = defaults | {"census": {"pairs": {}, "gradient": None}} | record
    settings = {"ranker": name, "seed": seed} | (settings or {})
    described = RunRecord(f"{name}-{seed}", "trained", "", settings=settings, **record)
    return Run(described, rows, scores, Trace(**left_behind | (trace or {})))


def as_given(name, scores, kind="imported", rows=None):
    """A run that returns these rows, by default all."""
    rows = np.arange(len(scores)) if rows is None else np.flatnonzero(rows)
    return Run(RunRecord(name, kind, "", name), rows, np.asarray(scores, float)[rows])


def reviewed(frame, runs, config=None, history=None, **keys):
    return review(loaded(frame, **keys), runs, configure(**config or {}), history=history)
