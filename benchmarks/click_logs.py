"""Clicks simulated over real labels."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import public_data

import harness
from harness.arrays import descending, kept_offsets, places, spread

SHOWN = 10
STRAY_CLICKS = 0.1
MSRD_QUERIES = 2000


class Scenario(NamedTuple):
    name: str
    exponent: float  # users look at position k with chance 1 / k^exponent
    jitter: float  # of the logging order, in ranks, from one session to the next
    users: str = "model"  # or "cascade", who stop once satisfied, or "trust", who click the top whatever it is
    sessions: int = 40
    seed: int = 0
    gives_propensities: bool = False


@cache
def public_set(name):
    """Candidates, features and true labels. Our own split is used for all sets."""
    frame = harness.load(public_data() / name).to_frame().drop(columns="fold", errors="ignore")
    if name == "msrd":
        frame = frame[pd.factorize(frame["query"])[0] < MSRD_QUERIES]
    return harness.load(frame)


@cache
def features_by_quality(name):
    data = public_set(name)
    return np.argsort(
        [harness.evaluate(column, data.labels, data.queries).mean().iloc[0] for column in data.features.T]
    )


def logging_scores(scenario):
    """A feature from the better half or, for every third seed, a ranker that knows more than any feature."""
    data, random = public_set(scenario.name), np.random.default_rng(scenario.seed)
    if scenario.seed % 3 == 2:
        return data.labels + random.normal(0, 1.5 * data.labels.std(), len(data))
    ranked = features_by_quality(scenario.name)
    return data.features[:, random.choice(ranked[len(ranked) // 2 :])] + random.normal(0, 1e-6, len(data))


def impressions(scenario):
    """A row an impression: its row of the data, its session, its position and whether it was clicked."""
    data, random = public_set(scenario.name), np.random.default_rng([scenario.seed, 1])
    ranks, on_page = np.empty(len(data)), places(data.offsets) < SHOWN
    ranks[descending(logging_scores(scenario), data.offsets)] = places(data.offsets)
    pages = kept_offsets(on_page, data.offsets)
    gain, position, sessions = (2**data.labels - 1) / (2 ** data.labels.max() - 1), places(pages) + 1, []
    for session in range(scenario.sessions):
        rows = descending(random.normal(-ranks, scenario.jitter), data.offsets)[on_page]
        attraction = STRAY_CLICKS + (1 - STRAY_CLICKS) * gain[rows]
        if scenario.users == "trust":
            attraction += (1 - attraction) * 0.6 / position
        clicked = random.random(len(rows)) < attraction / position**scenario.exponent
        if scenario.users == "cascade":
            satisfied = clicked & (random.random(len(rows)) < 0.3 + 0.6 * gain[rows])
            before = np.cumsum(satisfied) - satisfied
            clicked &= before == spread(before[pages[:-1]], pages)
        sessions.append(pd.DataFrame({"row": rows, "session": session, "position": position, "clicked": clicked}))
    return pd.concat(sessions, ignore_index=True)


def counted(scenario):
    """The log as counts by position, with the candidates that were never shown, and the logging ranker's scores."""
    counts = impressions(scenario).groupby(["row", "position"])["clicked"].agg(clicks="sum", impressions="size")
    candidates = public_set(scenario.name).to_frame().drop(columns="label").assign(incumbent=logging_scores(scenario))
    log = candidates.join(counts.reset_index("position"))
    return log.assign(propensity=log["position"] ** -scenario.exponent) if scenario.gives_propensities else log


def loaded(scenario):
    return harness.load(counted(scenario), columns={"propensity": "propensity"} if scenario.gives_propensities else {})


def true_labels(scenario, data):
    """For the rows of data that was loaded from the log."""
    return data.rows[["query", "doc"]].merge(public_set(scenario.name).rows, how="left")["label"].to_numpy()
