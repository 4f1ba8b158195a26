"""LightGBM, XGBoost and a linear model, behind the protocol in `protocol.py`."""

from importlib import import_module

from harness.rankers.protocol import Ranker


def ranker_named(name: str) -> Ranker:
    """Each ranker is a module, imported on first use: a booster takes a second to load."""
    ranker: Ranker = import_module(f"{__name__}.{name}")
    return ranker
