"""The keys of the drafted file, from what was found in the data."""
