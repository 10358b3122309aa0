"""Finished runs: writing their files, and opening them in any later release."""
