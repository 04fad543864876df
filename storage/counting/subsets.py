"""Fetches all the rows of some units, so that an update reads those and not the history."""

from collections.abc import Mapping
from dataclasses import replace

from liftwatch.storage.counting.events import Rows, events_view, place_of
from liftwatch.storage.counting.looks import Base
from liftwatch.storage.counting.outcomes import window_of
from liftwatch.storage.database import Connection, literal, run
from liftwatch.storage.events.columns import events_table, matches, text_column
from liftwatch.storage.settings.definition import Definition

Batches = Mapping[str, int]


def changed_rows(source: str, since: int) -> str:
    return f"(from {events_table(source)} where added > {since} or removed > {since})"


def touched_units(
    con: Connection, definition: Definition, seen: Batches, batches: Batches
) -> dict[str, Rows]:
    """The units that a row added or removed since `seen` can have changed."""
    keys = []
    for name, source in definition.sources.items():
        changed = changed_rows(name, seen[name])
        keys.append(f"select key from {changed}")
        if source.id and batches[name] > seen[name]:
            event_id = text_column(source.id)
            keys.append(
                f"select key from {events_table(name)} semi join {changed} using ({event_id})"
            )
    return fetch(con, definition, keys, batches)


def active_units(
    con: Connection, definition: Definition, base: Base, batches: Batches
) -> dict[str, Rows]:
    """The units that enrol, act, see a second arm or complete a window from `base` on."""
    experiment, exposures = definition.experiment, definition.exposures
    longest = max(map(window_of, experiment.metrics.values()))
    _, end = definition.span

    def recent(source: str, where: str, lead: int, lag: int) -> str:
        # Comparing the bare column lets DuckDB skip whole row groups.
        since = f"time >= make_timestamp({base.place - lead})"
        if not exposures.time:
            since = f"file >= {base.place >> 32} and {place_of(exposures)} >= {base.place}"
        until = "true"
        if end and not definition.sources[source].id:  # a late row may revise an early one
            until = f"time <= {literal(end)}::timestamp + to_microseconds({lag})"
        return f"select key from {events_table(source)} where {since} and {until} and {where}"

    keys = [recent(experiment.source, matches(experiment.where), longest, 0)]
    for metric in experiment.metrics.values():
        source = experiment.source_of(metric)
        if exposures.time and definition.sources[source].time:
            keys.append(recent(source, matches(metric.where), 0, longest))
    return fetch(con, definition, list(dict.fromkeys(keys)), batches)


def at_batches(rows: Mapping[str, Rows], batches: Batches) -> dict[str, Rows]:
    return {name: replace(chosen, batch=batches[name]) for name, chosen in rows.items()}


def fetch(
    con: Connection, definition: Definition, keys: list[str], batches: Batches
) -> dict[str, Rows]:
    every = " union all ".join(keys)
    run(con, f"create or replace temp table keys as select distinct key from ({every})")
    fetched = {}
    for name, source in definition.sources.items():
        stored, table = events_table(name), f"{events_view(definition, name)}_fetched"
        own = f"select *, rowid as position from {stored} semi join keys using (key)"
        rivals, wanted = "", "true"
        if source.id:
            # A row may have lost to one with the same id under another unit.
            wanted = "key in (from keys)"
            rivals = f"""
                union all
                select *, rowid from {stored} semi join own using ({text_column(source.id)})
                where not {wanted}
            """
        run(
            con,
            f"""
            create or replace temp table {table} as
            with own as materialized ({own})
            select * exclude (position) from (from own {rivals}) order by position
            """,
        )
        fetched[name] = Rows(table, batches[name], wanted)
    return fetched
