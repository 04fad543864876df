"""Where a series of rows really begins and ends, when a few of them are dated far from the rest."""

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

_SLACK_HOURS = 6
_SLOWER = 3
"""The outermost rows may come this many times more slowly than their neighbours."""


def last_hour(hours: Integers, rows: Integers) -> int:
    """The last of `hours`, which are sorted and have `rows` each, that does not hold strays.

    Only the last few rows can be strays: 20 (at most 5%), or 0.5% if that is more. One is a stray
    when it lies much further past the others than their pace explains.
    """
    total = int(rows.sum())
    few = max(min(20, total // 20), total // 200)
    after = total - rows.cumsum()
    anchor = int(np.argmax(after <= few))
    near = min(int(np.argmax(after <= 10 * few)), max(anchor - 2, 0))
    steps = np.diff(hours[near : anchor + 1])
    pace = steps.sum() / max(after[near] - after[anchor], 1)
    slack = max(_SLACK_HOURS, np.median(steps) if len(steps) else 0)
    allowed = slack + _SLOWER * pace * (after[anchor] - after[anchor:])
    return int(hours[anchor:][hours[anchor:] - hours[anchor] <= allowed][-1])


def first_hour(hours: Integers, rows: Integers) -> int:
    return -last_hour(-hours[::-1], rows[::-1])
