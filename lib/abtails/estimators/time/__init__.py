"""How results move while a test runs, and how effects fade."""
