"""Reports on a project without changing it: health, schedule and coming runs."""
