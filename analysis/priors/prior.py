"""A prior on the effect: a weighted set of normal scales. Neither numpy nor pydantic here."""

import math
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Prior:
    """`sd` is the standard deviation of the log ratio between two arms; `weights` sum to one."""

    sd: tuple[float, ...]
    weights: tuple[float, ...]

    def scaled(self, factor: float) -> "Prior":
        """The same shape, with effects `factor` times as large."""
        return Prior(tuple(sd * factor for sd in self.sd), self.weights)

    def within(self, share: float) -> float:
        """The absolute log ratio that `share` of effects stay under."""

        def covered(size: float) -> float:
            parts = zip(self.sd, self.weights, strict=True)
            return sum(weight * math.erf(size / sd / math.sqrt(2)) for sd, weight in parts)

        return solve(covered, share, min(self.sd) * 1e-9, max(self.sd) * 10)


DEFAULT_PRIOR = Prior(sd=(0.003, 0.015, 0.06, 0.25, 1.0), weights=(0.35, 0.25, 0.22, 0.16, 0.02))


def solve(rising: Callable[[float], float], target: float, low: float, high: float) -> float:
    """Bisection on a log scale."""
    for _ in range(50):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if rising(middle) < target else (low, middle)
    return high
