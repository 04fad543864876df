"""Reads files without keeping them: for `init`, `check` and `prior learn`."""
