"""`tablewright init` and `new`: the files of a new project or pipeline."""
