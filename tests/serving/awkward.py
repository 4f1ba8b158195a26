"""Models on features that trip engines up, and rows that sit on their thresholds."""

import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from support import table, train

import harness
from harness.rankers.scorer import Scorer
from harness.serving.export import export_model

NAMES = ["tiny", "gappy", "count", "huge", "plain"]
CASES = [
    *(("lightgbm", objective) for objective in ("blend", "mse", "logistic")),
    *(("xgboost", objective) for objective in ("blend", "builtin", "logistic")),
    *(("linear", objective) for objective in ("mse", "logistic")),
]


def frame(with_gaps=True):
    rows, random = table(150), np.random.default_rng(1)
    is_gap = with_gaps & (random.random(len(rows)) < 0.1 + 0.15 * rows["label"])
    return rows[["query", "doc", "label"]].assign(
        tiny=rows["a"] * 1e-8,
        gappy=rows["b"].mask(is_gap),
        count=(rows["a"] + rows["c"]).round(),
        huge=1.7e9 + 1e7 * (rows["b"] + random.normal(size=len(rows))),
        plain=rows["c"] + rows["b"],
    )


def scorer_of(data, **keys):
    with TemporaryDirectory() as folder:
        for name, content in train(data, split={"folds": 1}, **keys).models.items():
            Path(folder, Path(name).name).write_bytes(content)
        return Scorer.open(Path(folder))


@cache
def trained(ranker, objective):
    data = harness.load(frame(with_gaps=ranker != "linear"))
    settings = {"name": ranker, "recipe": "stock", "rounds": 25, "patience": None}
    return scorer_of(data, ranker=settings, objective=objective), data


@cache
def on_matches(ranker, rounds=25, leaves=8):
    """Features that are 0 where nothing matched, and never missing."""
    rows = frame(with_gaps=False)
    data = harness.load(rows.assign(**{name: rows[name].clip(lower=0) for name in ("tiny", "gappy", "plain")}))
    settings = {"name": ranker, "recipe": "stock", "rounds": rounds, "leaves": leaves, "patience": None}
    return scorer_of(data, ranker=settings), data


def exported(ranker, objective, format):
    return json.loads(export_model(*trained(ranker, objective), format, f"{ranker}-{objective}").content)


def awkward_rows(scorer, data, may_lack, count=600):
    """The data's own, with values on a threshold or beside one, and with more of them missing."""
    rows, random = data.features[:count].copy(), np.random.default_rng(0)
    for place, name in enumerate(NAMES if scorer.model.trees else ()):
        edges = np.float32([split.at_most for split in scorer.model.formula().splits() if split.feature == place])
        edges = edges[(np.abs(edges) < 1e38) & (np.abs(edges) > 1e-30)]
        values = [0, *edges, *np.nextafter(edges, np.float32(np.inf)), *np.nextafter(edges, np.float32(-np.inf))]
        rows[:, place] = np.where(random.random(count) < 0.6, random.choice(np.float32(values), count), rows[:, place])
        rows[random.random(count) < 0.1 * (name in may_lack), place] = np.nan
    return rows
