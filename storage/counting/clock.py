"""The experiment's own time, read from its events. A few rows with stray dates do not move it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from typing import Self

import numpy as np

from liftwatch.analysis import strays
from liftwatch.storage.counting.events import Rows
from liftwatch.storage.counting.relations import Relation
from liftwatch.storage.database import Connection, run
from liftwatch.storage.settings.definition import Definition

MICROSECOND = timedelta(microseconds=1)
HOUR = timedelta(hours=1) // MICROSECOND
FAR = 1 << 56

_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True)
class Clock:
    """Times are in microseconds since 1970, and None where no row has one."""

    first_hour: int | None = None
    """The start of the hour in which enrolment began."""
    now: int | None = None
    reached: Mapping[str, int] = field(default_factory=dict)
    """How far each source with a time column has got."""

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(**json.loads(text))

    @property
    def text(self) -> str:
        return json.dumps(asdict(self))

    def closes_until(self, definition: Definition, metric: str) -> int:
        """The place up to which the metric's windows can close: as far as their sources reach."""
        windows = definition.experiment.windows_of(metric)
        reached = [self.reached.get(source, FAR) for source, _ in windows]
        return min(*reached, FAR if self.now is None else self.now) if reached else FAR

    def same_until(self, before: "Clock", definition: Definition) -> int:
        """The place up to which looks are the same under both clocks."""
        if not definition.exposures.time:
            return FAR
        if self.first_hour != before.first_hour or self.now is None or before.now is None:
            return -FAR
        limits = [(self.now, before.now)] + [
            (self.closes_until(definition, metric), before.closes_until(definition, metric))
            for metric in definition.experiment.metrics
        ]
        return min((min(pair) for pair in limits if pair[0] != pair[1]), default=FAR)


def read_clock(
    con: Connection, definition: Definition, tally: Relation, rows: Mapping[str, Rows]
) -> Clock:
    """From the experiment's whole `tally`, and all the `rows` of each source."""
    by_hour = {
        (fact, source): (np.array(hours), np.array(counts))
        for fact, source, hours, counts in run(
            con,
            f"""
            select fact, source, list(hour order by hour), list(n order by hour) from (
                select fact, source, hour, sum(rows)::bigint as n from {tally}
                where fact in ('rows', 'enrolled') and hour is not null group by all having n > 0
            ) group by all
            """,
        )
    }
    latest, reached = [], {}
    for name in (name for name, source in definition.sources.items() if source.time):
        # In a shared source, a small experiment's own rows may be all that still arrives.
        ends = [strays.last_hour(*each) for key, each in by_hour.items() if key[1] == name]
        reached[name] = -FAR
        if ends:
            time, reached[name] = _latest_within(con, rows[name], max(ends) * HOUR)
            latest.append(time)
    enrolled = by_hour.get(("enrolled", definition.experiment.source))
    first_hour = strays.first_hour(*enrolled) * HOUR if enrolled else None
    return Clock(first_hour, max(latest, default=None), reached)


def _latest_within(con: Connection, rows: Rows, hour: int) -> tuple[int, int]:
    """The last time in that hour, and the last instant that its rows stand for."""
    [found] = run(
        con,
        f"""
        select epoch_us(max(time)), epoch_us(max(coalesce(day_end, time))) from {rows.table}
        where time >= make_timestamp({hour}) and time < make_timestamp({hour + HOUR})
            and {rows.present}
        """,
    )
    return found


def hour_of(microseconds: str) -> str:
    """SQL for the hour since 1970."""
    return f"floor({microseconds} / {HOUR})::integer"


def as_time(microseconds: int | None) -> datetime | None:
    return None if microseconds is None else _EPOCH + microseconds * MICROSECOND


def as_microseconds(time: datetime) -> int:
    return (time - _EPOCH) // MICROSECOND
