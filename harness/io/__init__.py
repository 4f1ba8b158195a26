"""Files and DataFrames as batches of rows, and the role of each column. Every row keeps its file and line."""
