"""Runs one pipeline at one slot. Start at `execution.execute`."""
