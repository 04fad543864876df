"""Tables as plain arrays by column name. NaN and None stand for null."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]


def stacked(tables: Sequence[Columns]) -> Columns:
    """One below the other."""
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def by_arm(arms: Sequence[str], keys: Mapping[str, Any], grids: Mapping[str, Any]) -> Columns:
    """A row for each cell of the `grids`, which are shaped (rows, arms).

    Each of `keys` is one text, or a value for each of their rows.
    """
    rows = len(next(iter(grids.values())))
    labels = {
        name: texts([key]).repeat(rows) if isinstance(key, str) else key
        for name, key in keys.items()
    }
    return {
        **{name: values.repeat(len(arms)) for name, values in labels.items()},
        "arm": texts([*arms] * rows),
        **{name: grid.ravel() for name, grid in grids.items()},
    }


def texts(values: Sequence[str | None]) -> NDArray[np.object_]:
    return np.array(values, object)


def rows_of(table: Columns, chosen: Any = slice(None)) -> list[dict[str, Any]]:
    listed = (values[chosen].tolist() for values in table.values())
    return [
        {name: value if value == value else None for name, value in zip(table, row, strict=True)}
        for row in zip(*listed, strict=True)
    ]
