"""Files in, totals out, results published. All SQL and DuckDB live here."""
