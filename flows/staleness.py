"""When an experiment has gone too long without rows: the one alert that runs on the clock."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from liftwatch.analysis.decision.alert_kinds import VERDICT_KINDS
from liftwatch.analysis.decision.alerts import Standing
from liftwatch.storage.database import Connection, Row
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.state import experiments, runs


def stale_for(
    entry: Row, definition: Definition, standing: Sequence[Standing], now: datetime
) -> timedelta | None:
    """After `end` silence is in order, unless the rows stopped too early for any verdict."""
    start, end = definition.span
    has_verdict = any(alert.kind in VERDICT_KINDS for alert in standing)
    if entry["what_if_of"] or (end and now > end and has_verdict):
        return None
    silence: timedelta = now - max(entry["last_rows_at"], start or datetime.min)
    return silence if silence >= definition.experiment.stale_after else None


def turning(con: Connection, definitions: Iterable[Definition], now: datetime) -> list[str]:
    """The experiments whose `stale` alert is due to be raised, or to end."""
    entries, standing = experiments.entries(con), runs.standing_alerts(con)
    return [
        definition.name
        for definition in definitions
        for alerts in [standing.get(definition.name, [])]
        if (stale_for(entries[definition.name], definition, alerts, now) is not None)
        != any("stale_seconds" in alert.evidence for alert in alerts)
    ]
