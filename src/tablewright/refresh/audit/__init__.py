"""Checks derived tables on a plain DuckDB, without the planner, the operators or the prover."""
