"""Who enrolled, when, and in which arm."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import md5
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from liftwatch.analysis.totals import Floats
from liftwatch.storage.counting.arrays import (
    Hashes,
    Integers,
    first_that_holds,
    is_first,
    is_last,
    order_by,
)
from liftwatch.storage.counting.by_unit.reasons import Reason
from liftwatch.storage.counting.clock import as_microseconds
from liftwatch.storage.counting.reading import columns
from liftwatch.storage.counting.reading.events import Events, Labels
from liftwatch.storage.counting.reading.identity import NO_ID, Names
from liftwatch.storage.counting.reading.workspace import take
from liftwatch.storage.events.columns import lower
from liftwatch.storage.settings.definition import Definition

UNKNOWN, BLANK = -1, -2


@dataclass(frozen=True)
class Units:
    """In the order of their ids' numbers. A unit stays in its first arm."""

    names: Names
    key: Hashes
    place: Integers
    cell: NDArray[np.int16]
    covariates: Sequence[Floats]
    """Of its first exposure, as are the `segments`. NaN is a blank."""
    segments: Sequence[Labels]
    crossing: Integers
    """Those that were later seen in another arm, each at its place in `crossed_at`."""
    crossed_at: Integers

    def __len__(self) -> int:
        return len(self.place)


class Exposures(NamedTuple):
    """The events that match the experiment's `where`."""

    rows: Integers
    reason: NDArray[np.int8]
    first: Integers
    """The event that enrolled each unit."""


def arms_named(definition: Definition, labels: Sequence[str]) -> NDArray[np.int8]:
    """Each label's position in `arms`. Case is ignored unless it tells two arms apart."""
    arms = definition.experiment.arms
    fold = lower if len(set(map(lower, arms))) == len(arms) else str
    known = {fold(arm): index for index, arm in enumerate(arms)} | {"": BLANK}
    return np.array([known.get(fold(label), UNKNOWN) for label in labels], np.int8)


def phase_at(definition: Definition, places: Any) -> Any:
    later = [as_microseconds(start) for start in definition.phase_starts[1:]]
    return np.searchsorted(later, places, side="right").astype(np.int16) if later else np.int16(0)


def enrol(definition: Definition, events: Events) -> tuple[Units, Exposures]:
    experiment, rows = definition.experiment, events.matching(definition.experiment.where)
    number = events.ids.number[rows]
    if (number[1:] < number[:-1]).any():
        rows = rows[order := order_by(number)]
        number = number[order]
    labels = events.labels(definition.exposures.arm or "")
    arm, place = arms_named(definition, labels.values)[labels.codes[rows]], events.place[rows]
    reason = _reasons(definition, arm, place, number, events.repeat[rows])

    # Most units have one exposure, and need no choosing.
    fit = np.flatnonzero(reason == Reason.COUNTED) if reason.any() else slice(None)
    again = np.flatnonzero(~(is_first(number[fit]) & is_last(number[fit])))
    again = again if isinstance(fit, slice) else fit[again]
    found = _first_exposures(definition, events, number[again], arm[again], place[again])
    reason[again] = Reason.REPEAT_EXPOSURE
    reason[again[found.chosen]] = Reason.COUNTED
    returning, earliest = number[again[found.chosen]], rows[again[found.earliest]]
    first, enrols = rows, reason == Reason.COUNTED
    if not enrols.all():
        first, number, arm, place = (column[enrols] for column in (rows, number, arm, place))
    among = number.searchsorted(returning)

    def of_first(column: str) -> Any:
        return _least(events.columns[column], first, among, earliest, found.starts)

    units = Units(
        Names(events.names, number),
        events.ids.key[first],
        place,
        arm + phase_at(definition, place) * np.int16(len(experiment.arms)),
        [of_first(columns.covariate(column)) for column in experiment.covariates],
        [of_first(columns.segment(column)) for column in experiment.segments],
        among[found.crossing],
        found.crossed_at,
    )
    return units, Exposures(rows, reason, first)


def _reasons(
    definition: Definition, arm: Any, place: Integers, number: Any, repeat: Any
) -> NDArray[np.int8]:
    start, end = (as_microseconds(at) if at else None for at in definition.span)
    is_unfit = np.array([not all(phase.split) for phase in definition.experiment.phases])
    return first_that_holds(
        len(arm),
        [
            (arm == BLANK, Reason.UNRELATED),
            ((repeat == Reason.REPEAT) | (repeat == Reason.CONFLICTING_ID), repeat),
            (start is not None and place < start, Reason.BEFORE_START),
            (end is not None and place > end, Reason.AFTER_END),
            (any(is_unfit) and is_unfit[phase_at(definition, place)], Reason.PHASE_WITHOUT_ARM),
            (number == NO_ID, Reason.NO_UNIT),
            (arm == UNKNOWN, Reason.UNKNOWN_ARM),
        ],
    )


class _Firsts(NamedTuple):
    chosen: Integers
    earliest: Integers
    """All the exposures at a unit's first place. Each unit's begin at one of `starts`."""
    starts: Integers
    crossing: Integers
    crossed_at: Integers


def _first_exposures(
    definition: Definition, events: Events, number: Any, arm: Any, place: Integers
) -> _Firsts:
    """Among exposures that are in the order of their units."""
    begins = is_first(number)
    unit, starts = begins.cumsum() - 1, np.flatnonzero(begins)
    earliest = np.flatnonzero(place == np.minimum.reduceat(place, starts)[unit])
    firsts = np.flatnonzero(is_first(unit[earliest]))
    chosen = earliest[firsts]

    torn = np.zeros(len(chosen), bool)
    torn[unit[earliest][arm[earliest] != arm[chosen][unit[earliest]]]] = True
    tied = earliest[torn[unit[earliest]]]
    names, design = take(events.names, number[tied]).to_pylist(), definition.design
    phases = np.broadcast_to(phase_at(definition, place[tied]), len(tied))
    shares = np.array(design.phases or [design.shares])[phases, arm[tied]]
    draws = np.array(list(map(_draw, names, arm[tied].tolist()))) / shares
    tied = tied[np.lexsort((draws, unit[tied]))]
    chosen[torn] = tied[is_first(unit[tied])]

    other = np.flatnonzero(arm != arm[chosen][unit])
    begin = np.flatnonzero(is_first(unit[other]))
    crossed_at = np.minimum.reduceat(place[other], begin)
    return _Firsts(chosen, earliest, firsts, unit[other[begin]], crossed_at)


def _draw(unit: str, arm: int) -> float:
    """Of exponential draws with the shares as rates, each is the least as often as its share."""
    hashed = md5(f"{unit} {arm}".encode(), usedforsecurity=False).digest()
    return -math.log((int.from_bytes(hashed, "little") + 1) / 2**128)


def _least(column: Any, first: Integers, among: Integers, rows: Integers, starts: Integers) -> Any:
    """At each unit's `first` row. Those `among` them take the least of their earliest `rows`."""
    if not isinstance(column, Labels):
        values = column[first]
        values[among] = np.fmin.reduceat(column[rows], starts)
        return values
    codes = column.codes[first]
    if len(rows) > len(starts):
        order = np.array(sorted(range(len(column.values)), key=column.values.__getitem__))
        codes[among] = order[np.minimum.reduceat(order.argsort()[column.codes[rows]], starts)]
    return Labels(codes, column.values)
