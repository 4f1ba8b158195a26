"""The built-in collection: a small search system whose true grades are known."""

from dataclasses import replace

import numpy as np
import pandas as pd

from harness.arrays import Array, descending, offsets_of, places, run_offsets, spread
from harness.config import Simulator
from harness.data.dataset import Schema
from harness.data.evidence import Clicks
from harness.data.sheets import Sheet

PAGE = 10  # the results that are judged, or shown
_GRADE_EDGES = (0.9, 1.7, 2.4, 3.1)
_ASSESSOR_NOISE = 0.35
_JITTER = 0.3  # of the incumbent's spread of scores, from one session to the next
_STRAY_CLICKS = 0.05


def simulate(queries: int, seed: int, mean_length: int = 40) -> Sheet:
    """Candidates with an assessor's grade as `label`, and the true one.

    Relevance comes from matching words, matching meaning, page quality and, for news queries,
    freshness. The incumbent sees words and quality only: it lacks `semantic`.
    """
    random = np.random.default_rng(seed)
    sizes = np.clip(random.lognormal(np.log(mean_length) - 0.125, 0.5, queries), 3, 10 * mean_length)
    offsets = offsets_of(sizes.astype(int))
    size = int(offsets[-1])
    ease, news = (spread(values, offsets) for values in (random.normal(0, 0.35, queries), random.random(queries)))
    words, meaning, quality, recency, luck = random.normal(size=(5, size))
    meaning = 0.3 * words + 0.95 * meaning
    is_news = news < 0.3
    relevance = 0.45 * words + 0.8 * meaning + 0.3 * quality + 0.35 * luck + ease
    relevance += 0.6 * is_news * recency + 0.25 * np.tanh(quality) * meaning

    def seen(signal: Array, noise: float) -> Array:
        return np.asarray(signal + random.normal(0, noise, size))

    features = {
        "bm25_body": 8 + 2 * seen(words, 0.35),
        "bm25_title": np.exp(0.5 * seen(0.8 * words, 0.6)),
        "term_coverage": 1 / (1 + np.exp(-seen(words, 0.8))),
        "semantic": np.tanh(0.4 * seen(meaning, 0.4)),
        "pagerank": np.exp(seen(quality, 0.5)),
        "click_rate": 1 / (1 + np.exp(2 - seen(0.6 * quality + 0.4 * words, 0.8))),
        "spam_score": seen(-0.5 * quality, 0.9),
        "age_days": np.round(np.exp(4 - seen(recency, 0.2))),
        "news_intent": is_news.astype(float),
        "doc_length": np.round(np.exp(seen(6 + 0.2 * words, 0.7))),
        "url_depth": random.integers(1, 7, size),
        "query_length": spread(random.integers(1, 8, queries), offsets),
    }
    rows = pd.DataFrame(
        {
            "query": pd.array([f"q{number + 1}" for number in range(queries)]).repeat(np.diff(offsets)),
            "doc": "d" + pd.Series(places(offsets) + 1).astype("str"),
            "label": np.digitize(seen(relevance, _ASSESSOR_NOISE), _GRADE_EDGES).astype(float),
            "segment": np.where(is_news, "news", "evergreen"),
            "file": "the built-in collection",
            "line": 0,
        }
    )
    roles = {"incumbent": "incumbent"} | dict.fromkeys(features, "feature")
    truth = np.digitize(relevance, _GRADE_EDGES).astype(float)
    incumbent = features["bm25_body"] / 2 + 0.6 * np.log(features["bm25_title"]) + 0.4 * np.log(features["pagerank"])
    return Sheet(
        rows,
        scores=pd.DataFrame({"incumbent": incumbent}),
        features=np.column_stack(list(features.values())).astype(np.float32),
        schema=Schema(tuple(features), roles=roles),
        incumbent="incumbent",
        truth=truth,
    )


def with_log(sheet: Sheet, config: Simulator) -> Sheet:
    """Clicks in place of judgments. Users look at position k with chance 1/k, and click more on higher grades."""
    random, rows = np.random.default_rng([config.seed, 1]), sheet.rows.drop(columns="label")
    scores, offsets = sheet.scores[sheet.incumbent].to_numpy(), run_offsets(rows["query"].array)
    position = places(offsets) + 1
    assert sheet.truth is not None
    gains = (2**sheet.truth - 1) / (2 ** len(_GRADE_EDGES) - 1)
    attractiveness, on_page = _STRAY_CLICKS + (1 - _STRAY_CLICKS) * gains, position <= PAGE
    impressions, clicks = np.zeros((2, len(rows), PAGE))
    for _ in range(config.sessions):
        shown = descending(random.normal(scores, _JITTER * scores.std()), offsets)[on_page]
        impressions[shown, position[on_page] - 1] += 1
        clicks[shown, position[on_page] - 1] += random.random(len(shown)) < attractiveness[shown] / position[on_page]
    row, place = np.nonzero(impressions)
    counts = {"row": row, "position": place + 1, "randomised": False}
    counts |= {"impressions": impressions[row, place], "clicks": clicks[row, place]}
    return replace(sheet, rows=rows, clicks=Clicks(pd.DataFrame(counts), len(rows)))
