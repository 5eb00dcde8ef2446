"""Audited corrections of single cells: proposals, decisions and the corrected table."""
