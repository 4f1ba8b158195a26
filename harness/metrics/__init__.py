"""Metrics by query, and the statistics of their paired differences."""
