"""Runs one pipeline at one slot, plan by plan."""
