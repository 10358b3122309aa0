"""Seeded simulation studies that check the estimators against known truth. `make validate` runs them."""
