"""A tick: decides what is due, runs it in order and records the result."""
