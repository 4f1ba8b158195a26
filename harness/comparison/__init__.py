"""Runs measured under each view of the unjudged documents, their differences, and the choice of the winner."""
