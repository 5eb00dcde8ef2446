"""The public `Store` and its table handles."""
