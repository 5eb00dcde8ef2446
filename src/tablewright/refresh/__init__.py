"""Keeps derived tables up to date, incrementally where that is cheaper."""
