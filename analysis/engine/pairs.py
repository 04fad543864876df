"""The posterior of two arms, tabulated over their difference δ = θ₁ − θ₀.

At each δ the baseline β = (θ₀ + θ₁)/2 is integrated out. One grid serves all the scales of the
prior, and has a node at zero, where `prob` and `risk` split.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from liftwatch.analysis.engine.curves import Curve, Integral
from liftwatch.analysis.engine.likelihoods import Likelihood
from liftwatch.analysis.engine.modes import joint_mode
from liftwatch.analysis.engine.quadrature import (
    Indices,
    Stretch,
    in_blocks,
    node_count,
    normalised,
    reach,
    running_integral,
)
from liftwatch.analysis.totals import Floats

_DEPTH = 16.0  # the grid ends where the log density has dropped this far
_SIDES = np.array([-1.0, 1.0])[:, None, None]


@dataclass(frozen=True)
class Pairs:
    """Rows of two arms each, with their prior."""

    arms: Likelihood
    """Shaped (2, 1, rows)."""
    sd: Floats
    """Of δ, shaped (scales, 1)."""
    log_weights: Floats
    """Of the scales, shaped (scales, rows or 1)."""
    baseline: Sequence[Likelihood]
    """The factors of β's prior."""
    among_others: bool = False
    """With other arms, β's prior differs by scale and row, and `log_weights` are posterior."""

    def rows(self, index: Indices) -> "Pairs":
        weights, baseline = self.log_weights, self.baseline
        if self.among_others:
            weights, baseline = weights[:, index], [prior.rows(index) for prior in baseline]
        return Pairs(self.arms.rows(index), self.sd, weights, baseline, self.among_others)

    def given(self, delta: Floats) -> Curve:
        """The density of β at each δ."""
        control, treatment = self.arms.map(lambda v: v[0]), self.arms.map(lambda v: v[1])
        return Curve([control, treatment], [-delta / 2, delta / 2], self.baseline)


@dataclass(frozen=True)
class Table:
    """The posterior on a grid shaped (nodes, rows)."""

    delta: Floats
    spacing: Floats
    zero: Indices
    """The node where δ is zero, or the end that is nearest to it."""
    mass: Floats
    shares: Floats
    """Each part's share of the mass at a node, shaped (nodes, parts, rows) like `beta`."""
    beta: Integral

    def given_delta(self, values: Floats) -> Floats:
        """The average over the parts, which are the scales if β's prior differs by scale."""
        return values[:, 0] if values.shape[1] == 1 else (self.shares * values).sum(1)

    def split_at_zero(self, values: Floats | float) -> tuple[Floats, Floats]:
        """E[values · (δ < 0)] and E[values · (δ > 0)]."""
        count, weighted = len(self.mass), self.mass * values
        below = running_integral(count).T[:, self.zero]
        return (below * weighted).sum(0), ((1 - below) * weighted).sum(0)


