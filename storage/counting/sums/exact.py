"""The exact sums and cross-products of a metric's values, and the moments that they give.

They lie along one axis: for each value its converters, then each total, then each sum of absolute
values, and then the product of each pair.
"""

from itertools import combinations_with_replacement

import numpy as np

from liftwatch.analysis.histogram import Histogram
from liftwatch.analysis.totals import Moments
from liftwatch.storage.counting.arrays import Integers
from liftwatch.storage.counting.sums.decimals import Decimals
from liftwatch.storage.counting.sums.spells import Spells


def exact_gains(spells: Spells, shape: tuple[int, int]) -> Decimals:
    """Shaped (sums, slots, cells)."""

    def gains(digits: Integers) -> Integers:
        each = [spells.gains(digit, shape[0] * shape[1]) for digit in digits]
        return np.array(each).reshape(-1, 1, *shape)

    values = spells.values
    terms = [
        *(Decimals.whole(floats != 0) for floats in spells.floats),
        *values,
        *(value.map(np.abs) for value in values),
    ]
    sums = [term.map(gains) for term in terms]
    sums += [(values[i] * values[j]).map(gains) for i, j in _pairs(len(values))]
    return Decimals.joined(sums, axis=-3)


def moments_of(n: Integers, exact: Decimals, values: int, histogram: Histogram | None) -> Moments:
    """`n` is shaped (looks, arms), and `exact` (sums, looks, arms).

    A product is Σ(a − ā)(b − b̄) = (n Σab − Σa Σb) / n. Nothing is rounded before the division.
    """
    pairs, exact = _pairs(values), exact.tidy()
    sums = exact.take(range(3 * values), axis=1).floats()
    a, b = (exact.take(np.add(side, values), axis=1).tidy() for side in zip(*pairs, strict=True))
    raw = exact.take(range(3 * values, 3 * values + len(pairs)), axis=1)
    centred = (raw * Decimals.whole(n[None]).tidy() + (a * b).times(-1)).tidy().floats()
    converters, totals, absolute = map(list, np.split(sums, 3))
    products = dict(zip(pairs, centred / np.maximum(n, 1), strict=True))
    return Moments(n.astype(float), converters, totals, absolute, products, histogram)


def _pairs(values: int) -> list[tuple[int, int]]:
    return list(combinations_with_replacement(range(values), 2))
