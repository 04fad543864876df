"""The few ways of grouping and matching that counting needs."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint64]

_ODD = np.uint64(0x9E3779B97F4A7C15)


def order_by(codes: NDArray[Any]) -> Integers:
    """A stable argsort of 32-bit codes. Sorting them with their positions is much faster."""
    packed = codes.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(codes))
    # Logs come nearly in order, and then merging the runs is quicker still.
    packed.sort(
        kind="stable" if 100 * np.count_nonzero(codes[1:] < codes[:-1]) < len(codes) else None
    )
    packed &= 0xFFFFFFFF
    return packed


def is_first(*columns: NDArray[Any]) -> Flags:
    """Of each run of rows that are equal in all the columns."""
    first = np.zeros(len(columns[0]), bool)
    first[:1] = True
    for column in columns:
        first[1:] |= column[1:] != column[:-1]
    return first


def is_last(*columns: NDArray[Any]) -> Flags:
    first = is_first(*columns)
    return np.concatenate([first[1:], first[:1]])


def look_up(ordered: NDArray[Any], wanted: NDArray[Any]) -> tuple[Integers, Integers]:
    """The positions of those of `wanted` that are in `ordered`, and where they are in that."""
    if not len(ordered):
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    at = ordered[:-1].searchsorted(wanted)
    found = np.flatnonzero(ordered[at] == wanted)
    return found, at[found]


def first_that_holds(size: int, cases: Iterable[tuple[Any, Any]]) -> NDArray[np.int8]:
    """For each row, the code of the first (condition, code) that holds; else 0."""
    found = np.zeros(size, np.int8)
    for holds, code in reversed(list(cases)):
        if holds is not False:
            np.copyto(found, code, where=holds)
    return found


def digest(*columns: NDArray[Any]) -> Hashes:
    """A hash of each row, for telling whether it has changed."""
    found = np.zeros(columns[0].shape, np.uint64)
    for column in columns:
        found ^= column.view(np.uint64) if column.itemsize == 8 else column.astype(np.uint64)
        for _ in range(2):
            found *= _ODD
            found ^= found >> np.uint64(32)
    return found
