"""Versioned tables: commits, the diff, history, releases, schema change and erasure."""
