"""Executors, which run tasks in other processes or on a cluster. To add one, see `executors`."""
