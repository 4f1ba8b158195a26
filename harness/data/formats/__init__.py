"""One reader a file format. Each keeps the file and line of every row, for error messages."""
