"""The validated parameter model."""
