"""The MLflow models of release 0.1.0 name this module as their loader, so it must not move."""

from harness.tracking.ltr_harness_scorer import _load_pyfunc

__all__ = ["_load_pyfunc"]
