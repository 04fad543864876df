"""Statistics: pure functions over arrays of totals."""
