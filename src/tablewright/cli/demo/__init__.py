"""`tablewright demo`: creates an example project and runs some weeks of its ticks."""
