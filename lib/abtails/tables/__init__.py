"""The rows of the report's tables, one module a chapter."""
