"""Loads a project's settings and files, and builds its graph."""
