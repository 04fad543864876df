"""From a user's file to columns of text, and from text to times and numbers. Nothing is stored.

`content` unpacks and decodes a file, and `staging` copies its rows to a
scratch file that DuckDB can scan. `delimited`, `json_lines`, `json_arrays`, `typed` and `workbook`
know the formats, and `unloads` those that are refused; times.sql, numbers.sql and `spelling` know
how values are written.
"""
