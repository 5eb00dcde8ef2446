"""Reads the datasets of SAS, Stata and SPSS."""
