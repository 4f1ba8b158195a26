"""A review is a pure function from data, scored runs and settings to a `Summary`: see `summarising.review`."""
