"""All that the statistics see of the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Totals:
    """One metric's cumulative totals, each shaped (looks, arms), control first."""

    n: Floats
    converters: Floats
    """Units whose value is not zero."""
    total: Floats
    m2: Floats
    """Sum of squared distances from the arm's mean."""
    absolute: Floats
    """Sum of the units' absolute values."""

    @classmethod
    def from_counts(cls, units: ArrayLike, converters: ArrayLike) -> Self:
        n, x = np.asarray(units, np.float64), np.asarray(converters, np.float64)
        return cls(n=n, converters=x, total=x, m2=x * (n - x) / np.maximum(n, 1), absolute=x)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))


@dataclass(frozen=True)
class Enrolment:
    """Who had enrolled at each look, whatever the metric."""

    units: Floats
    """Shaped (looks, arms), by first arm. Includes units that later left."""
    in_several_arms: Floats
    """Shaped (looks,)."""
    elapsed: Floats | None
    """Seconds from the first enrolment to each look; None without a time column."""
    ended: NDArray[np.bool_] | None = None
    """Shaped (looks,): `end` has passed and the windows have closed. None means never."""


@dataclass(frozen=True)
class Moments:
    """The cumulative sums of a metric's values per unit. Each array is shaped (looks, arms)."""

    n: Floats
    converters: Sequence[Floats]
    """For each value, as are `total` and `absolute`."""
    total: Sequence[Floats]
    absolute: Sequence[Floats]
    products: Mapping[tuple[int, int], Floats]
    """For values i ≤ j, the sum of the products of their distances from the arm's means."""

    def of_value(self, i: int) -> Totals:
        return Totals(
            self.n, self.converters[i], self.total[i], self.products[i, i], self.absolute[i]
        )
