"""The HTML report. It shows names, states, times and counts, and never a cell's value."""
