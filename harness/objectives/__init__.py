"""Losses, pair samplers and policies: arrays in, arrays out. Importing a family registers its losses."""

from harness.objectives import builtin, metric_weighted, pairwise, pointwise, regression, smooth_metrics, softmax

__all__ = ["builtin", "metric_weighted", "pairwise", "pointwise", "regression", "smooth_metrics", "softmax"]
