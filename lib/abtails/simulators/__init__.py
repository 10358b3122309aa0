"""Simulated histories, and the study of release rules in "Beyond Correlation"."""
