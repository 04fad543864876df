"""From totals to estimates and tests."""
