"""Log likelihoods of the form x·θ − n·K(θ), where K′(θ) is the mean. Exact for |θ| < 300."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from liftwatch.analysis.totals import Floats

_EXP_LIMIT = 300.0  # far outside any posterior, and safe to square


class Local(NamedTuple):
    """A likelihood at one θ."""

    mean: Floats
    rate: Floats
    """The mean's derivative."""
    slope: Floats
    curvature: Floats
    """Minus the second derivative, so never negative."""


@dataclass(frozen=True)
class Likelihood(ABC):
    BENDS: ClassVar[bool] = True
    """Whether the mean is a curved function of θ, so that posteriors are skewed."""

    x: Floats
    n: Floats
    peak: Floats
    """A finite θ near the maximum. `log` is measured from it, which keeps digits at any count."""

    @classmethod
    @abstractmethod
    def of(cls, x: Floats, n: Floats) -> Self: ...

    @staticmethod
    @abstractmethod
    def mean(theta: Floats) -> Floats: ...

    @abstractmethod
    def log(self, theta: Floats) -> Floats: ...

    @abstractmethod
    def at(self, theta: Floats) -> Local: ...

    @staticmethod
    @abstractmethod
    def bends(local: Local) -> tuple[Floats | float, Floats | float]:
        """The mean's second and third derivatives, each divided by its first."""

    def map(self, change: Callable[[Floats], Floats]) -> Self:
        """The same likelihood with each array indexed or reshaped."""
        return type(self)(change(self.x), change(self.n), change(self.peak))

    def rows(self, index: object) -> Self:
        return self.map(lambda values: values[..., index])  # type: ignore[index]


class Binomial(Likelihood):
    """x converters among n units; θ is the log odds, and K = log(1 + exp θ)."""

    @classmethod
    def of(cls, x: Floats, n: Floats) -> Self:
        return cls(x, n, np.log(x + 0.5) - np.log(n - x + 0.5))

    @staticmethod
    def mean(theta: Floats) -> Floats:
        mean: Floats = 1 / (1 + np.exp(_bounded(-theta)))
        return mean

    def log(self, theta: Floats) -> Floats:
        # Counting the rarer outcome avoids a difference of nearly equal numbers.
        common = self.peak > 0
        rare = np.where(common, self.n - self.x, self.x)
        step = (theta - self.peak) * np.where(common, -1.0, 1.0)
        share = self.mean(-np.abs(self.peak))
        capped = _bounded(step)
        growth = np.log1p(share * np.expm1(capped)) + _excess(step)
        log: Floats = rare * step - self.n * growth
        return log

    def at(self, theta: Floats) -> Local:
        odds = np.exp(_bounded(theta))
        rest = 1 / (1 + odds)
        mean = odds * rest
        rate = mean * rest
        return Local(mean, rate, self.x * rest - (self.n - self.x) * mean, self.n * rate)

    @staticmethod
    def bends(local: Local) -> tuple[Floats, Floats]:
        return 1 - 2 * local.mean, 1 - 6 * local.rate


class Poisson(Likelihood):
    """A count x over an exposure n; θ is the log mean, and K = exp θ."""

    @classmethod
    def of(cls, x: Floats, n: Floats) -> Self:
        return cls(x, n, np.log((x + 0.5) / (n + 0.5)))

    @staticmethod
    def mean(theta: Floats) -> Floats:
        return np.exp(_bounded(theta))

    def log(self, theta: Floats) -> Floats:
        step = theta - self.peak
        return self.x * step - self.n * np.exp(self.peak) * np.expm1(_bounded(step))

    def at(self, theta: Floats) -> Local:
        mean = self.mean(theta)
        expected = self.n * mean
        return Local(mean, mean, self.x - expected, expected)

    @staticmethod
    def bends(local: Local) -> tuple[float, float]:
        return 1.0, 1.0


class Normal(Likelihood):
    """An observation x/n with precision n; θ is the mean, and K = θ²/2."""

    BENDS = False

    @classmethod
    def of(cls, x: Floats, n: Floats) -> Self:
        return cls(x, n, x / np.where(n > 0, n, 1))

    @staticmethod
    def mean(theta: Floats) -> Floats:
        return theta

    def log(self, theta: Floats) -> Floats:
        step = theta - self.peak
        return step * (self.x - self.n * self.peak - self.n / 2 * step)

    def at(self, theta: Floats) -> Local:
        return Local(theta, np.ones(()), self.x - self.n * theta, self.n)

    @staticmethod
    def bends(local: Local) -> tuple[float, float]:
        return 0.0, 0.0


LOGISTIC = Binomial(np.ones((1, 1)), np.full((1, 1), 2.0), np.zeros((1, 1)))
"""The Logistic(0, 1) density, as one converter among two units."""


def _bounded(exponent: Floats) -> Floats:
    return np.minimum(np.maximum(exponent, -_EXP_LIMIT), _EXP_LIMIT)  # quicker than np.clip


def _excess(exponent: Floats) -> Floats | float:
    return np.maximum(exponent - _EXP_LIMIT, 0) if exponent.max(initial=0) > _EXP_LIMIT else 0.0
