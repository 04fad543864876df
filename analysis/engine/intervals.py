"""Quantiles of the lift and of m₁ − m₀, over the plane of two standard normals.

A nearly linear function spans its 95% interval on the circle of radius 1.96. At low counts it
bends, and each tail is integrated along lines that cross it.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from liftwatch.analysis.engine.plane import BetaPlane, Plane
from liftwatch.analysis.engine.quadrature import Indices, in_blocks
from liftwatch.analysis.totals import Floats

_RADIUS = float(ndtri(0.975))
_TURNS = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_ANGLES = _TURNS - 0.15 * np.sin(2 * _TURNS)  # closer together where δ alone matters
_LINES = np.linspace(-2.55, 2.55, 7)[:, None, None]
_LINE_WEIGHTS = np.exp(-(_LINES**2) / 2) / np.exp(-(_LINES**2) / 2).sum()
_FIRST_KNOTS = np.array([0.0, 1.4, _RADIUS, 2.6, 4.0])[:, None, None, None]
_HALVINGS = 6
_OUTWARD = np.array([-1.0, 1.0, -1.0, 1.0])[:, None]


def interval_ends(plane: Plane | BetaPlane, bent: NDArray[np.bool_]) -> Floats:
    """The low and high ends of the lift, then those of the difference. `bent` marks rows."""

    def work(is_bent: int, rows: Indices) -> Floats:
        part = plane.rows(rows)
        lift, diff = part.at(_RADIUS * np.cos(_ANGLES)[:, None], _RADIUS * np.sin(_ANGLES)[:, None])
        ends = np.stack([lift.min(0), lift.max(0), diff.min(0), diff.max(0)])
        if not is_bent:
            return ends
        farthest = np.stack([lift.argmin(0), lift.argmax(0), diff.argmin(0), diff.argmax(0)])
        return _along_lines(part, _ANGLES[farthest], ends)

    return in_blocks(work, bent, lambda is_bent: 250 if is_bent else 100)


def share_above(plane: Plane, least: float) -> Floats:
    """The chance that the lift is above `least`, to about 5e-4."""
    first, second = _lattice()

    def work(_: int, rows: Indices) -> Floats:
        share: Floats = (plane.rows(rows).at(first, second)[0] > least).mean(0)
        return share

    return in_blocks(work, np.zeros(len(plane.origin), bool), lambda _: len(first))


def _along_lines(plane: Plane | BetaPlane, angle: Floats, rough: Floats) -> Floats:
    """The value that 2.5% of the plane is beyond, on parallel lines that head for each tail.

    A line is interpolated between knots, on a log-like scale that makes heavy tails straight.
    Twice it gains a knot where it crossed that value, and the value is found again.
    """
    cos, sin = np.cos(angle), np.sin(angle)
    logged = plane.link.BENDS  # its lifts stay above −1

    def log_lift(ends: Floats) -> Floats:
        if logged:
            ends[..., :2, :] = np.log1p(np.maximum(ends[..., :2, :], 1e-15 - 1))
        return ends

    rough = log_lift(rough)
    unit = _OUTWARD * np.repeat(rough[1::2] - rough[::2] + 1e-150, 2, axis=0) / 30

    def outward(distance: Floats) -> Floats:
        lift, diff = plane.at(distance * cos - _LINES * sin, distance * sin + _LINES * cos)
        diff[..., :2, :] = lift[..., :2, :]
        values: Floats = np.arcsinh(log_lift(diff) / unit)
        return values

    values = np.maximum.accumulate(outward(_FIRST_KNOTS))
    knots = np.broadcast_to(_FIRST_KNOTS, values.shape)
    low, high = values[2].min(0), values[2].max(0)
    end, crossings = _tail_value(knots, values, low, high)
    for _ in range(2):
        knots, values = _inserted(knots, crossings), _inserted(values, outward(crossings))
        end, crossings = _tail_value(knots, values, low, high)
    ends = np.sinh(end) * unit
    return np.concatenate([np.expm1(ends[:2]), ends[2:]]) if logged else ends


def _tail_value(knots: Floats, values: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The value from `low` to `high` that leaves the tail beyond it, and where lines cross it."""
    rises = np.maximum(np.diff(values, axis=0), 1e-150)
    per_rise = np.diff(knots, axis=0) / rises

    def crossing(value: Floats) -> Floats:
        climbed = np.minimum(np.maximum(value - values[:-1], 0), rises)
        distance: Floats = knots[0] + (climbed * per_rise).sum(0)
        return distance

    def excess(value: Floats) -> Floats:
        beyond: Floats = -ndtri((_LINE_WEIGHTS * ndtr(-crossing(value))).sum(0)) - _RADIUS
        return beyond

    under, over = excess(low), excess(high)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        found = excess(middle)
        short = found < 0
        low, under = np.where(short, middle, low), np.where(short, found, under)
        high, over = np.where(short, high, middle), np.where(short, over, found)
    value = low + (high - low) * np.clip(-under / np.maximum(over - under, 1e-12), 0, 1)
    return value, crossing(value)


def _inserted(rising: Floats, new: Floats) -> Floats:
    """`rising` with one more element along its first axis, still in order."""
    merged = np.concatenate([np.minimum(rising, new), new[None]])
    np.maximum(merged[1:], rising, out=merged[1:])
    return merged


@cache
def _lattice(count: int = 28_657) -> tuple[Floats, Floats]:
    """Fibonacci points of equal mass."""
    rank = np.arange(count)[:, None] + 0.5
    return ndtri(rank / count), ndtri(rank * (5**0.5 - 1) / 2 % 1)
