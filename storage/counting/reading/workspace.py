"""A connection that asks nothing twice, for as long as the store does not change."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from liftwatch.storage.counting.arrays import order_by
from liftwatch.storage.database import Connection, literal, run
from liftwatch.storage.events.repeated import find_repeated

_LITTLE_MEMORY = "500MB"

Relation = str
"""SQL that can follow `from`: a table's name, or a query in brackets."""


@dataclass(frozen=True, eq=False)
class Workspace:
    con: Connection
    scratch: Path
    _tables: dict[str, Relation] = field(default_factory=dict)
    _answers: dict[str, list[tuple[Any, ...]]] = field(default_factory=dict)
    _shared: dict[str, Relation | None] = field(default_factory=dict)

    def table(self, query: str) -> Relation:
        if query not in self._tables:
            run(self.con, f"create temp table {(name := f'work_{uuid4().hex}')} as {query}")
            self._tables[query] = name
        return self._tables[query]

    def answer(self, query: str) -> list[tuple[Any, ...]]:
        if query not in self._answers:
            self._answers[query] = run(self.con, query)
        return self._answers[query]

    def size(self, relation: Relation) -> int:
        return int(self.answer(f"select count(*) from {relation}")[0][0])

    def shared_hashes(self, query: str) -> Relation | None:
        if query not in self._shared:
            name = f"work_{uuid4().hex}"
            self._shared[query] = None
            if find_repeated(self.con, query, name):
                self._shared[query] = self._tables[name] = name
        return self._shared[query]

    @contextmanager
    def with_little_memory(self) -> Iterator[None]:
        """For one pass over a large table, of which DuckDB need cache nothing."""
        [(limit,)] = run(self.con, "select current_setting('memory_limit')")
        with suppress(duckdb.OutOfMemoryException):
            run(self.con, f"set memory_limit = '{_LITTLE_MEMORY}'")
        try:
            yield
        finally:
            run(self.con, f"set memory_limit = {literal(limit)}")


@contextmanager
def workspace(con: Connection, scratch: Path) -> Iterator[Workspace]:
    run(con, "set arrow_large_buffer_size = true")
    yield (space := Workspace(con, scratch))
    run(con, "reset arrow_large_buffer_size")
    for name in space._tables.values():
        run(con, f"drop table {name}")


# Arrow's own ways to and from numpy import pandas, which takes as long as a small update.


def to_numpy(array: pa.Array, dtype: Any) -> NDArray[Any]:
    """Where it is null, the value is arbitrary."""
    if dtype is bool:
        return _bits(array, 1)
    return np.frombuffer(array.buffers()[1] or b"", dtype)[array.offset :][: len(array)]


def is_valid(array: pa.Array) -> NDArray[np.bool_]:
    return _bits(array, 0) if array.null_count else np.ones(len(array), bool)


def take(texts: pa.ChunkedArray, index: NDArray[Any]) -> pa.Array:
    """Chunk by chunk: Arrow's own would first copy them all into one."""
    starts = np.cumsum([0, *map(len, texts.chunks)])
    order = order_by(index)
    ordered = index[order]
    edges = ordered.searchsorted(starts)
    parts = [
        chunk.take(indices(ordered[first:last] - start))
        for chunk, start, first, last in zip(texts.chunks, starts, edges, edges[1:], strict=False)
        if first < last
    ]
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    return pa.concat_arrays(parts).take(indices(back)) if parts else pa.nulls(0, texts.type)


def joined(column: pa.ChunkedArray, convert: Callable[[pa.Array], NDArray[Any]]) -> NDArray[Any]:
    return np.concatenate(list(map(convert, column.chunks or [pa.nulls(0, column.type)])))


def indices(index: NDArray[Any]) -> pa.Array:
    buffer = pa.py_buffer(np.ascontiguousarray(index, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(index), [None, buffer])


def _bits(array: pa.Array, buffer: int) -> NDArray[np.bool_]:
    bits = np.unpackbits(np.frombuffer(array.buffers()[buffer] or b"", np.uint8), bitorder="little")
    return bits[array.offset :][: len(array)].view(bool)
