"""Plans the cells, runs them, and assembles the summary."""
