"""Reads workbooks (xlsx, xls and ods), and writes xlsx."""
