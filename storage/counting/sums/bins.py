"""What each look adds to the histogram of a quantile's rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from liftwatch.analysis.histogram import BIN_RATIO, Histogram
from liftwatch.analysis.totals import Floats
from liftwatch.storage.counting.arrays import Integers, is_first

_ONE = 10_000
"""The bin of the size 1. The smallest size, 1e-15, is some 7,000 below."""


class Bins(NamedTuple):
    look: Integers
    cell: Integers
    bin: Integers
    rows: Integers
    lowest: Floats
    highest: Floats

    @classmethod
    def of(cls, look: Integers, cell: Any, size: Floats) -> "Bins":
        steps = np.floor(np.log(np.maximum(np.abs(size), 1e-15)) / np.log(BIN_RATIO))
        bin = (np.sign(size) * (_ONE + steps)).astype(np.int64)
        return cls.merged([cls(look, cell.astype(np.int64), bin, np.ones_like(bin), size, size)])

    @classmethod
    def merged(cls, parts: Sequence["Bins"]) -> "Bins":
        """With one entry for each look, cell and bin."""
        every = cls(*map(np.concatenate, zip(*parts, strict=True)))
        keys = (every.look << 32) + (every.cell << 16) + every.bin
        order = keys.argsort()
        starts = np.flatnonzero(is_first(keys[order]))
        ways = zip((np.add, np.minimum, np.maximum), every[3:], strict=True)
        sums = [way.reduceat(column[order], starts) for way, column in ways]
        return cls._make([*(column[order[starts]] for column in every[:3]), *sums])

    def take(self, chosen: Any) -> "Bins":
        return Bins(*(column[chosen] for column in self))

    def at(self, looks: Integers) -> "Bins":
        """As what each of these `looks` adds to the one before it among them."""
        own = self.take(self.look <= looks.max(initial=0))
        return Bins.merged([own._replace(look=looks[looks.searchsorted(own.look)])])

    def histogram(self, first_look: int, arms: int, stratum: int | None) -> Histogram:
        """The earlier looks' rows go with the first. Without a `stratum`, of all together."""
        own = self if stratum is None else self.take(self.cell // arms == stratum)
        look = np.maximum(own.look - first_look, 0)
        return Histogram(*Bins.merged([own._replace(look=look, cell=own.cell % arms)]))
