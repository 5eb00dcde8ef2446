"""The operators of a planned query. They hold finished SQL, so running them needs no parser."""
