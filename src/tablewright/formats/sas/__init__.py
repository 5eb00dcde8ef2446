"""Reads SAS datasets."""
