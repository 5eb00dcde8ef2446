"""Master datasets: takes SAS builds into the store as corrected tables."""
