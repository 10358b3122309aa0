"""The marginal likelihood, and the models fitted with it."""
