"""Writes rows as text, and as the datasets of Stata, SPSS and SAS."""
