"""Two runs, a pool of the first, and model judges of known quality."""

import numpy as np
import pandas as pd

import harness

RUNS = ["old", "new"]


def world(queries=80, docs=40, seed=0, new_noise=1.0):
    """`label` is the `truth` for the old run's top 10. `fair` is a good judge, on the same scale."""
    random = np.random.default_rng(seed)
    merit, old, new, slip = random.normal(size=(4, queries * docs))
    frame = pd.DataFrame(
        {
            "query": np.repeat([f"q{number}" for number in range(queries)], docs),
            "doc": [f"d{number}" for number in range(queries * docs)],
            "truth": np.digitize(merit, [0.3, 1.0, 1.7]).astype(float),
            "old": merit + 1.5 * old,
            "new": merit + 1.5 * new_noise * new,
        }
    )
    fair = (frame["truth"] + 0.7 * slip).round().clip(0, 3)
    return frame.assign(label=frame["truth"].where(in_top(frame, "old")), fair=fair)


def in_top(frame, run):
    return frame.groupby("query")[run].rank(ascending=False) <= 10


def true_lead(frame):
    old, new = (harness.evaluate(frame[run], frame["truth"], frame["query"]).mean().iloc[0] for run in RUNS)
    return new - old


def with_judge(frame, labels=None, **settings):
    if labels is None:
        return harness.compare(frame, RUNS, settings)
    return harness.compare(frame.assign(judge=labels), RUNS, {"data.model_labels": "judge"} | settings)


def answered(listed, frame):
    """A list to judge, filled in with the truth."""
    return listed.drop(columns="label").merge(frame[["query", "doc", "truth"]]).rename(columns={"truth": "label"})


def judges_in(review):
    return review.summary.audits["model_label_bias"].evidence


def flags_of(review):
    return {flag.code: flag for flag in review.flags}
