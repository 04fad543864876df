"""Compares an experiment's tables, wherever they are kept, value by value."""

from collections.abc import Iterator, Mapping

import polars as pl

from liftwatch.storage.database import Connection
from liftwatch.storage.results.query import Results
from liftwatch.storage.results.views import SCHEMA

Tables = Mapping[str, pl.DataFrame]

_COMPARED = ("looks", "arms", "trajectory", "totals")
_KEYS = ("metric", "look", "arm")
_TOLERANCE = {"rel_tol": 1e-9, "abs_tol": 1e-12}


def attached_tables(con: Connection) -> Tables:
    """The attached experiment's tables, as they would be published."""
    return {t: con.sql(SCHEMA[t].query).pl() for t in _COMPARED}


def published_tables(results: Results, name: str) -> Tables:
    return {t: results.frame(f"from stored.{t} where experiment = ?", [name]) for t in _COMPARED}


def disagreements(stored: Tables, rebuilt: Tables) -> Iterator[str]:
    """A line for each column that differs, with its first wrong value."""
    for table, right in rebuilt.items():
        keys = [key for key in _KEYS if key in right.columns]
        found, right = stored[table].sort(keys), right.sort(keys)
        if not found.select(keys).equals(right.select(keys)):
            yield f"{table} has other rows: {len(found):,}, where a rebuild has {len(right):,}"
            continue
        for column in right.columns:
            same = found[column].eq_missing(right[column])
            if right[column].dtype.is_float():
                same |= found[column].is_close(right[column], **_TOLERANCE).fill_null(False)  # type: ignore[arg-type]
            if wrong := (~same).arg_true().to_list():
                row = wrong[0]
                where = ", ".join(f"{key} {right[key][row]}" for key in keys)
                yield (
                    f"{table}.{column} differs in {len(wrong):,} of {len(right):,} rows, first at "
                    f"{where}: {found[column][row]}, where a rebuild gives {right[column][row]}"
                )
