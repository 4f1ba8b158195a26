"""Stored scores and curves become a verdict, and flags with evidence."""
