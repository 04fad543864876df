"""The rows of a metric in bins that grow by half a percent, so that any quantile can be read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

BIN_RATIO = 1.005
"""A bin's largest size over its smallest, and so the most that a quantile can be off by."""

_CELLS_AT_ONCE = 2_000_000


class Quantiles(NamedTuple):
    """Each shaped (looks, arms, shares). NaN where an arm has no row."""

    value: Floats
    tied: Floats
    """The rows that are known to have exactly that value."""


@dataclass(frozen=True)
class Histogram:
    """What each look adds: one entry for each look, arm and bin. Looks are numbered from 0."""

    look: Integers
    arm: Integers
    bin: Integers
    """Rises with the values."""
    rows: Integers
    lowest: Floats
    highest: Floats

    def quantiles(self, shares: Floats) -> Quantiles:
        """The least value that each of `shares` of the rows so far do not exceed.

        A bin's rows are taken to lie evenly from its lowest to its highest, so ties are exact.
        """
        found = Quantiles(np.full(shares.shape, np.nan), np.zeros(shares.shape))
        for arm in np.unique(self.arm):
            for looks, rows, lowest, highest in self._so_far(arm, len(shares)):
                through = rows.cumsum(1)
                # The margin keeps 0.95 × 20 from being rounded up to 20.
                rank = np.ceil(shares[looks, arm] * through[:, -1:] - 1e-7).clip(1, through[:, -1:])
                bin = np.stack([(through < each[:, None]).sum(1) for each in rank.T], axis=1)
                n, last, low, high = (
                    np.take_along_axis(each, bin, 1) for each in (rows, through, lowest, highest)
                )
                low, high = (np.where(n > 0, end, np.nan) for end in (low, high))
                found.value[looks, arm] = high - (high - low) * (last - rank) / np.maximum(n - 1, 1)
                found.tied[looks, arm] = n * (low == high)
        return found

    def _so_far(self, arm: int, looks: int) -> Iterator[tuple[slice, Floats, Floats, Floats]]:
        """Each bin's rows, lowest and highest value, shaped (looks, bins), some looks at a time."""
        own = np.flatnonzero(self.arm == arm)
        own = own[np.argsort(self.look[own], kind="stable")]
        bins, column = np.unique(self.bin[own], return_inverse=True)
        parts = ((self.rows, np.add), (self.lowest, np.minimum), (self.highest, np.maximum))
        empty = np.array([0, np.inf, -np.inf])[:, None, None]
        before, step = empty[:, 0], max(1, _CELLS_AT_ONCE // len(bins))
        for start in range(0, looks, step):
            block = np.tile(empty, (1, min(step, looks - start), len(bins)))
            added = slice(*np.searchsorted(self.look[own], [start, start + step]))
            for plane, carried, (values, merge) in zip(block, before, parts, strict=True):
                plane[self.look[own[added]] - start, column[added]] = values[own[added]]
                plane[0] = merge(plane[0], carried)
                merge.accumulate(plane, axis=0, out=plane)
            before = block[:, -1]
            yield slice(start, start + step), block[0], block[1], block[2]
