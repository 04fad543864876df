"""The experiment's own time, read from its events. A few rows with stray dates do not move it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from liftwatch.analysis.decision import strays
from liftwatch.analysis.decision.tally import Counts, Tally
from liftwatch.storage.counting.arrays import Integers, is_first
from liftwatch.storage.counting.reading.rows import Rows, Sources
from liftwatch.storage.counting.reading.workspace import Workspace
from liftwatch.storage.settings.definition import Definition

MICROSECOND = timedelta(microseconds=1)
HOUR = timedelta(hours=1) // MICROSECOND
DAY = 24 * HOUR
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

    def closes_until(self, definition: Definition, metric: str) -> int:
        """The place up to which the metric's windows can close: as far as their sources reach."""
        windows = definition.experiment.windows_of(metric) if definition.waits[metric] else []
        reached = [self.reached.get(source, FAR) for source, _ in windows]
        return min(*reached, FAR if self.now is None else self.now) if reached else FAR

    def is_behind(self, before: "Clock", definition: Definition) -> bool:
        """Whether a window that had closed is open again, as when rows were taken back."""
        until = (
            (c.closes_until(definition, name) for c in (self, before)) for name in definition.waits
        )
        return any(now < then for now, then in until)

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


def read_clock(space: Workspace, definition: Definition, tally: Tally, rows: Sources) -> Clock:
    """From the experiment's whole `tally`, and all the `rows` of each source."""
    by_hour = {
        (fact, name): _by_hour(tally[fact, None, name])
        for name in definition.experiment.source_names
        for fact in ("rows", "enrolled")
        if definition.sources[name].time and (fact, None, name) in tally
    }
    latest, reached = [], {}
    for name in (name for name, source in definition.sources.items() if source.time):
        # In a shared source, a small experiment's own rows may be all that still arrives.
        ends = [strays.last_hour(*each) for key, each in by_hour.items() if key[1] == name]
        reached[name] = -FAR
        if ends:
            time, reached[name] = _latest_within(space, rows[name], max(ends) * HOUR)
            latest.append(time)
    enrolled = by_hour.get(("enrolled", definition.experiment.source))
    first_hour = strays.first_hour(*enrolled) * HOUR if enrolled else None
    return Clock(first_hour, max(latest, default=None), reached)


def _by_hour(counts: Counts) -> tuple[Integers, Integers]:
    starts = np.flatnonzero(is_first(counts.hour))
    return counts.hour[starts], np.add.reduceat(counts.sums[0], starts).astype(np.int64)


def _latest_within(space: Workspace, rows: Rows, hour: int) -> tuple[int, int]:
    """The last time in that hour, and the last instant that its rows stand for."""
    [found] = space.answer(
        f"""
        select epoch_us(max(time)), epoch_us(max(coalesce(day_end, time))) from {rows.table}
        where time >= make_timestamp({hour}) and time < make_timestamp({hour + HOUR})
            and {rows.present}
        """
    )
    return found


def as_time(microseconds: int | None) -> datetime | None:
    return None if microseconds is None else _EPOCH + microseconds * MICROSECOND


def as_microseconds(time: datetime) -> int:
    return (time - _EPOCH) // MICROSECOND
