"""DuckDB: one file, which processes use in turns."""
