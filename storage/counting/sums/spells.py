"""Each unit's values, as the spells of looks through which they stay the same."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from liftwatch.analysis.totals import Floats
from liftwatch.storage.counting.arrays import Integers, is_first, is_last
from liftwatch.storage.counting.sums.decimals import Decimals
from liftwatch.storage.counting.sums.levels import Dated


class Spells(NamedTuple):
    unit: Integers
    begins: Integers
    """Where it enters the sums: its first slot × cells + its cell."""
    ended: Integers
    """The spells that leave the sums again, each at one of `ends`."""
    ends: Integers
    values: Sequence[Decimals]
    floats: Sequence[Floats]

    def gains(self, term: NDArray[Any], size: int) -> NDArray[Any]:
        """What each slot and cell adds to the sum of `term`, which has a value for each spell."""
        found = np.zeros(size, term.dtype)
        np.add.at(found, self.begins, term)
        np.subtract.at(found, self.ends, term[self.ended])
        return found


def spells_of(
    dated: Dated, levels: Floats, cells: int, start: int, until: int | None = None
) -> Spells:
    """In one stretch, from the slot `start` to before `until`."""
    gains, slot, cell = dated
    if until is not None:
        chosen = np.flatnonzero(slot < until)
        gains, slot, cell = gains.take(chosen), slot[chosen], cell[chosen]
    slot, amounts, caps = np.maximum(slot, start), list(gains.amounts), levels[:, 0].tolist()
    if gains.size is not None:
        is_under = gains.size <= levels[0, cell % levels.shape[1]]
        amounts[0], caps = amounts[0].map(lambda digits: digits * is_under), [np.nan] * len(caps)

    first = is_first(gains.unit)
    last = np.flatnonzero(is_last(gains.unit, slot))
    starts = np.maximum.accumulate(np.arange(len(first)) * first)[last]

    def so_far(digits: Integers) -> Integers:
        running = digits.cumsum(1)
        return np.asarray(running.take(last, 1) - (running - digits).take(starts, 1))

    values = [amount.map(so_far).tidy() for amount in amounts]
    floats = [value.floats() for value in values]
    for index, cap in enumerate(caps):
        if (is_over := floats[index] > cap).any():
            values[index] = values[index].unless(is_over, Decimals.of(cap)).tidy()
            floats[index] = np.minimum(floats[index], cap)

    unit, cell = gains.unit[last], cell[last]
    begins, is_final = slot[last] * cells + cell, is_last(unit)
    ended = np.flatnonzero(~is_final)
    ends = begins[ended + 1]
    if until is not None:
        ended = np.append(ended, np.flatnonzero(is_final))
        ends = np.append(ends, until * cells + cell[is_final].astype(np.int64))
    return Spells(unit, begins, ended, ends, values, floats)
