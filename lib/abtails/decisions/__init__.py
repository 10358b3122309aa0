"""What the fitted models say to do: release rules, impact and planning."""
