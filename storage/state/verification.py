"""Compares an experiment's tables, wherever they are kept, value by value."""

from collections.abc import Iterator, Mapping

import polars as pl
import polars.selectors as cs

from liftwatch.storage.database import Connection
from liftwatch.storage.results.query import Results
from liftwatch.storage.results.views import SCHEMA
from liftwatch.storage.state.looks import Looked, save

Tables = Mapping[str, pl.DataFrame]

_COMPARED = ("looks", "arms", "trajectory", "totals")
_KEYS = ("metric", "look", "arm")
_TOLERANCE = {"rel_tol": 1e-9, "abs_tol": 1e-12}


def stored_tables(con: Connection, name: str, instead: Looked | None = None) -> Tables:
    """As they would be published, now or after saving `instead`, which does not last."""
    con.begin()
    try:
        save(con, 0, [instead] if instead else [])
        own = "select * exclude (run) from ({}) where experiment = ?"
        return {t: con.sql(own.format(SCHEMA[t].query), params=[name]).pl() for t in _COMPARED}
    finally:
        con.rollback()


def published_tables(results: Results, name: str) -> Tables:
    return {t: results.frame(f"from stored.{t} where experiment = ?", [name]) for t in _COMPARED}


def _flat(table: pl.DataFrame) -> pl.DataFrame:
    """Sums inside a struct depend on the order of adding, in their last digits, like the rest."""
    return table.unnest(cs.struct(), separator=".")


def disagreements(stored: Tables, rebuilt: Tables) -> Iterator[str]:
    """A line for each column that differs, with its first wrong value."""
    for table, right in rebuilt.items():
        keys = [key for key in _KEYS if key in right.columns]
        found, right = _flat(stored[table]).sort(keys), _flat(right).sort(keys)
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
