"""Reads users' SQL: parses, qualifies, types and classifies it."""
