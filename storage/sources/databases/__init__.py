"""A source whose rows are the answer to a query. `reader` is the way in.

`addresses` reads the URL and keeps its secrets. `asking` puts a question to one of the sessions
(`postgres`, `duckdb_file`, `alchemy`), each of which streams the answer to a Parquet file.
`cursors` says from where to ask next time.
"""
