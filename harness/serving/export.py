"""A model's file for an engine. It is read back, and scored against the model, before anyone gets it."""

import json
import math
from dataclasses import dataclass, replace

import numpy as np

from harness.arrays import Array
from harness.data.dataset import Dataset
from harness.errors import ConfigError, UnsupportedError, some, suggest
from harness.rankers import ranker_named
from harness.rankers.formula import Formula
from harness.rankers.protocol import Names
from harness.rankers.scorer import Scorer
from harness.serving.engines import Engine, Outgoing
from harness.serving.engines.opensearch import ELASTICSEARCH, OPENSEARCH
from harness.serving.engines.solr import SOLR, wrapper

ENGINES = {"solr": SOLR, "opensearch": OPENSEARCH, "elasticsearch": ELASTICSEARCH}
FORMATS = (*ENGINES, "native")
_CHECKED_ROWS, _TOLERANCE = 50_000, 1e-5
_THINNED_ROWS, _THINNED_SHARE = 5_000, 0.3


@dataclass(frozen=True)
class Export:
    content: bytes
    notes: list[str]  # what must hold in the engine for it to agree
    wrapper: bytes | None = None  # for SolrCloud, what to upload in place of a large model


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise ConfigError(f"Unknown format {format!r}. {suggest(format, FORMATS)}")


def export_model(scorer: Scorer, data: Dataset, format: str, name: str, file_name: str | None = None) -> Export:
    features = data.take(np.arange(0, len(data), len(data) // _CHECKED_ROWS + 1), tuple(scorer.signature.features))
    lacking = {data.feature_names[place] for place in data.incomplete_features}
    complete = np.array([feature not in lacking for feature in scorer.signature.features])
    try:
        if format == "native":
            export = _native(scorer, features)
        else:
            export = _for_engine(scorer, features, complete, ENGINES[format], name)
    except UnsupportedError as reason:
        raise ConfigError(f"This model cannot be exported as format={format}: {reason}.") from None
    except RecursionError:
        raise ConfigError("This model's trees are too deep for an engine. Lower ranker.leaves.") from None
    notes = [f"It was checked against `predict` on {len(features):,} of the study's rows.", *export.notes]
    file_name = file_name or f"{name}.json"
    if in_its_place := wrapper(export.content, file_name) if format == "solr" else None:
        notes.append(
            "SolrCloud would accept a model this large, and could lose it at the next reload. There, copy it to "
            f"lib/models/{file_name} in each node's Solr home, and upload the DefaultWrapperModel in its place. "
            "Solr finds a new lib/models only when it starts."
        )
    return Export(export.content, notes, in_its_place)


def _native(scorer: Scorer, features: Array) -> Export:
    signature = scorer.signature
    named = Names(signature.features, signature.categories)
    content = scorer.model.native(named, signature.start, signature.meaning == "probability")
    found = scorer.link(ranker_named(signature.ranker).load(content).predict(features))
    _check(found, scorer.score(features), "the booster")
    note = f"Pass {some(signature.categories, 10)} as pandas categories. The booster takes a plain number for a code."
    return Export(content, [note] if signature.categories else [])


def _for_engine(scorer: Scorer, features: Array, complete: Array, engine: Engine, name: str) -> Export:
    """`complete` marks the features that the study never lacked. An engine may leave those unset in place of 0."""
    signature, formula = scorer.signature, scorer.model.formula()
    formula = formula.rerouted(lambda split: split.zero_left if complete[split.feature] else split.missing_left)
    formula = replace(formula, offset=formula.offset + signature.start, sigmoid=signature.meaning == "probability")
    notes = _expressible(formula, scorer, complete)
    rows = features if formula.weights else np.vstack([features, _with_more_zeros(features, complete)])
    margins = scorer.model.predict(rows) + signature.start
    written = engine.write(Outgoing(name, formula, signature.features, margins.min(), margins.max()))
    text = json.dumps(written.document, allow_nan=False, separators=(",", ":"))
    read, is_zero = engine.read(json.loads(text), signature.features), (rows == 0) & complete
    again = is_zero.any(axis=1)
    rows, wanted = np.vstack([rows, np.where(is_zero, np.nan, rows)[again]]), np.append(margins, margins[again])
    for version in engine.versions:
        found = version.score(read, rows, formula.tells_missing_from_zero) - written.added
        _check(found, wanted if written.as_log_odds else scorer.link(wanted), version.name)
    return Export(text.encode() + b"\n", notes + written.notes)


def _with_more_zeros(features: Array, complete: Array) -> Array:
    """A feature that always matched in the study need not always do so."""
    rows = features[:_THINNED_ROWS]
    return np.where(complete & (np.random.default_rng(0).random(rows.shape) < _THINNED_SHARE), 0, rows)


def _expressible(formula: Formula, scorer: Scorer, complete: Array) -> list[str]:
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
    if lacking := [names[at] for at in formula.used if not complete[at]]:
        raise UnsupportedError(
            f"it puts the mean in place of a missing {some(lacking)}, which the engine's linear model cannot. Fill "
            "those values in the data, or train trees"
        )
    return ["A value over 1,000 deviations from its feature's mean is not capped, as `predict` caps it."]


def _check(found: Array, wanted: Array, reader: str) -> None:
    if (wrong := ~np.isclose(found, wanted, rtol=_TOLERANCE, atol=_TOLERANCE)).any():
        raise UnsupportedError(
            f"{reader} would score {wrong.sum():,} of {len(wrong):,} rows otherwise than `predict`, by up to "
            f"{np.nanmax(np.abs(found - wanted)):.2g}. Look for infinite or extreme values in the features"
        )
