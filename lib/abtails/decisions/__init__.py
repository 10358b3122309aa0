"""What to conclude and what to do, all from the one model of an analysis."""
