"""The cells of a sweep, and where they run."""
