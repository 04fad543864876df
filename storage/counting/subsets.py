"""Fetches all the rows of some units, so that an update reads those and not the history.

Units are given by a relation of their `key` values.
"""

from collections.abc import Mapping
from dataclasses import replace

from liftwatch.storage.counting.clock import MICROSECOND, Clock
from liftwatch.storage.counting.events import Rows, place_of
from liftwatch.storage.counting.looks import Base
from liftwatch.storage.counting.relations import Relation, table
from liftwatch.storage.database import Connection, literal, scalar
from liftwatch.storage.events.columns import matches, text_column
from liftwatch.storage.settings.definition import Definition


def mostly_new(con: Connection, sources: Mapping[str, Rows], seen: Mapping[str, int]) -> bool:
    """Whether starting over is cheaper than reading the touched units three times."""
    balance = [
        f"3 * (select count(*) from {_changed(rows, seen[name])}) "
        f"- (select count(*) from {rows.table})"
        for name, rows in sources.items()
    ]
    return bool(scalar(con, f"select {' + '.join(balance)} > 0"))


def touched_units(
    con: Connection, definition: Definition, sources: Mapping[str, Rows], seen: Mapping[str, int]
) -> Relation:
    """The units that a row added or removed since `seen` can have changed."""
    keys = []
    for name, rows in sources.items():
        changed = _changed(rows, seen[name])
        keys.append(f"select key from {changed}")
        if (id := definition.sources[name].id) and rows.batch > seen[name]:
            keys.append(
                f"select key from {rows.table} semi join {changed} using ({text_column(id)})"
            )
    return _distinct(con, keys)


def active_units(
    con: Connection, definition: Definition, sources: Mapping[str, Rows], base: Base, clock: Clock
) -> Relation:
    """The units that enrol, act or see a second arm from `base` on, or had a window open then."""
    experiment, exposures = definition.experiment, definition.exposures
    longest = experiment.wait_of() // MICROSECOND
    _, end = definition.span

    def recent(source: str, where: str, lead: int, lag: int) -> str:
        # Comparing the bare column lets DuckDB skip whole row groups.
        since, until = f"time >= make_timestamp({base.place - lead})", "true"
        if not exposures.time:
            since = f"file >= {base.place >> 32} and {place_of(exposures)} >= {base.place}"
        if end and not definition.sources[source].id:  # a late row may revise an early one
            until = f"time <= {literal(end)}::timestamp + to_microseconds({lag})"
        return f"select key from {sources[source].table} where {since} and {until} and {where}"

    behind = base.place - min(
        base.place, *(clock.closes_until(definition, m) for m in experiment.metrics)
    )
    keys = [
        recent(experiment.source, matches(experiment.where), longest + min(behind, base.place), 0)
    ]
    for metric in experiment.metrics.values():
        source = experiment.source_of(metric)
        if metric.has_rows and exposures.time and definition.sources[source].time:
            keys.append(recent(source, matches(metric.where), 0, longest))
    return _distinct(con, keys)


def fetch(
    con: Connection, definition: Definition, sources: Mapping[str, Rows], keys: Relation
) -> dict[str, Rows]:
    fetched = {}
    for number, (name, rows) in enumerate(sources.items()):
        rivals, wanted = "", "true"
        if id := definition.sources[name].id:
            # A row may have lost to one with the same id under another unit.
            wanted = f"key in (from {keys})"
            rivals = f"""
                union all
                select *, rowid from {rows.table} semi join own using ({text_column(id)})
                where not {wanted}
            """
        query = f"""
            with own as materialized (
                select *, rowid as position from {rows.table} semi join {keys} using (key)
            )
            select * exclude (position) from (from own {rivals}) order by position
        """
        fetched[name] = replace(rows, table=table(con, f"fetched_{number}", query), wanted=wanted)
    return fetched


def at_batches(sources: Mapping[str, Rows], batches: Mapping[str, int]) -> dict[str, Rows]:
    return {name: replace(rows, batch=batches[name]) for name, rows in sources.items()}


def _changed(rows: Rows, since: int) -> Relation:
    return f"(from {rows.table} where added > {since} or removed > {since})"


def _distinct(con: Connection, keys: list[str]) -> Relation:
    every = " union all ".join(dict.fromkeys(keys))
    return table(con, "keys", f"select distinct key from ({every})")
