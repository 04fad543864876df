"""A pair's posterior as a function of two independent standard normals.

The first gives δ, through its quantiles. The second gives β, given δ.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from liftwatch.analysis.engine.likelihoods import Likelihood
from liftwatch.analysis.engine.pairs import Table
from liftwatch.analysis.engine.quadrature import Indices, running_integral
from liftwatch.analysis.totals import Floats

_ROW_GAP = 32.0  # added to the scores of each row in turn, so that one search serves all rows


@dataclass(frozen=True)
class Plane:
    columns: Floats
    """At each node of each row: δ's normal score, δ, dscore/dδ, and three moments of β."""
    keys: Floats
    """The scores, made to rise from row to row."""
    offsets: Floats
    """What was added to each row's scores."""
    link: Likelihood
    origin: Floats

    @classmethod
    def of(cls, table: Table, link: Likelihood, origin: Floats) -> "Plane":
        below = running_integral(len(table.mass)) @ table.mass
        score = ndtri(np.maximum.accumulate(np.clip(below, 1e-12, 1 - 1e-12)))
        slope = np.exp(score * score / 2) * np.sqrt(2 * np.pi) * table.mass / table.spacing
        score[0], score[-1] = -9, 9
        mean, variance, third = table.beta
        deviation = np.sqrt(variance := np.maximum(variance, 1e-40))
        skew = np.clip(third / (variance * deviation), -2, 2)
        columns = [score, table.delta, slope, mean, deviation, skew]
        offsets = _ROW_GAP * np.arange(len(origin), dtype=np.float64)
        flat = np.stack([column.T for column in columns]).reshape(len(columns), -1)
        return cls(flat, (score + offsets).T.ravel(), offsets, link, origin)

    @classmethod
    def joined(cls, planes: Sequence["Plane"]) -> "Plane":
        starts = np.cumsum([0, *(_ROW_GAP * len(plane.origin) for plane in planes[:-1])])
        return cls(
            np.hstack([plane.columns for plane in planes]),
            np.hstack([plane.keys + start for plane, start in zip(planes, starts, strict=True)]),
            np.hstack([plane.offsets + start for plane, start in zip(planes, starts, strict=True)]),
            planes[0].link,
            np.hstack([plane.origin for plane in planes]),
        )

    def rows(self, index: Indices) -> "Plane":
        return replace(self, offsets=self.offsets[index], origin=self.origin[index])

    def at(self, first: Floats, second: Floats) -> tuple[Floats, Floats]:
        """The lift and the difference at these points. Rows are the last axis."""
        cell = np.searchsorted(self.keys, (first + self.offsets).T).T
        left, right = self.columns.take(cell - 1, axis=1), self.columns.take(cell, axis=1)
        gap, length = np.maximum(right[0] - left[0], 1e-12), right[1] - left[1]
        secant = gap / length
        part = _inverse_cubic((first - left[0]) / gap, left[2] / secant, right[2] / secant)
        mean, deviation, skew = left[3:] + part * (right[3:] - left[3:])
        beta, half = mean + deviation * _log_gamma(second, skew), (left[1] + part * length) / 2
        control = self.link.mean(beta - half)
        diff = self.link.mean(beta + half) - control
        return diff / np.maximum(np.abs(control + self.origin), 1e-150), diff


@dataclass(frozen=True)
class BetaPlane:
    """The same for two independent Beta arms, through their exact but slow quantiles.

    It serves where converters and the rest are both few, and β given δ is no log-gamma.
    """

    link: Likelihood
    """Shaped (2, 1, rows)."""
    origin: Floats

    def rows(self, index: Indices) -> "BetaPlane":
        return BetaPlane(self.link.rows(index), self.origin[index])

    def at(self, first: Floats, second: Floats) -> tuple[Floats, Floats]:
        control, treatment = (
            betaincinv(x[0], (n - x)[0], ndtr((second + side * first) / np.sqrt(2)))
            for x, n, side in zip(self.link.x, self.link.n, (-1, 1), strict=True)
        )
        return (treatment - control) / np.maximum(control, 1e-150), treatment - control


def _inverse_cubic(height: Floats, start: Floats, end: Floats) -> Floats:
    """Where the cubic from (0, 0) to (1, 1), with these slopes at its ends, has this height."""
    start, end = np.clip(start, 0.05, 3), np.clip(end, 0.05, 3)
    tilted = height * np.sqrt(end / start)
    x = tilted / (1 - height + tilted)
    cube = start + end - 2
    square = 1 - start - cube
    value, slope = x * (start + x * (square + x * cube)), start + x * (2 * square + 3 * x * cube)
    closer: Floats = np.clip(x - (value - height) / np.maximum(slope, 0.05), 0, 1)
    return closer


def _log_gamma(score: Floats, skew: Floats) -> Floats:
    """The standardised quantile of ±log Gamma with this skew, after Wilson and Hilferty.

    With b = 1/√shape it is 3 log(1 + b·score/3 − b²/9)/b, centred and scaled. It is rough below a
    shape of about one, and b is cut at 1.5.
    That is β's exact shape when conversion is rare (or nearly certain), where it is least normal.
    """
    bend = np.clip(skew / -np.minimum(1 + skew * skew / 5, 1.13), -1.5, 1.5) + 1e-30  # 1/√shape
    square = bend * bend
    root = np.log1p(np.maximum(bend * score / 3 - square / 9, -0.95))
    centred: Floats = 3 * root / bend + bend * (0.5 + square / 12)
    return centred / np.sqrt(1 + square * (0.5 + square / 7))
