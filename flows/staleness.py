"""When an experiment has gone too long without rows: the one alert that runs on the clock."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from liftwatch.storage import ledger, registry
from liftwatch.storage.database import Connection, Row
from liftwatch.storage.definition import Definition


def stale_for(entry: Row, definition: Definition, now: datetime) -> timedelta | None:
    start, end = definition.span
    if entry["what_if_of"] or (end and now > end):
        return None
    silence: timedelta = now - max(entry["last_rows_at"], start or datetime.min)
    return silence if silence >= definition.experiment.stale_after else None


def turning(con: Connection, definitions: Iterable[Definition], now: datetime) -> list[str]:
    """The experiments whose `stale` alert is due to be raised, or to end."""
    entries, standing = registry.entries(con), ledger.standing_alerts(con)
    return [
        definition.name
        for definition in definitions
        if (stale_for(entries[definition.name], definition, now) is not None)
        != any(alert.kind == "stale" for alert in standing.get(definition.name, []))
    ]
