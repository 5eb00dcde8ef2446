"""What conditions mean in SQL, and which of them can be proved without data."""
