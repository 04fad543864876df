"""The kinds of metric."""
