"""Vintages: what a table's source had published at each date.

They are kept in ordinary versioned tables, which `archive.py` describes.
"""
