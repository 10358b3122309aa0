"""One history and its parameters, with each result computed on first use."""
