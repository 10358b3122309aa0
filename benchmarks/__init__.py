"""Timings against other tools, and against the report's own floor. `make bench` runs them."""
