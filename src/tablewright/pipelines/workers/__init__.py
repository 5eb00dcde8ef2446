"""Runs calls in other processes or on a cluster."""
