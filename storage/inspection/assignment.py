"""Finds the column on which arms were assigned, where that is coarser than the unit.

Under random assignment by unit, n units that share a value have one arm with the chance
sum(p ** n) over the arms' shares p. If many values should mix the arms and hardly any does, the
arms were assigned by that value, and its units are not independent.
"""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from liftwatch.storage.database import Connection, memory_database, run
from liftwatch.storage.events.columns import text_column
from liftwatch.storage.formats.spelling import define_readers

if TYPE_CHECKING:
    import polars as pl

_LEAST_MIXED = 20  # expected by chance. A column that restates the arm has fewer values than this.
_STRAYS = 0.05  # of those may mix the arms all the same
# Units are dealt into these at random, or see these because of their arm.
_NO_GROUPS = re.compile(
    r"bucket|hash|slot|shard|seed|salt|(^|_)rand|variant|variation|creative|version"
    r"|price|amount|revenue|total|spen[dt]|discount"
)
_TIME_NAMES = re.compile(r"time|date|stamp|epoch|hour|(^|_)(ts|at|dt|day)($|_)")


def assigned_on(
    con: Connection, rows: str, unit: str, arm: str, columns: Iterable[str]
) -> str | None:
    """The coarsest such one of `columns`. `unit` and `arm` are SQL over the query `rows`."""
    found = []
    for column in columns:
        if not _NO_GROUPS.search(column) and _may_group(con, rows, column):
            [(values, mixed, expected)] = run(con, _mixing(rows, unit, arm, text_column(column)))
            if expected >= _LEAST_MIXED and mixed <= _STRAYS * expected:
                found.append((values, column))
    return min(found)[1] if found else None


def assigned_among(
    units: "pl.Series", arms: "pl.Series", columns: Mapping[str, "pl.Series"]
) -> str | None:
    """The same for rows in memory, with `columns` by their keys."""
    if not columns:
        return None
    texts = [series.alias(f"text:{key}") for key, series in columns.items()]
    with memory_database("") as con:
        define_readers(con)
        con.register("exposures", units.to_frame("unit").with_columns(arms.alias("arm"), *texts))
        return assigned_on(con, "from exposures", "unit", "arm", columns)


def _may_group(con: Connection, rows: str, column: str) -> bool:
    """Whether it has values enough, and they are neither times nor amounts."""
    # A plain integer may be an id even though it reads as a time.
    is_id = "false" if _TIME_NAMES.search(column) else r"regexp_full_match(text, '\d+')"
    [(values, measures)] = run(
        con,
        rf"""
        select count(*), count(*) filter (
            regexp_full_match(text, '-?\d*[.,]\d+')
            or (iso_time(text, true, false) is not null and not {is_id})
        )
        from (
            select distinct read_id({text_column(column)}) as text from ({rows})
            where text is not null limit 1000
        )
        """,
    )
    return bool(values >= _LEAST_MIXED and 2 * measures < values)


def _mixing(rows: str, unit: str, arm: str, text: str) -> str:
    """The values, those that have several arms, and how many of those chance would give."""
    return f"""
        with units as (
            select min(value) as value, min(arm) as arm
            from (
                select {unit} as unit, lower({arm}) as arm, read_id({text}) as value from ({rows})
            )
            where unit is not null and arm is not null and value is not null
            group by unit
            -- A unit with several values is not within any one of them.
            having min(value) = max(value)
        ),
        shares as (select count(*) / sum(count(*)) over () as share from units group by arm),
        sizes as (
            select size, count(*) as groups, count(*) filter (is_mixed) as mixed
            from (
                select count(*) as size, min(arm) < max(arm) as is_mixed from units group by value
            )
            group by size
        )
        select sum(groups), sum(mixed),
            coalesce(sum(groups * (1 - (select sum(share ** size) from shares))), 0)
        from sizes
    """
