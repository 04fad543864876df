"""Quantiles of m₁ − m₀ and of the lift, from a pair's table.

Two independent standard normals are mapped to the posterior: the first to δ, the second to β
given δ. A quantile is then an order statistic over fixed points of that plane.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import digamma, gammaincinv, ndtr, ndtri, polygamma

from liftwatch.analysis.engine.likelihoods import Likelihood
from liftwatch.analysis.engine.pairs import Table
from liftwatch.analysis.engine.quadrature import Indices, in_blocks, running_integral
from liftwatch.analysis.totals import Floats

_MAX_SKEW = 1.7


@dataclass(frozen=True)
class Points:
    first: Floats
    """In rising order."""
    second: Floats
    """Polynomials in β's skew, one a column, that give each point's β in standard deviations."""
    rank: int = 0
    """How many points lie beyond an end of the 95% interval."""


@cache
def circle() -> Points:
    """Points at radius 1.96, over which a nearly linear function spans its 95% interval."""
    angles = np.linspace(np.pi, 0, 17)
    angles = np.concatenate([angles[:1], np.outer(angles[1:-1], [1, -1]).ravel(), angles[-1:]])
    first, second = ndtri(0.975) * np.cos(angles), ndtri(0.975) * np.sin(angles)
    return Points(first, np.stack([(second**2 - 1) / 6, second]))


@cache
def lattice(rank: int, hole: float = 0.0) -> Points:
    """Points of equal mass, for any function. Those within `hole` of the middle are left out."""
    count = 20 * (2 * rank + 1)
    place = np.arange(count) - (count - 1) / 2
    first = ndtri(0.5 + place / count)
    second = ndtri((np.abs(place) * (5**0.5 - 1) / 2) % 1)  # the same when the arms swap
    kept = np.hypot(first, second) >= hole
    return Points(first[kept], _log_gamma_quantiles(second[kept]), rank)


def interval_ends(table: Table, points: Points, link: Likelihood, origin: Floats) -> Floats:
    """The low and high ends of the lift, then those of the difference."""

    def ends(lift: Floats, diff: Floats) -> Floats:
        both = np.sort([lift, diff])[..., [points.rank, -1 - points.rank]]
        return both.transpose(0, 2, 1).reshape(4, -1)

    return _over_points(table, points, link, origin, ends)


def share_above(table: Table, link: Likelihood, origin: Floats, least: float) -> Floats:
    """The chance that the lift is above `least`."""
    return _over_points(table, lattice(500), link, origin, lambda lift, _: (lift > least).mean(1))


def _over_points(table, points, link, origin, summarise) -> Floats:
    columns = _columns(table)

    def work(_: int, rows: Indices) -> Floats:
        delta, beta = _transport(columns[:, rows], points)
        control = link.mean(beta - delta / 2)
        diff = link.mean(beta + delta / 2) - control
        return summarise(diff / np.maximum(np.abs(control + origin[rows, None]), 1e-150), diff)

    return in_blocks(work, np.zeros(len(origin), bool), lambda _: 2 * len(points.first))


def _columns(table: Table) -> Floats:
    """At each node: its normal score, δ, dδ/dscore, and β's mean, deviation and skew."""
    below = running_integral(len(table.mass)) @ table.mass
    score = ndtri(np.maximum.accumulate(np.clip(below, 1e-12, 1 - 1e-12)))
    slope = np.exp(-score * score / 2) / np.sqrt(2 * np.pi) * table.spacing / table.mass
    score[0], score[-1] = -8, 8
    beta = table.beta
    mean = table.given_delta(beta.mean)
    apart = beta.mean - mean[:, None]
    variance = table.given_delta(beta.variance + apart * apart)
    own = beta.skew * beta.variance * np.sqrt(beta.variance)
    deviation = np.sqrt(variance)
    skew = table.given_delta(own + apart * (3 * beta.variance + apart * apart)) / (
        variance * deviation
    )
    columns = [score, table.delta, slope, mean, deviation, np.clip(skew, -_MAX_SKEW, _MAX_SKEW)]
    return np.stack([column.T for column in columns])


def _transport(columns: Floats, points: Points) -> tuple[Floats, Floats]:
    """δ and β at the points, shaped (rows, points). δ follows a monotone cubic in each cell."""
    _, rows, nodes = columns.shape
    in_cell = np.diff(np.searchsorted(points.first, columns[0]))
    cells = np.arange(rows * nodes).reshape(rows, nodes)[:, :-1]
    cell = np.repeat(cells.ravel(), in_cell.ravel()).reshape(rows, -1)
    flat = columns.reshape(len(columns), -1)
    left, right = flat.take(cell, axis=1), flat.take(cell + 1, axis=1)
    gap, length = right[0] - left[0], right[1] - left[1]
    t = (points.first - left[0]) / gap
    start, end = (np.minimum(side[2] * gap / length, 3) - 1 for side in (left, right))
    part = t + t * (1 - t) * (start - t * (start + end))
    mean, deviation, skew = left[3:] + part * (right[3:] - left[3:])
    standard = points.second[0]
    for coefficient in points.second[1:]:
        standard = standard * skew + coefficient
    return left[1] + part * length, mean + deviation * standard


def _log_gamma_quantiles(score: Floats) -> Floats:
    """Standardised quantiles of ±log Gamma at these normal scores, as polynomials in its skew.

    That is β's exact shape when conversion is rare (or nearly certain), where it is least normal.
    """
    shape = np.array([0.4, 0.7, 1.5, 5, 50])[:, None]
    deviation = np.sqrt(polygamma(1, shape))
    skew = (polygamma(2, shape) / deviation**3).ravel()
    left, right = (
        (np.log(gammaincinv(shape, ndtr(side * score))) - digamma(shape)) / deviation * side
        for side in (1, -1)
    )
    return np.polyfit(np.concatenate([skew, -skew]), np.concatenate([left, right]), 7)
