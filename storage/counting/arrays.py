"""Sorting one integer column in numpy, which is several times faster than grouping in SQL."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from liftwatch.storage.database import Connection, run


def sorted_column(con: Connection, query: str, dtype: type[np.integer]) -> NDArray[Any]:
    """The one column of `query`, sorted. Streams, so that memory holds it only once."""
    buffer = bytearray()
    for batch in con.sql(query).to_arrow_reader(1 << 20):
        buffer += batch.column(0).buffers()[1].slice(0, 8 * len(batch))
    values = np.frombuffer(buffer, dtype)
    values.sort()
    return values


def find_shared_hashes(con: Connection, query: str) -> bool:
    """Fills `shared_hashes(hash)` with the hashes that `query` gives more than once.

    Most units have one row, so only rows with these hashes need the exact and slow treatment.
    """
    hashes = sorted_column(con, query, np.uint64)
    again = hashes[1:] == hashes[:-1]
    again[1:] &= ~again[:-1]
    shared = hashes[1:][again]
    create_table(con, "shared_hashes", hash=shared)
    return len(shared) > 0


def create_table(con: Connection, name: str, **columns: NDArray[Any]) -> None:
    con.register("from_numpy", pl.DataFrame(columns).to_arrow())
    run(con, f"create or replace temp table {name} as from from_numpy")
    con.unregister("from_numpy")
