"""Opening a model file from elsewhere. It may be damaged, or of a kind that cannot be scored here."""

import codecs
import re
from functools import lru_cache
from pathlib import Path

from harness.errors import DataError
from harness.rankers import ranker_named
from harness.rankers.protocol import Inputs, Predictor
from harness.rankers.tree_dump import load_dump

_KINDS = {  # by how a file starts; the first that fits
    "lightgbm": rb"tree\r?\n",
    "tree dump": rb'\s*\[\s*"?\s*\{|\s*\{.*?("splits"|"model/xgboost\+json")',
    "xgboost": rb'\s*\{\s*"(learner|Config|Model)"|\{[LliU]|\s*\{.*"learner"',
    "a Solr model": rb"\s*[\[{].*org\.apache\.solr",
    "a RankLib model": rb"\s*(## |<ensemble|<\?xml)|.*model/ranklib",
    "a CatBoost model": rb'CBM1|\s*\{.*"(features_info|model_info|oblivious_trees)"',
    "LightGBM's dump, and not what its `save_model` writes": rb'\s*\{\s*"name":\s*"tree"',
    "a pickle, which is never opened as it can run code": rb"\x80[\x02-\x05]",
}
_HEAD_BYTES = 4096


def open_model(path: Path) -> tuple[Predictor, Inputs]:
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        return _opened(content)
    except DataError as reason:
        raise cannot_score(path, str(reason)) from None
    except Exception:  # each library has errors of its own
        raise DataError(f"{path} is damaged or cut short. Copy it again, or save it again with `save_model`.") from None


def cannot_score(path: Path, reason: str) -> DataError:
    return DataError(f"{path} cannot be scored here: {reason}. In its place, give production's scores as a column.")


@lru_cache(4)
def _opened(content: bytes) -> tuple[Predictor, Inputs]:
    kind = next((kind for kind, start in _KINDS.items() if re.match(start, content[:_HEAD_BYTES], re.DOTALL)), None)
    if kind not in ("lightgbm", "xgboost", "tree dump"):
        raise DataError(
            f"it is {kind or 'not what the `save_model` of LightGBM or XGBoost writes, nor a dump of trees'}"
        )
    return load_dump(content) if kind == "tree dump" else ranker_named(kind).load_outside(content)
