"""Enforces the contracts of derived tables: checks, quarantine, lateness and retention."""
