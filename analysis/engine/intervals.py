"""Quantiles of the lift and of m₁ − m₀, from a pair's table.

Two independent standard normals are mapped to the posterior: the first to δ, the second to β
given δ. Over that plane a nearly linear function spans its 95% interval on the circle of radius
1.96. At low counts it bends, and the tail is integrated along lines that cross it.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from liftwatch.analysis.engine.likelihoods import Likelihood
from liftwatch.analysis.engine.pairs import Table
from liftwatch.analysis.engine.quadrature import Indices, in_blocks, running_integral
from liftwatch.analysis.totals import Floats

_TAIL = 0.025
_RADIUS = -float(ndtri(_TAIL))
_TURNS = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_ANGLES = _TURNS - 0.15 * np.sin(2 * _TURNS)  # closer together where δ alone matters
_LINES = np.linspace(-2.55, 2.55, 7)[:, None, None]
_LINE_WEIGHTS = np.exp(-(_LINES**2) / 2) / np.exp(-(_LINES**2) / 2).sum()
_FIRST_KNOTS = np.array([0.2, 1.4, _RADIUS, 2.6, 4.0])[:, None, None, None]
# Of the lift's low and high ends, then the difference's.
_OUTWARD = np.array([-1.0, 1.0, -1.0, 1.0])[:, None]
_OF_LIFT = np.array([True, True, False, False])[:, None]


@dataclass(frozen=True)
class Plane:
    """The map from two standard normals to the lift and the difference. Rows are the last axis."""

    columns: Floats
    """Shaped (6, rows, nodes): δ's normal score, δ, its derivative, and β's three parameters."""
    link: Likelihood
    origin: Floats

    @classmethod
    def of(cls, table: Table, link: Likelihood, origin: Floats) -> "Plane":
        below = running_integral(len(table.mass)) @ table.mass
        score = ndtri(np.maximum.accumulate(np.clip(below, 1e-12, 1 - 1e-12)))
        slope = np.exp(score * score / -2) * table.spacing / (np.sqrt(2 * np.pi) * table.mass)
        score[0], score[-1] = -9, 9
        mean, variance, third = table.beta
        variance = np.maximum(variance, 1e-100)
        deviation = np.sqrt(variance)
        columns = [score, table.delta, slope, mean, deviation, third / (variance * deviation)]
        return cls(np.stack([column.T for column in columns]), link, origin)

    def rows(self, index: Indices) -> "Plane":
        return Plane(self.columns[:, index], self.link, self.origin[index])

    def at(self, first: Floats, second: Floats) -> tuple[Floats, Floats]:
        """δ follows a monotone cubic between the nodes."""
        flat = self.columns.reshape(len(self.columns), -1)
        apart = 32.0 * np.arange(len(self.origin))  # lets one search serve all rows
        cell = np.searchsorted((self.columns[0] + apart[:, None]).ravel(), (first + apart).T).T
        left, right = flat.take(cell - 1, axis=1), flat.take(cell, axis=1)
        gap, length = right[0] - left[0], right[1] - left[1]
        t = (first - left[0]) / gap
        start, end = (np.minimum(side[2] * gap / length, 3) - 1 for side in (left, right))
        part = t + t * (1 - t) * (start - t * (start + end))
        mean, deviation, skew = left[3:] + part * (right[3:] - left[3:])
        beta, half = mean + deviation * _log_gamma(second, skew), (left[1] + part * length) / 2
        control = self.link.mean(beta - half)
        diff = self.link.mean(beta + half) - control
        return diff / np.maximum(np.abs(control + self.origin), 1e-150), diff


def interval_ends(plane: Plane, *, skewed: bool) -> Floats:
    """The low and high ends of the lift, then those of the difference."""
    lift, diff = plane.at(_RADIUS * np.cos(_ANGLES)[:, None], _RADIUS * np.sin(_ANGLES)[:, None])
    if not skewed:
        return np.stack([lift.min(0), lift.max(0), diff.min(0), diff.max(0)])
    angle = _ANGLES[np.stack([lift.argmin(0), lift.argmax(0), diff.argmin(0), diff.argmax(0)])]

    def work(_: int, rows: Indices) -> Floats:
        return _along_lines(plane.rows(rows), angle[:, rows])

    return in_blocks(work, np.zeros(angle.shape[1], bool), lambda _: 200)


def share_above(plane: Plane, least: float) -> Floats:
    """The chance that the lift is above `least`, to about 2e-4."""
    first, second = _lattice()

    def work(_: int, rows: Indices) -> Floats:
        share: Floats = (plane.rows(rows).at(first, second)[0] > least).mean(0)
        return share

    return in_blocks(work, np.zeros(len(plane.origin), bool), lambda _: len(first))


def _along_lines(plane: Plane, angle: Floats) -> Floats:
    """The value that 2.5% of the plane exceeds, on parallel lines that head for each tail.

    Each line is interpolated between knots, and gains a knot wherever it last crossed that value.
    """
    cos, sin = np.cos(angle), np.sin(angle)
    straighten, restore = (_log_ratio, np.expm1) if plane.link.BENDS else (np.arcsinh, np.sinh)

    def outward(distance: Floats) -> Floats:
        lift, diff = plane.at(distance * cos - _LINES * sin, distance * sin + _LINES * cos)
        # A ratio's tail is far straighter on a log scale.
        return _OUTWARD * np.where(_OF_LIFT, straighten(lift), diff)

    values = np.maximum.accumulate(outward(_FIRST_KNOTS))
    knots = np.broadcast_to(_FIRST_KNOTS, values.shape)
    low, high = values[2].min(0), values[2].max(0)
    end, crossings = _tail_value(knots, values, low, high)
    for _ in range(2):
        knots, values = _inserted(knots, crossings), _inserted(values, outward(crossings))
        end, crossings = _tail_value(knots, values, low, high)
    end = _OUTWARD * end
    return np.concatenate([restore(end[:2]), end[2:]])


def _log_ratio(lift: Floats) -> Floats:
    return np.log1p(np.maximum(lift, 1e-15 - 1))


def _tail_value(knots: Floats, values: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The value from `low` to `high` that leaves the tail beyond it, and where lines cross it."""
    lengths, rises = np.diff(knots, axis=0), np.maximum(np.diff(values, axis=0), 1e-150)

    def crossing(value: Floats) -> Floats:
        climbed = np.minimum(np.maximum(value - values[:-1], 0), rises)
        distance: Floats = knots[0] + (climbed * per_rise).sum(0)
        return distance

    def excess(value: Floats) -> Floats:
        return -ndtri((_LINE_WEIGHTS * ndtr(-crossing(value))).sum(0)) - _RADIUS

    per_rise = lengths / rises
    under, over = excess(low), excess(high)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        found = excess(middle)
        short = found < 0
        low, under = np.where(short, middle, low), np.where(short, found, under)
        high, over = np.where(short, high, middle), np.where(short, over, found)
    value = low + (high - low) * np.clip(-under / np.maximum(over - under, 1e-12), 0, 1)
    return value, crossing(value)


_HALVINGS = 7


def _inserted(rising: Floats, new: Floats) -> Floats:
    """`rising` with one more element along its first axis, still in order."""
    merged = np.concatenate([np.minimum(rising, new), new[None]])
    np.maximum(merged[1:], rising, out=merged[1:])
    return merged


def _log_gamma(score: Floats, skew: Floats) -> Floats:
    """The standardised quantile of ±log Gamma with this skew, after Wilson and Hilferty.

    That is β's exact shape when conversion is rare (or nearly certain), where it is least normal.
    """
    bend = np.clip(skew / -np.minimum(1 + skew * skew / 5, 1.13), -1.5, 1.5) + 1e-30  # 1/√shape
    square = bend * bend
    root = np.log1p(np.maximum(bend * score / 3 - square / 9, -0.95))
    return (3 * root / bend + bend * (0.5 + square / 12)) / np.sqrt(1 + square * (0.5 + square / 6))


@cache
def _lattice(count: int = 28_657) -> tuple[Floats, Floats]:
    """Fibonacci points of equal mass."""
    place = np.arange(count)[:, None] + 0.5
    return ndtri(place / count), ndtri(place * (5**0.5 - 1) / 2 % 1)
