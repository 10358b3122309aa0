"""Simulated histories, and studies that score the release rules on them."""
