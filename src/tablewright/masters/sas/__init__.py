"""Parses SAS programs and logs."""
