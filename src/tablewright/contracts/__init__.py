"""Checks the conditions of contracts on data, or proves them without it."""
