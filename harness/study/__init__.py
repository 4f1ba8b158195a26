"""A study: run it, resume it, add judgments, publish it. No other folder knows the workspace."""
