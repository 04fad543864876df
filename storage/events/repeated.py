"""Narrows a search for rows that come twice. Most come once, and need no slow comparing."""

from liftwatch.storage.database import Connection, lent, run


def find_repeated(con: Connection, hashes: str, into: str) -> bool:
    """Makes the temporary table `into` of each `hash` that the query repeats, if it does."""
    import numpy as np

    buffer = bytearray()  # filled batch by batch, so that memory holds the column only once
    for batch in con.sql(hashes).to_arrow_reader(1 << 20):
        buffer += batch.column(0).buffers()[1].slice(0, 8 * len(batch))
    ordered = np.frombuffer(buffer, np.uint64)
    ordered.sort()  # several times faster than grouping in SQL
    again = ordered[1:] == ordered[:-1]
    again[1:] &= ~again[:-1]
    if again.any():
        with lent(con, {"hash": ordered[1:][again]}) as repeated:
            run(con, f"create or replace temp table {into} as from {repeated}")
    return bool(again.any())
