"""Deals many rows into shares of whole units, which can be counted one by one or side by side."""

import mmap
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar
from uuid import uuid4

import numpy as np
import pyarrow as pa

from liftwatch.storage.counting.reading.workspace import indices, to_numpy

T = TypeVar("T")


class Shelf(Sequence[T], Generic[T]):
    """In memory or, with a `folder`, in a file there from which arrays are mapped when used."""

    def __init__(self, folder: Path | None) -> None:
        self._path, self._items = folder and folder / uuid4().hex, list[Any]()

    def put(self, item: T) -> None:
        if not self._path:
            self._items.append(item)
            return
        buffers, spans = list[pickle.PickleBuffer](), []
        rest = pickle.dumps(item, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
        with self._path.open("ab") as file:
            for buffer in buffers:
                spans.append(slice(file.tell(), file.tell() + file.write(buffer.raw())))
                file.write(bytes(64 - file.tell() % 64))
            file.write(bytes(64))  # an empty file cannot be mapped
        self._items.append((rest, spans))

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        if not self._path:
            return self._items[index]
        rest, spans = self._items[index]
        with self._path.open("rb") as file:
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return pickle.loads(rest, buffers=[mapped[span] for span in spans])

    def __del__(self) -> None:
        if self._path:
            self._path.unlink(missing_ok=True)


def deal(batches: pa.RecordBatchReader, count: int, folder: Path) -> list[Shelf[Any]]:
    """By their last column, which is dropped. Each shelf has at least one batch."""
    shelves = [Shelf[Any](folder) for _ in range(count)]
    schema = batches.schema.remove(len(batches.schema) - 1)
    for shelf in shelves:
        shelf.put(
            pa.RecordBatch.from_arrays([pa.nulls(0, each) for each in schema.types], schema=schema)
        )
    for batch in batches:
        share = to_numpy(batch.column(len(schema)), np.uint16)
        order, ends = share.argsort(kind="stable"), np.bincount(share, None, count).cumsum()
        rows = batch.select(range(len(schema)))
        for shelf, own in zip(shelves, np.split(order, ends[:-1]), strict=True):
            shelf.put(rows.take(indices(own)))
    return shelves
