"""Reads frames and files into exactly converted Arrow, and writes files."""
