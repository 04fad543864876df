"""`results.duckdb`: how it is published, and how it is read."""
