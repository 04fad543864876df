"""What the steps of counting hand each other, and the few things that they do in numpy."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from liftwatch.storage.database import Connection, run

Relation = str
"""SQL that can follow `from`: a table's name, or a query in brackets."""

Integers = NDArray[np.int64]


def table(con: Connection, name: str, query: str) -> Relation:
    """Works a query out once. It replaces the table that the same step made before."""
    run(con, f"create or replace temp table {name} as {query}")
    return name


def from_frame(con: Connection, name: str, frame: pl.DataFrame) -> Relation:
    con.register(name, frame.to_arrow())
    return name


def by_number(column: str, cases: Mapping[int, object], otherwise: str = "null") -> str:
    """SQL that picks one of `cases` by the value of a column."""
    whens = " ".join(f"when {number} then {case}" for number, case in cases.items())
    return f"case {column} {whens} else {otherwise} end" if cases else otherwise


def sorted_column(con: Connection, query: str, dtype: type[np.integer]) -> NDArray[Any]:
    """The one column of `query`. Sorting it here is several times faster than grouping in SQL."""
    buffer = bytearray()  # filled batch by batch, so that memory holds the column only once
    for batch in con.sql(query).to_arrow_reader(1 << 20):
        buffer += batch.column(0).buffers()[1].slice(0, 8 * len(batch))
    values = np.frombuffer(buffer, dtype)
    values.sort()
    return values


def shared_hashes(con: Connection, query: str) -> Relation | None:
    """The `hash` values that `query` gives more than once, if any.

    Most units have one row, so only rows with these hashes need the exact and slow treatment.
    """
    hashes = sorted_column(con, query, np.uint64)
    again = hashes[1:] == hashes[:-1]
    again[1:] &= ~again[:-1]
    shared = pl.DataFrame({"hash": hashes[1:][again]})
    return from_frame(con, "shared_hashes", shared) if len(shared) else None
