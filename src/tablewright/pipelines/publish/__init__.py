"""Publishes a run's results: rows in a commit, files in a folder."""
