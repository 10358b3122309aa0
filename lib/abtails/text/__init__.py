"""Numbers, names and tables as Markdown."""
