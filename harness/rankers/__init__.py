"""LightGBM, XGBoost and a linear model, behind the protocol in `protocol.py`."""

import sys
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


def load_lightgbm_without_sklearn() -> None:
    """Its scikit-learn wrappers take half a second. Only for our own processes, as a user's may need them."""
    if "sklearn" not in sys.modules:
        sys.modules["sklearn"] = None  # type: ignore[assignment]
        try:
            import_module("lightgbm")
        finally:
            del sys.modules["sklearn"]
