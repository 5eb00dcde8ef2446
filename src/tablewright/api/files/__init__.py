"""Files and folders as the source of a table, and a file as its sink."""
