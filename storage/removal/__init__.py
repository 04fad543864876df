"""Takes rows out of the store for good: those of a file, of some units, or of a column."""
