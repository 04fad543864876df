"""Sums of the units' whole values, for the open look in parts; `analysis/breakdown.py` names them.

They make a tally. Its topics are (`VALUES`, metric, segment) and, under a window, `UNITS` for the
units whose window has closed. The segment is "segment:N", `ENROLLED` with the day of enrolment in
place of the hour, or `SINCE` with the date of enrolment × `MOST_DAYS` + the days since then.

The sums are the units, and for each value its converters, its absolute sum, its sum, its squares
and their *wear*; with two values, their product comes last. They are floating point, so taking a
unit out again leaves rounding. The wear, to which squares are only ever added, bounds that.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from liftwatch.analysis.decision.tally import Counts, Entries, Tally, Topic
from liftwatch.analysis.totals import Floats
from liftwatch.storage.counting.arrays import Hashes, Integers
from liftwatch.storage.counting.by_unit.steps import Steps
from liftwatch.storage.counting.by_unit.units import Units
from liftwatch.storage.counting.clock import DAY, FAR, Clock
from liftwatch.storage.counting.sums.levels import Stretch
from liftwatch.storage.settings.definition import Definition

VALUES, UNITS = "values", "units"
ENROLLED, SINCE = "enrolled", "since"
MOST_DAYS = 366
PER_VALUE = 5
_MOST_WEAR = 1e6
_LARGEST_KEPT = 100
"""Per arm. More than one, since the largest unit may later be refunded."""


class Largest(NamedTuple):
    """The units with the largest values in a metric."""

    size: Floats
    key: Hashes
    place: Integers
    arm: Any

    @classmethod
    def among(cls, parts: Sequence["Largest"], arms: int) -> "Largest":
        every, chosen = cls(*map(np.concatenate, zip(*parts, strict=True))), []
        for arm in range(arms):
            own = np.flatnonzero(every.arm == arm)
            if len(own) > _LARGEST_KEPT:
                own = own[every.size[own].argpartition(-_LARGEST_KEPT)[-_LARGEST_KEPT:]]
            chosen.append(own)
        return every.take(np.concatenate(chosen))

    def take(self, chosen: Any) -> "Largest":
        return Largest(*(column[chosen] for column in self))


def whole_values(
    definition: Definition, steps: Steps, clock: Clock, last: Mapping[str, Stretch], sign: int = 1
) -> tuple[Entries, dict[str, Largest]]:
    """Of these units, as far as the `clock` has closed their windows."""
    units, entries, largest = steps.units, list[tuple[Topic, Counts]](), {}
    for name, unit, values in _by_unit(definition, steps, last):
        closed = -FAR, clock.closes_until(definition, name)
        entries += _in_segments(definition, name, units, unit, values, clock, closed, sign)
        if definition.exposures.time:
            entries.append(((VALUES, name, SINCE), _by_day(definition, name, steps, sign)))
        if len(values) == 1 and not definition.values[name][0].is_flag:
            arms = definition.shape[1]
            own = Largest(
                np.abs(values[0]), units.key[unit], units.place[unit], units.cell[unit] % arms
            )
            largest[name] = Largest.among([own], arms)
    return entries, largest


def newly_closed(
    definition: Definition, steps: Steps, before: Clock, clock: Clock, last: Mapping[str, Stretch]
) -> Entries:
    """What the units add whose windows have closed between the two clocks."""
    windowed = {name: stretch for name, stretch in last.items() if definition.waits[name]}
    for name, unit, values in _by_unit(definition, steps, windowed):
        closed = before.closes_until(definition, name), clock.closes_until(definition, name)
        yield from _in_segments(definition, name, steps.units, unit, values, clock, closed, 1)


def _in_segments(
    definition: Definition,
    name: str,
    units: Units,
    unit: Integers,
    values: Sequence[Floats],
    clock: Clock,
    closed: tuple[int, int],
    sign: int,
) -> Entries:
    """Under a window, only of the units whose own has `closed` within that span."""
    if wait := definition.waits[name]:
        counts = (units.place > closed[0] - wait) & (units.place <= closed[1] - wait)
        unit, values = unit[counts[unit]], [value[counts[unit]] for value in values]
        for segment, part in _segments(definition, units, np.flatnonzero(counts), clock):
            yield (UNITS, name, segment), Counts.of(sign, **part)
    terms = _terms(values, sign)
    for segment, part in _segments(definition, units, unit, clock):
        yield (VALUES, name, segment), Counts.of(*terms, **part)


def largest_counted(
    definition: Definition, largest: Mapping[str, Largest], clock: Clock
) -> Iterator[tuple[str, int, float]]:
    """By metric and arm, among the units whose windows have closed."""
    for name, own in largest.items():
        own = own.take(own.place + definition.waits[name] <= clock.closes_until(definition, name))
        for arm in np.unique(own.arm).tolist():
            yield name, arm, float(own.size[own.arm == arm].max())


def is_worn(parts: Tally) -> bool:
    """Whether units have been taken out that dwarf those that are left."""
    for counts in parts.values():
        by_value = counts.sums[1 : 1 + (len(counts.sums) - 1) // PER_VALUE * PER_VALUE]
        converters, _, _, squares, wear = by_value.reshape(
            -1, PER_VALUE, len(counts.keys)
        ).swapaxes(0, 1)
        if ((converters > 0) & (wear > _MOST_WEAR * squares)).any():
            return True
    return False


def _by_unit(
    definition: Definition, steps: Steps, last: Mapping[str, Stretch]
) -> Iterator[tuple[str, Integers, list[Floats]]]:
    """For the metrics that are sums or their ratios, the units that have outcomes."""
    for name, stretch in last.items():
        if not definition.values[name][0].up_to_quantile and len(steps.units):
            starts, sums = steps.gains[name].totals()
            values = [
                np.fmin(own, cap) for own, cap in zip(sums, stretch.levels[:, 0], strict=True)
            ]
            yield name, steps.gains[name].unit[starts], values


def _segments(
    definition: Definition, units: Units, unit: Integers, clock: Clock
) -> Iterator[tuple[str, dict[str, Any]]]:
    cell = units.cell[unit]
    if clock.first_hour is not None:
        day = np.maximum(units.place[unit] - clock.first_hour, 0) // DAY
        yield ENROLLED, {"hour": day, "cell": cell}
    for number, labels in enumerate(units.segments):
        yield (
            f"segment:{number}",
            {"labels": labels.values, "label": labels.codes[unit], "cell": cell},
        )


def _by_day(definition: Definition, name: str, steps: Steps, sign: int) -> Counts:
    """A percentile cap is of the whole value, and left out."""
    gains = steps.gains[name]
    place = steps.units.place[gains.unit]
    day = np.maximum(gains.happened - place, 0) // DAY
    if (is_out := (day >= MOST_DAYS) | (gains.happened == -FAR)).any():
        gains, place, day = gains.take(np.flatnonzero(~is_out)), place[~is_out], day[~is_out]
    starts, sums = gains.totals(day)
    caps = (value.fixed_cap for value in definition.values[name])
    terms = _terms([np.fmin(own, cap) for own, cap in zip(sums, caps, strict=True)], sign)
    when = place[starts] // DAY * MOST_DAYS + day[starts]
    return Counts.of(*terms, hour=when, cell=steps.units.cell[gains.unit[starts]])


def _terms(values: Sequence[Floats], sign: int) -> list[Any]:
    terms: list[Any] = [sign]
    for value in values:
        squares = value * value
        terms += [sign * term for term in (1.0 * (value != 0), np.abs(value), value, squares)]
        terms.append(squares)
    return terms + [sign * values[0] * other for other in values[1:]]
