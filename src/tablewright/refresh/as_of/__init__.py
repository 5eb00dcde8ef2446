"""Reads tables as they were known at a date: a vintage, or a derived query run on vintages."""
