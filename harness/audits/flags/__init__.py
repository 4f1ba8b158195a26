"""One audit for each flag. Importing a module registers its audits."""

from harness.audits.flags import coverage, imitation, leakage, pool_bias, precision, surrogate

__all__ = ["coverage", "imitation", "leakage", "pool_bias", "precision", "surrogate"]
