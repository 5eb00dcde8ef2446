"""`tablewright demo`: an example project, and some weeks of its life."""
