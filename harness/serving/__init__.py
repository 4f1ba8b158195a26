"""Scoring new rows with a trained model, and writing scores."""
