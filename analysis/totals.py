"""All that the statistics see of the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from liftwatch.analysis.histogram import Histogram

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

    @classmethod
    def stacked(cls, each: Sequence["Totals"]) -> Self:
        """The looks of one after those of the other."""
        return cls(*map(np.concatenate, zip(*(vars(own).values() for own in each), strict=True)))

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(values[index] for values in vars(self).values()))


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
    by_phase: Floats | None = None
    """`units` shaped (looks, phases, arms), in a staged launch."""


class Summary(NamedTuple):
    """A metric as the statistics see it, and as the view `arms` shows it."""

    totals: Totals
    total: Floats
    mean: Floats
    gradient: Sequence[Floats] = ()
    """How much each of a unit's values moves n times the mean; none for a quantile."""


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
    histogram: Histogram | None = None

    def of_mean(self) -> Summary:
        total = self.total[0]
        totals = Totals(self.n, self.converters[0], total, self.products[0, 0], self.absolute[0])
        return Summary(
            totals, total, total / np.where(self.n > 0, self.n, np.nan), [np.ones_like(total)]
        )

    def of_ratio(self) -> Summary:
        """Σy / Σx, whose variance by the delta method is that of the mean of (y − ratio · x) / x̄.

        It is too small where the denominator is within a few of its own errors of zero.
        """
        known = np.abs(self.total[1]) > 1e-12 * self.absolute[1]
        below = np.where(known, self.total[1], np.nan)
        ratio = self.total[0] / below
        variance = self.residual_squares(ratio) / below**2 * self.n / np.maximum(self.n - 1, 1)
        summary = self.of_estimate(ratio, variance, self.absolute[0] / np.abs(below), known)
        return summary._replace(gradient=[self.n / below, -ratio * self.n / below])

    def residual_squares(self, ratio: Floats) -> Floats:
        """Σ(y − ratio · x)² for the two values y and x, where `ratio` is Σy / Σx."""
        squares = self.products[0, 0] + ratio**2 * self.products[1, 1]
        residual = squares - 2 * ratio * self.products[0, 1]
        return np.where(residual > 1e-13 * squares, residual, 0)  # less is rounding

    def of_estimate(
        self, mean: Floats, variance: Floats, size: Floats, known: NDArray[np.bool_]
    ) -> Summary:
        """As the totals of units with that mean, variance of the mean and mean absolute value.

        Where it is not `known`, the statistics see no units at all.
        """
        n, converters = self.n, np.minimum(*self.converters)
        sums = (n, converters, n * mean, n * (n - 1) * variance, n * size)
        return Summary(Totals(*(np.where(known, each, 0) for each in sums)), self.total[0], mean)
