"""Levels that a metric takes from its own data: a percentile cap, or roughly its quantile.

A level is taken at one look, from what that look knows, and holds until the units have doubled or
their time has tripled. Each such *stretch* of looks is summed afresh. So no look uses hindsight,
and all the stretches together cost a few times the last.
"""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from liftwatch.analysis.keys import Percentile
from liftwatch.analysis.metrics.kind import Value
from liftwatch.analysis.totals import Floats
from liftwatch.storage.counting.arrays import Integers
from liftwatch.storage.counting.by_unit.steps import Gains

_DAY = 86_400


class Dated(NamedTuple):
    """A metric's gains, each with the slot of the first look that knows it, and its unit's cell."""

    gains: Gains
    slot: Integers
    cell: Any


class Stretch(NamedTuple):
    start: int
    """Its first look."""
    levels: Floats
    """Shaped (values, arms): the most that a unit counts for or, for a quantile, that a counted
    row may have. NaN is no limit."""
    units: int = 0
    elapsed: float = 0
    """At its first look, as are the `units`."""


def takes_levels(values: Sequence[Value]) -> bool:
    return any(isinstance(v.cap, Percentile) or v.up_to_quantile is not None for v in values)


def still_holds(last: Stretch, base_look: int, units: int, elapsed: float) -> bool:
    """For all looks after the base, if the open one has so many `units` and is so old."""
    return last.start <= base_look and not _is_due(units, elapsed, last.units, last.elapsed)


def take_levels(
    values: Sequence[Value], arms: int, units: Integers, elapsed: Floats, shares: Iterable[Dated]
) -> list[Stretch]:
    """From look 0 on, at which `units` and `elapsed` begin. `shares` are read only if need be."""
    fixed = np.array([[value.fixed_cap] * arms for value in values])
    if not takes_levels(values):
        return [Stretch(1, fixed)]
    starts = [1]
    while len(due := np.flatnonzero(_later_due(units, elapsed, starts[-1]))):
        starts.append(starts[-1] + 1 + int(due[0]))
    known = [[_known(values, arms, dated, start) for start in starts] for dated in shares]
    stretches = []
    for start, *of_shares in zip(starts, *known, strict=True):
        levels = fixed.copy()
        for index, arm in of_shares[0]:
            value, sizes = values[index], np.concatenate([own[index, arm] for own in of_shares])
            if value.up_to_quantile:
                levels[index, arm] = _at_share(sizes, value.up_to_quantile)
            elif (
                isinstance(value.cap, Percentile) and (cap := _at_share(sizes, value.cap.share)) > 0
            ):
                levels[index] = cap
        stretches.append(Stretch(start, levels, int(units[start]), float(elapsed[start])))
    return stretches


def _known(
    values: Sequence[Value], arms: int, dated: Dated, start: int
) -> dict[tuple[int, int], Floats]:
    """By value and arm, the sizes to take a level from. A cap is one for all arms."""
    chosen = np.flatnonzero(dated.slot <= start)
    if dated.gains.size is not None:
        size, of_arm = dated.gains.size[chosen], dated.cell[chosen] % arms
        return {(0, arm): size[of_arm == arm] for arm in range(arms)}
    _, sums = dated.gains.take(chosen).totals()
    capped = [index for index, value in enumerate(values) if isinstance(value.cap, Percentile)]
    return {(index, 0): sums[index][sums[index] != 0] for index in capped}


def _at_share(sizes: Floats, share: float) -> float:
    rank = math.ceil(Fraction(str(share)) * len(sizes)) - 1
    return float(np.partition(sizes, rank)[rank]) if len(sizes) else math.nan


def _later_due(units: Integers, elapsed: Floats, start: int) -> Any:
    return _is_due(units[start + 1 :], elapsed[start + 1 :], units[start], elapsed[start])


def _is_due(units: Any, elapsed: Any, units_then: float, elapsed_then: float) -> Any:
    """Time counts too, since values go on growing once enrolment is over."""
    return (units >= max(2 * units_then, 1)) | (elapsed >= 3 * max(elapsed_then, _DAY))
