"""Loads a project and runs its pipelines."""
