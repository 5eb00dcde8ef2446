"""Translates DuckDB's SQL for PostgreSQL, with the same meaning or not at all."""
