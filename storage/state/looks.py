"""The experiments' results in the store: what an update builds on, and saving what it made."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from liftwatch.storage.database import Connection, Row, insert, lent, literal, rows, run

if TYPE_CHECKING:
    from liftwatch.analysis.tables import Columns

BY_LOOK = ("looks", "totals", "arms", "trajectory")
"""An update replaces their rows from its first look on, and all those of the others."""
OF_THE_OPEN_LOOK = ("summaries", "fates", "notes", "doubts", "segments", "since_exposure")
TABLES = (*BY_LOOK, *OF_THE_OPEN_LOOK, "carried")


@dataclass(frozen=True)
class Looked:
    """What an update has made of one experiment."""

    name: str
    stamp: str
    change: str
    first_look: int
    columns: Mapping[str, Sequence["Columns"]]
    """By table, as are the `rows`."""
    rows: Mapping[str, Sequence[Row]]


class Earlier(NamedTuple):
    summary: Row
    carried: bytes | None


def read_earlier(con: Connection, names: Collection[str]) -> dict[str, Earlier]:
    among = f"where experiment in ({', '.join(map(literal, names))})"
    carried = dict(run(con, f"select experiment, packed from store.carried {among}"))
    found = {row["experiment"]: row for row in rows(con, f"from store.summaries {among}")}
    return {name: Earlier(summary, carried.get(name)) for name, summary in found.items()}


def save(con: Connection, run_id: int, updates: Sequence[Looked]) -> None:
    """Within the caller's transaction."""
    if not updates:
        return
    from liftwatch.analysis.tables import stacked, texts

    delete_from(con, "store", {each.name: each.first_look for each in updates}, TABLES)
    for table in updates[0].columns:
        parts = [
            own | {"experiment": texts([each.name]).repeat(len(next(iter(own.values()))))}
            for each in updates
            for own in each.columns[table]
        ]
        if parts:
            with lent(con, stacked(parts)) as new:
                query = f"select {run_id} as run, {_SELECTED.get(table, '*')} from {new}"
                run(con, f"insert into store.{table} by name {query}")
    for table in updates[0].rows:
        own = ((each.name, row) for each in updates for row in each.rows[table])
        insert(con, f"store.{table}", [{"experiment": n, "run": run_id} | row for n, row in own])


def delete_from(
    con: Connection, schema: str, first_looks: Mapping[str, int], tables: Collection[str]
) -> None:
    """Those experiments' rows, but for their looks before these."""
    for table in tables if first_looks else ():
        test = f"experiment in ({', '.join(map(literal, first_looks))})"
        if table in (*BY_LOOK, "enrolment"):
            test = at_least("look", first_looks)
        run(con, f"delete from {schema}.{table} where {test}")


def at_least(column: str, by_experiment: Mapping[str, int]) -> str:
    """SQL for those experiments' rows from a value on. The plain test lets DuckDB skip the rest."""
    names, values = ", ".join(map(literal, by_experiment)), [*by_experiment.values()]
    return (
        f"{column} >= {min(values)} and {column} >= {values}[list_position([{names}], experiment)]"
    )


_SUMS = ("n", "converters", "total", "m2", "absolute")
_SELECTED = {
    "totals": f"""
        * exclude ({", ".join(f"adjusted_{sum}" for sum in _SUMS)}),
        struct_pack({", ".join(f"{sum} := adjusted_{sum}" for sum in _SUMS)}) as adjusted
    """
}
