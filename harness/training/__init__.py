"""Trains one cell, wherever it runs."""
