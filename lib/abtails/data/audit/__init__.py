"""Which experiments can be trusted, and what was left out."""
