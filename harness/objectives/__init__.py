"""Losses, pair samplers and policies: arrays in, arrays out. Importing a family registers its losses."""

from harness.objectives import builtin, listwise, pairwise, pointwise, regression

__all__ = ["builtin", "listwise", "pairwise", "pointwise", "regression"]
