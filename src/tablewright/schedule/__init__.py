"""Cadence arithmetic: when a pipeline's slots are, and which of them are due."""
