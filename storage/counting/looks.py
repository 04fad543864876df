"""Where the looks fall in the order of enrolment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.totals import Floats
from liftwatch.storage.counting.arrays import Hashes, Integers, look_up
from liftwatch.storage.counting.by_unit.steps import Steps
from liftwatch.storage.counting.by_unit.units import Units
from liftwatch.storage.counting.clock import DAY, FAR, Clock
from liftwatch.storage.database import Connection, lent
from liftwatch.storage.settings.definition import Definition

MAX_LOOKS = 500_000
_AT_ONCE = 1 << 21


class Looks(NamedTuple):
    """Some looks, in order. Look 0 is the start."""

    look: Integers
    place: Integers
    """Of the unit that closed it; `FAR` for the open one."""
    ahead: Integers
    """Units that enrolled before that place."""
    enrolled: Integers
    """Shaped (looks, cells)."""
    in_several_arms: Integers

    @classmethod
    def start(cls, cells: int) -> "Looks":
        zero = np.zeros(1, np.int64)
        return cls(zero, zero - FAR, zero, np.zeros((1, cells), np.int64), zero)

    def take(self, chosen: Any) -> "Looks":
        return Looks(*(each[chosen] for each in self))


@dataclass(frozen=True)
class Cuts:
    """The looks from a base on. A *slot* is a position among them, so the base has slot 0."""

    looks: Looks
    since: int | None
    """When the first unit enrolled."""
    elapsed: Floats
    """Seconds from then to each look; zero without times."""
    entering: Mapping[str, Integers]
    """By metric, the units that each look adds to it, shaped (slots, cells)."""
    days: Floats
    """Their sums of days from the first hour, and of the squares, in a metric without a window."""
    tied: Sequence[tuple[Integers, Integers]]
    """For each share, the units whose place leaves their slot open, and those slots."""

    def __len__(self) -> int:
        return len(self.elapsed)

    def slots(self, share: int, unit: Integers, known_at: Integers) -> Integers:
        """Of the first look that knows each of these rows of a unit."""
        return _slots(self.looks.place, self.tied[share], unit, known_at)


def check_number_of_looks(looks: int, advice: str) -> None:
    if looks > MAX_LOOKS:
        raise UsageError(
            f"this would take {looks:,} looks, and the limit is {MAX_LOOKS:,}. {advice}"
        )


def cut_looks(
    con: Connection,
    definition: Definition,
    shares: Sequence[Steps],
    clock: Clock,
    base: Looks,
    since: int | None,
) -> Cuts:
    """`shares` must hold all the units from the base's place on, and those whose windows close."""
    every, cells = definition.experiment.look_every, base.enrolled.shape[1]
    places, cell_at = _in_order(shares, cells)
    # The units may begin anywhere before the base; adding `offset` to a position gives a rank.
    offset = int(base.ahead[0] - places.searchsorted(base.place[0]))
    enrolled = offset + len(places)
    check_number_of_looks(
        enrolled // every,
        f"Set look_every = {10 ** len(str(enrolled // 10_000))} or more for {enrolled:,} units.",
    )
    ends = np.arange(base.look[0] * every, enrolled + 1, every) - offset
    as_of = np.concatenate([base.place, places[ends[1:] - 1], [FAR]])

    # Ties matter only where a look closes among them.
    is_torn = places.searchsorted(as_of[:-1], side="right") > ends
    torn = np.unique(as_of[:-1][is_torn])
    tied, positions, in_order = _break_ties(con, definition, shares, places, torn)
    cell_at[positions] = in_order
    slots = np.maximum((positions - ends[0]) // every + 1, 0)
    tied_slots = [(unit, slots[rank]) for unit, rank in tied]

    bounds: dict[str | None, Integers] = {None: np.append(ends, len(places))}
    for metric, wait in definition.waits.items():
        if wait:
            closed = np.minimum(as_of, clock.closes_until(definition, metric)) - wait
            bounds[metric] = places.searchsorted(closed, side="right")
    added = {name: np.zeros((len(as_of), cells), np.int64) for name in bounds}
    days = np.zeros((2, len(as_of), cells))
    for first in range(0, len(places), _AT_ONCE):
        block = slice(first, first + _AT_ONCE)
        for cell in range(cells):
            own = np.flatnonzero(cell_at[block] == cell) + first
            counts = {name: np.diff(own.searchsorted(edges)) for name, edges in bounds.items()}
            for name, entered in counts.items():
                added[name][1:, cell] += entered
            if clock.first_hour is not None:
                own = places[own[own.searchsorted(ends[0]) :]]
                days[:, 1:, cell] += _sums_of_days(own, clock.first_hour, counts[None])

    crossed = np.zeros(len(as_of), np.int64)
    for steps, own_ties in zip(shares, tied_slots, strict=True):
        np.add.at(crossed, _slots(as_of, own_ties, steps.units.crossing, steps.units.crossed_at), 1)
    crossed[0] = base.in_several_arms[0]

    if since is None and clock.first_hour is not None:
        since = int(places[places.searchsorted(clock.first_hour)])
    elapsed = np.zeros(len(as_of))
    if since is not None and clock.now is not None:
        elapsed = (np.minimum(as_of, clock.now) - since) / 1e6
    looks = Looks(
        base.look + np.arange(len(as_of)),
        as_of,
        offset + places.searchsorted(as_of),
        base.enrolled + added[None].cumsum(0),
        crossed.cumsum(),
    )
    entering = {name: added.get(name, added[None]) for name in definition.waits}
    return Cuts(looks, since, elapsed, entering, days, tied_slots)


def _in_order(shares: Sequence[Steps], cells: int) -> tuple[Integers, NDArray[np.int16]]:
    bits = (cells - 1).bit_length()
    places, filled = np.empty(sum(len(steps.units) for steps in shares), np.int64), 0
    for steps in shares:
        own = places[filled : (filled := filled + len(steps.units))]
        np.left_shift(steps.units.place, bits, out=own)
        own |= steps.units.cell
    places.sort()
    cell_at = places.astype(np.int16)
    cell_at &= (1 << bits) - 1
    places >>= bits
    return places, cell_at


def _break_ties(
    con: Connection,
    definition: Definition,
    shares: Sequence[Steps],
    places: Integers,
    torn: Integers,
) -> tuple[list[tuple[Integers, Integers]], Integers, NDArray[np.int16]]:
    """Orders by a fixed hash the units at the `torn` places.

    Gives for each share those units with their ranks; and by rank, their positions and cells.
    """
    found, at, cells, hashes = [], [], [], []
    for steps in shares:
        found.append(unit := look_up(torn, steps.units.place)[0])
        at.append(steps.units.place[unit])
        cells.append(steps.units.cell[unit])
        hashes.append(_hashes(con, definition, steps.units, unit))
    tied_at = np.concatenate(at)
    order = np.concatenate(hashes).argsort()
    order = order[tied_at[order].argsort(kind="stable")]
    tied_at, rank = tied_at[order], np.empty_like(order)
    rank[order] = np.arange(len(order))
    positions = places.searchsorted(tied_at) + np.arange(len(order)) - tied_at.searchsorted(tied_at)
    ranks = np.split(rank, np.cumsum(list(map(len, found)))[:-1])
    return list(zip(found, ranks, strict=True)), positions, np.concatenate(cells)[order]


def _hashes(con: Connection, definition: Definition, units: Units, chosen: Integers) -> Hashes:
    if not len(chosen):
        return np.zeros(0, np.uint64)
    with lent(con, pa.Table.from_arrays([units.names.take(chosen)], ["name"])) as names:
        if not definition.exposures.unit:
            # A row's text stands for its id. Identical ones are numbered, to set them apart.
            names = f"""(
                select concat(name, row_number() over (partition by name)) as name
                from (select name, row_number() over () as position from {names}) order by position
            )"""
        query = f"select (md5_number(name) >> 64)::ubigint as hash from {names}"
        return np.asarray(con.sql(query).fetchnumpy()["hash"])


def _slots(
    as_of: Integers, tied: tuple[Integers, Integers], unit: Integers, known_at: Integers
) -> Integers:
    slots = as_of.searchsorted(known_at)
    found, at = look_up(tied[0], unit)
    slots[found] = np.maximum(slots[found], tied[1][at])
    return slots


def _sums_of_days(places: Integers, origin: int, counts: Integers) -> Floats:
    """Of the days from `origin`, and of their squares, for each run of `counts` places."""
    days, some = np.subtract(places, origin, out=places) / DAY, counts > 0
    sums, starts = np.zeros((2, len(counts))), (counts.cumsum() - counts)[some]
    sums[0, some] = np.add.reduceat(days, starts)
    sums[1, some] = np.add.reduceat(np.square(days, out=days), starts)
    return sums
