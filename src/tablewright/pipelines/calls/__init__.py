"""Calls users' functions, wherever they run, and collects what they return and log."""
