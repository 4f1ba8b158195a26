"""A model's file for an engine. It is read back, and scored against the model, before anyone gets it."""

import json
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from harness.arrays import Array
from harness.data.ranking_data import RankingData
from harness.errors import ConfigError, UnsupportedError, some, suggest
from harness.rankers import ranker_named
from harness.rankers.formula import Formula
from harness.rankers.protocol import Inputs
from harness.rankers.scorer import Scorer
from harness.serving.engines import opensearch, solr
from harness.serving.engines.common import Source

ENGINES: dict[str, Any] = {"solr": solr, "opensearch": opensearch, "elasticsearch": opensearch}
FORMATS = (*ENGINES, "native")
_CHECKED_ROWS, _TOLERANCE = 50_000, 1e-5


class Export(NamedTuple):
    content: bytes
    notes: list[str]  # what must hold in the engine for it to agree


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise ConfigError(f"Unknown format {format!r}. {suggest(format, FORMATS)}")


def export_model(scorer: Scorer, data: RankingData, format: str, name: str) -> Export:
    features = data.take(np.arange(0, len(data), len(data) // _CHECKED_ROWS + 1), tuple(scorer.signature.features))
    try:
        export = _native(scorer, features) if format == "native" else _for_engine(scorer, data, features, format, name)
    except UnsupportedError as reason:
        raise ConfigError(f"This model cannot be exported as format={format}: {reason}.") from None
    except RecursionError:
        raise ConfigError("This model's trees are too deep for an engine. Lower ranker.leaves.") from None
    return export._replace(
        notes=[f"It was checked against `predict` on {len(features):,} of the study's rows.", *export.notes]
    )


def _native(scorer: Scorer, features: Array) -> Export:
    signature = scorer.signature
    named = Inputs(signature.features, len(signature.features), signature.categories)
    content = scorer.model.native(named, signature.start, signature.meaning == "probability")
    _check(scorer.link(ranker_named(signature.ranker).load(content).predict(features)), scorer.score(features))
    note = f"Pass {some(signature.categories, 10)} as pandas categories. The booster takes a plain number for a code."
    return Export(content, [note] if signature.categories else [])


def _for_engine(scorer: Scorer, data: RankingData, features: Array, format: str, name: str) -> Export:
    signature, engine = scorer.signature, ENGINES[format]
    margins = scorer.model.predict(features) + signature.start
    lacking = {data.feature_names[place] for place in data.incomplete_features}
    incomplete = {place for place, feature in enumerate(signature.features) if feature in lacking}
    formula = scorer.model.formula()
    formula = replace(formula, offset=formula.offset + signature.start, sigmoid=signature.meaning == "probability")
    notes = _expressible(formula, scorer, incomplete)
    written = engine.write(Source(name, formula, signature.features, incomplete, margins.min(), margins.max()))
    text = json.dumps(written.document, allow_nan=False, separators=(",", ":"))
    found = engine.read(json.loads(text), signature.features).score(features) - written.added
    _check(found, margins if written.as_log_odds else scorer.link(margins))
    return Export(text.encode() + b"\n", notes + written.notes)


def _expressible(formula: Formula, scorer: Scorer, incomplete: set[int]) -> list[str]:
    names = scorer.signature.features
    if categorical := [names[at] for at in formula.used if names[at] in scorer.signature.categories]:
        raise UnsupportedError(
            f"the engine has no categories, and the model uses {some(categorical)}. Give each category a column of 0 "
            "and 1 instead, or use format=native"
        )
    if not formula.weights:
        return []
    if not any(formula.weights.values()) or not all(map(math.isfinite, formula.weights.values())):
        raise UnsupportedError("it has no weights to speak of")
    if lacking := [names[at] for at in formula.used if at in incomplete]:
        raise UnsupportedError(
            f"it puts the mean in place of a missing {some(lacking)}, which the engine's linear model cannot. Fill "
            "those values in the data, or train trees"
        )
    return [
        "Every feature must have a value. One over 1,000 deviations from its mean is not capped, as `predict` caps it."
    ]


def _check(found: Array, wanted: Array) -> None:
    if (wrong := ~np.isclose(found, wanted, rtol=_TOLERANCE, atol=_TOLERANCE)).any():
        raise UnsupportedError(
            f"the file would score {wrong.sum():,} of {len(wrong):,} rows otherwise than `predict`, by up to "
            f"{np.nanmax(np.abs(found - wanted)):.2g}. Look for infinite or extreme values in the features"
        )