def tabulate(
    pairs: Pairs, read: Callable[[Table, Indices], Floats], *, skewed: bool, step: float
) -> Floats:
    """What `read(table, rows)` takes from the posteriors of all rows.

    `skewed` says that counts are too low for normal tails. `step` is the grid's spacing, in
    about the local standard deviation; the error of a probability is near (step/1.5)⁸.
    """
    peaks = _Peaks.of(pairs)
    stretch, low, high = _span(pairs, peaks, skewed)
    first, last, zero = (stretch.position(point) for point in (low, high, np.zeros(1)))
    ridge = peaks.ridge if pairs.among_others else peaks.of_likeliest(peaks.ridge)

    def work(count: int, rows: Indices) -> Floats:
        spacing = (last[rows] - first[rows]) / (count - 2)
        middle = (first[rows] + last[rows]) / 2
        offset = np.round((zero[rows] - middle) / spacing)
        u = zero[rows] + spacing * (np.arange(count)[:, None] - count // 2 - offset)
        delta, derivative = stretch.rows(rows).points(u)
        zero_node = np.clip(count // 2 + offset, 0, count - 1).astype(np.intp)
        table = _table(pairs.rows(rows), ridge[..., rows], delta, derivative * spacing, zero_node)
        return read(table, rows)

    return in_blocks(work, node_count((last - first) / step + 1), lambda n: n * ridge.shape[1])


@dataclass(frozen=True)
class _Peaks:
    """A normal approximation under each scale, shaped (scales, rows)."""

    delta: Floats
    width: Floats
    height: Floats
    deficit: Floats
    """How far the scale's log weight is behind the likeliest one's."""
    ridge: Floats
    """The intercept and the slope of the likeliest β as a function of δ."""

    @classmethod
    def of(cls, pairs: Pairs) -> "_Peaks":
        mode = joint_mode(pairs.arms, pairs.baseline, pairs.sd)
        delta, beta = mode.theta[1] - mode.theta[0], mode.theta.mean(0)
        (h0, h1), shared = mode.arms.curvature, mode.baseline_curvature
        across = h0 + h1 + shared
        width = (pairs.sd**-2 + (h0 * h1 + shared * (h0 + h1) / 4) / across) ** -0.5
        height = pairs.given(delta).log(beta) - (delta / pairs.sd) ** 2 / 2
        weight = pairs.log_weights
        if not pairs.among_others:
            weight = weight + height + np.log(width / pairs.sd / np.sqrt(across))
        slope = np.broadcast_to((h0 - h1) / 2 / across, beta.shape)
        ridge = np.stack([beta - slope * delta, slope])
        return cls(delta, width, height, weight.max(0) - weight, ridge)

    def of_likeliest(self, values: Floats) -> Floats:
        return np.take_along_axis(values, self.deficit.argmin(0)[None, None], axis=1)


def _span(pairs: Pairs, peaks: _Peaks, skewed: bool) -> tuple[Stretch, Floats, Floats]:
    """A map that resolves every scale that matters, and the two ends of the grid."""
    depth = np.maximum(_DEPTH - peaks.deficit, 1)
    distance = peaks.width * np.sqrt(2 * depth)

    def drop_and_fall(distance: Floats) -> tuple[Floats, Floats]:
        delta = peaks.delta + _SIDES * distance
        curve = pairs.given(delta)
        beta, (control, treatment, *_), step, _ = curve.climb(
            peaks.ridge[0] + peaks.ridge[1] * delta
        )
        drop = peaks.height - curve.log(beta + step) + (delta / pairs.sd) ** 2 / 2
        return drop, _SIDES * (delta / pairs.sd**2 + (control.slope - treatment.slope) / 2)

    if skewed:
        distance = reach(drop_and_fall, distance, depth)
    ends = peaks.delta + _SIDES * distance
    matters = peaks.deficit < _DEPTH - 2
    low, high = (
        np.where(matters, ends[0], np.inf).min(0),
        np.where(matters, ends[1], -np.inf).max(0),
    )
    narrowest = np.where(matters, peaks.width, np.inf).argmin(0)[None]
    pivot, narrow = (np.take_along_axis(v, narrowest, 0)[0] for v in (peaks.delta, peaks.width))
    return Stretch(pivot, np.minimum(narrow, 0.7), (high - low) / 11), low, high


def _table(pairs: Pairs, ridge: Floats, delta: Floats, spacing: Floats, zero: Indices) -> Table:
    at = delta[:, None]
    curve = pairs.given(at)
    beta = curve.expand(ridge[0] + ridge[1] * at)
    log_prior = at * at * (-0.5 / pairs.sd**2)

    def masses() -> Floats:
        """Shaped (nodes, parts, rows), and summing to one in each row."""
        if pairs.among_others:
            mass = normalised(beta.log_mass + log_prior, axis=0)[0] * spacing[:, None]
            mass *= np.exp(np.maximum(pairs.log_weights, -100)) / mass.sum(0)
        else:
            joint = beta.log_mass + log_prior + (pairs.log_weights - np.log(pairs.sd))
            mass = (normalised(joint, axis=(0, 1))[0].sum(1) * spacing)[:, None]
        return mass / mass.sum((0, 1))

    mass = masses()
    nodes, least = (9, 1e-5) if pairs.among_others else (17, 1e-7)
    if curve.refine(beta, nodes, wanted=mass > least):
        mass = masses()
    total = mass.sum(1)
    return Table(delta, spacing, zero, total, mass / total[:, None], beta)
