"""Which events count for which metric, and why the others do not."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from liftwatch.analysis.metrics.kind import Metric
from liftwatch.storage.counting.arrays import (
    Flags,
    Integers,
    first_that_holds,
    is_first,
    look_up,
    order_by,
)
from liftwatch.storage.counting.by_unit.links import Owners, owners_of
from liftwatch.storage.counting.by_unit.reasons import Reason
from liftwatch.storage.counting.by_unit.units import Units
from liftwatch.storage.counting.clock import FAR, MICROSECOND, as_microseconds
from liftwatch.storage.counting.reading import columns
from liftwatch.storage.counting.reading.events import Events
from liftwatch.storage.events.columns import inherited, is_unreadable, matches, number_column
from liftwatch.storage.settings.definition import Definition


class Candidates(NamedTuple):
    """The events that a metric's `where` does not rule out, by id and time."""

    rows: Integers
    reason: NDArray[np.int8]
    """Why each cannot count, whoever it belongs to; else 0."""
    kind: str
    """Equal where they are the same."""


class Owned(NamedTuple):
    """Those of some candidates that belong to an enrolled unit, by unit and time."""

    among: Integers
    rows: Integers
    unit: Integers
    place: Integers
    """The unit's."""
    earliest: Integers
    """The first and the `latest` instant that its time stands for. Without times, any."""
    latest: Integers


@dataclass(frozen=True)
class Outcomes:
    """One metric's events."""

    events: Events
    owners: Owners
    candidates: Candidates
    owned: Owned
    reason: NDArray[np.int8]
    """Of each that is owned."""
    known: Integers
    """From when it is known to count."""

    @property
    def counted(self) -> Flags:
        return np.equal(self.reason, Reason.COUNTED)


def attribute(
    definition: Definition, events: Mapping[str, Events], units: Units
) -> dict[str, Outcomes]:
    experiment, found = definition.experiment, dict[str, Outcomes]()
    for name, own in events.items():
        metrics, owners = experiment.metrics_of(name), owners_of(definition, units, events, own)
        by_where: dict[str, Owned] = {}
        for metric_name, metric in metrics.items():
            candidates = _candidates(definition, own, metric)
            if (where := matches(metric.where)) not in by_where:
                found_rows = owners.find(own.ids.number[candidates.rows])
                by_where[where] = owned_by(definition, own, candidates, *found_rows, units)
            owned = by_where[where]
            reason = _reasons(definition, metric, candidates.reason[owned.among], owned)
            found[metric_name] = Outcomes(own, owners, candidates, owned, reason, owned.earliest)
    later = [name for name in found if experiment.metrics[name].after]
    for name in sorted(later, key=lambda name: len(set(experiment.built_from(name)))):
        found[name] = _after(found[name], found[experiment.metrics[name].after or ""])
    return found


def owned_by(
    definition: Definition,
    events: Events,
    candidates: Candidates,
    among: Integers,
    unit: Integers,
    units: Units,
) -> Owned:
    rows = candidates.rows[among]
    if events.rows.source.through:  # a unit's aliases may be anywhere among the ids
        order = np.lexsort((events.place[rows], unit))
        among, rows, unit = among[order], rows[order], unit[order]
    earliest, latest = np.full(len(rows), -FAR), np.full(len(rows), FAR)
    if definition.exposures.time and events.rows.source.time:
        earliest, latest = events.place[rows], events.columns[columns.LATEST][rows]
    return Owned(among, rows, unit, units.place[unit], earliest, latest)


def _candidates(definition: Definition, events: Events, metric: Metric) -> Candidates:
    where, marks = matches(metric.where), inherited(definition.experiment, metric)
    rows, is_unclear = events.once(where, partial(_related, events, metric))
    kind = repr((where, matches(marks), metric.value, metric.reads_amounts, metric.counts_zeros))

    def judged() -> Candidates:
        repeat = events.repeat[rows]
        cases = [
            (is_unclear, Reason.UNREADABLE_VALUE),
            (bool(marks) and ~events.passes(marks, rows, blanks=True), Reason.OTHER_EXPERIMENT),
            (repeat > Reason.TWIN, repeat),
        ]
        if metric.value:
            amounts, is_blank = events.columns[number_column(metric.value)]
            cases += [
                (events.columns[is_unreadable(metric.value)][rows], Reason.UNREADABLE_VALUE),
                (metric.reads_amounts and is_blank[rows], Reason.BLANK_VALUE),
                (not metric.counts_zeros and ~amounts.digits.any(0)[rows], Reason.NO_VALUE),
            ]
        return Candidates(rows, first_that_holds(len(rows), cases), kind)

    return judged() if marks else events.once(kind, judged)


def _related(events: Events, metric: Metric) -> tuple[Integers, Flags]:
    """Also whether each has no number where one is tested, so that it may or may not match."""
    compared = {column: test for column, test in metric.where.items() if test.bounds}
    rows = events.matching({c: test for c, test in metric.where.items() if c not in compared})
    is_unclear = np.zeros(len(events), bool)
    for column in compared:
        is_unclear |= events.columns[is_unreadable(column)]
    rows = rows[is_unclear[rows] | events.passes(compared, rows)]
    rows = rows[events.place[rows].argsort(kind="stable")]
    rows = rows[order_by(events.ids.number[rows])]
    return rows, is_unclear[rows]


def _reasons(
    definition: Definition, metric: Metric, of_anyone: NDArray[np.int8], owned: Owned
) -> NDArray[np.int8]:
    cases = [(of_anyone > 0, of_anyone), (owned.latest < owned.place, Reason.BEFORE_EXPOSURE)]
    if metric.window:
        opens, closes = (owned.place + span // MICROSECOND for span in metric.window)
        cases.append((owned.latest < opens, Reason.BEFORE_WINDOW))
        cases.append((owned.earliest > closes, Reason.AFTER_WINDOW))
    elif end := definition.span[1]:
        cases.append((owned.earliest > as_microseconds(end), Reason.AFTER_END))
    return first_that_holds(len(of_anyone), cases)


def _after(later: Outcomes, step: Outcomes) -> Outcomes:
    """An outcome counts only from the unit's first one in the metric that it comes `after`."""
    unit, known = step.owned.unit[step.counted], step.known[step.counted]
    first = is_first(unit)
    found, at = look_up(unit[first], later.owned.unit)
    since = np.full(len(later.known), FAR + 1)
    since[found] = known[first][at]
    is_early = later.counted & (later.owned.latest < since)
    reason = np.where(is_early, np.int8(Reason.BEFORE_STEP), later.reason)
    return replace(later, reason=reason, known=np.maximum(later.known, since))
