"""A named study in a workspace: run it, resume it, add judgments, publish it. No other folder knows the workspace."""
