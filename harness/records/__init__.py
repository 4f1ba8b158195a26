"""What is stored: run records, the sweep that lists them, and its summary. All else is a view of these."""
