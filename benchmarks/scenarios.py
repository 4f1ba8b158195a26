"""Biased judgment sets made from fully judged ones, so that the truth is known."""

from dataclasses import replace

import numpy as np
from common import public_data

import harness
from harness.arrays import descending, places
from harness.data.assemble import hide_outside_pool

DEPTHS = {"mq2008": (3, 5, 8), "clueweb09": (10, 20, 50), "yahoo-sample": (3, 5, 8)}


def full_set(name):
    """A public set with five folds; yahoo-sample's go by query number."""
    data = harness.load(public_data() / name)
    if name == "yahoo-sample":
        in_file = data.rows.sort_values("position")
        in_file = in_file.sort_values("fold", ascending=False, kind="stable")["query"].unique()
        numbers = data.rows["query"].map({query: number for number, query in enumerate(in_file)})
        data = replace(data, rows=data.rows.assign(fold=(numbers % 5 + 1).astype("str")))
    return data


def incumbents(data, count, seed):
    """Features that could pass for a production ranker: drawn from the better half."""
    quality = [harness.evaluate(column, data.labels, data.queries).mean().iloc[0] for column in data.features.T]
    better = np.argsort(quality)[len(quality) // 2 :]
    return [data.feature_names[place] for place in np.random.default_rng(seed).choice(better, count, replace=False)]


def with_incumbent(data, feature):
    scores = data.features[:, data.feature_names.index(feature)].astype(float)
    return replace(data, rows=data.rows.assign(incumbent=scores), schema=replace(data.schema, incumbent=feature))


def pooled(data, feature, depth):
    """Only the feature's top documents are judged."""
    return hide_outside_pool(with_incumbent(data, feature), depth)


def sampled(data, feature, depth, seed):
    """As many judgments a query as `pooled` leaves, drawn at random."""
    judged = np.empty(len(data), bool)
    judged[descending(np.random.default_rng(seed).random(len(data)), data.offsets)] = places(data.offsets) < depth
    data = with_incumbent(data, feature)
    return replace(data, rows=data.rows.assign(truth=data.rows["label"], label=data.rows["label"].where(judged)))
