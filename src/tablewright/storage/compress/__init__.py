"""`tw.compress`, for release-versioned tables that users keep themselves."""
