"""Translates DuckDB's SQL for PostgreSQL, and refuses what would have another meaning there."""
