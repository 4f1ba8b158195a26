"""LightGBM, XGBoost and a linear model, behind the protocol in `protocol.py`."""

from functools import cache
from importlib import import_module

from harness.errors import ConfigError, suggest
from harness.files import CONF
from harness.rankers.protocol import Ranker


@cache
def ranker_named(name: str) -> Ranker:
    """Each ranker is a module, imported on first use: a booster takes a second to load."""
    if name not in (known := sorted(path.stem for path in (CONF / "ranker").glob("*.yaml"))):
        raise ConfigError(f"Unknown ranker {name!r}. {suggest(name, known)}")
    ranker: Ranker = import_module(f"{__name__}.{name}")
    return ranker
