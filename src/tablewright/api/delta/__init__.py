"""Delta Lake tables as the source or the sink of a table."""
