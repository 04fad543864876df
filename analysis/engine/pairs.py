"""The posterior of two arms, tabulated over their difference δ = θ₁ − θ₀.

The baseline β = (θ₀ + θ₁)/2 is integrated out at a few values of δ. That leaves a smooth function,
which is interpolated onto a grid fine enough for every scale of the prior. The grid has a node at
zero, where `prob` and `risk` split.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from liftwatch.analysis.engine.curves import Curve
from liftwatch.analysis.engine.likelihoods import Likelihood
from liftwatch.analysis.engine.modes import joint_mode
from liftwatch.analysis.engine.quadrature import (
    SIDES,
    Indices,
    Stretch,
    blocks,
    chebyshev_nodes,
    interpolate,
    normalised,
    reach,
    rounded_up,
    running_integral,
)
from liftwatch.analysis.totals import Floats

_DEPTH = 17.0  # the grid ends where the log density has dropped this far
_BEND = 6.0  # this far from the pivot, the log likelihood is close to a straight line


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
    """The posterior on a grid, each array shaped (nodes, rows)."""

    delta: Floats
    spacing: Floats
    zero: Indices
    """For each row, the node where δ is zero, counting on past either end."""
    mass: Floats
    control: Floats
    """The control's expected mean, given δ."""
    diff: Floats
    beta: tuple[Floats, ...]
    """β's mean, variance and third central moment, given δ. Empty unless asked for."""

    def split_at_zero(self, values: Floats | float) -> tuple[Floats, Floats]:
        """E[values · (δ < 0)] and E[values · (δ > 0)]."""
        weighted, count = self.mass * values, len(self.mass)
        below = running_integral(count).T[:, np.clip(self.zero, 0, count - 1)]
        below = np.where((self.zero > 0) & (self.zero < count - 1), below, self.zero > 0)
        return (below * weighted).sum(0), ((1 - below) * weighted).sum(0)


def tables(
    pairs: Pairs, step: float, *, skewed: bool, beta: bool
) -> Iterator[tuple[Indices, Table]]:
    """Blocks of rows, each with its posteriors.

    `skewed` says that counts are too low for normal tails. `step` is the grid's spacing, in about
    the local standard deviation. `beta` asks for β's moments.
    """
    peaks = _Peaks.of(pairs)
    stretch, low, high = _span(pairs, peaks, skewed)
    first, last, zero = (stretch.position(point) for point in (low, high, np.zeros(1)))
    ridge = peaks.ridge if pairs.among_others else peaks.of_likeliest(peaks.ridge)
    # A wider range needs more samples of the likelihood. They come with a longer grid.
    nodes_a_sample = 7 if pairs.among_others else 5
    needed = 25 + 45 * (_unbent(high, stretch.pivot) - _unbent(low, stretch.pivot))
    counts = rounded_up(np.maximum((last - first) / step + 2, skewed * needed))
    for count, rows in blocks(counts, lambda count: count * (ridge.shape[1] + 1) // 2):
        spacing = (last[rows] - first[rows]) / (count - 2)
        offset = np.round((zero[rows] - (first[rows] + last[rows]) / 2) / spacing)
        u = zero[rows] + spacing * (np.arange(count)[:, None] - count // 2 - offset)
        delta, derivative = stretch.rows(rows).points(u)
        zero_node = (count // 2 + offset).astype(np.intp)
        block, sampled = pairs.rows(rows), max(7, skewed * (count // nodes_a_sample + 1))
        fields = _given_delta(block, ridge[..., rows], delta, stretch.pivot[rows], sampled, beta)
        yield rows, _table(block, delta, derivative * spacing, zero_node, fields)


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
        width = 1 / np.sqrt(pairs.sd**-2 + (h0 * h1 + shared * (h0 + h1) / 4) / across)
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
        delta = peaks.delta + SIDES * distance
        curve = pairs.given(delta)
        beta, terms, step, _ = curve.climb(peaks.ridge[0] + peaks.ridge[1] * delta, roughly=True)
        drop = peaks.height - curve.log(beta + step) + (delta / pairs.sd) ** 2 / 2
        control, treatment = (term.slope - term.curvature * step for term in terms[:2])
        return drop, SIDES * (delta / pairs.sd**2 + (control - treatment) / 2)

    if skewed:
        distance = reach(drop_and_fall, distance, depth)
    ends = peaks.delta + SIDES * distance
    matters = peaks.deficit < _DEPTH - 2
    low = np.where(matters, ends[0], np.inf).min(0)
    high = np.where(matters, ends[1], -np.inf).max(0)
    narrowest = np.where(matters, peaks.width, np.inf).argmin(0)[None]
    pivot, narrow = (np.take_along_axis(v, narrowest, 0)[0] for v in (peaks.delta, peaks.width))
    return Stretch(pivot, np.minimum(narrow, 0.7), (high - low) / 11), low, high


def _unbent(delta: Floats, pivot: Floats) -> Floats:
    """A scale on which long straight tails need few samples."""
    return np.arcsinh((delta - pivot) / _BEND)


def _given_delta(
    pairs: Pairs, ridge: Floats, delta: Floats, pivot: Floats, samples: int, with_beta: bool
) -> Floats:
    """The log likelihood and the expectations at each δ, shaped (fields, parts, nodes, rows).

    The likelihood is L(δ) = ∫ L₀(β − δ/2) L₁(β + δ/2) prior(β) dβ. Its log is interpolated between
    Chebyshev nodes, so it holds only within the grid. The parts are the scales if β's prior differs
    by scale; otherwise there is one.
    """
    position = _unbent(delta, pivot)
    middle, half = (position[-1] + position[0]) / 2, (position[-1] - position[0]) / 2
    at = (pivot + _BEND * np.sinh(middle + half * chebyshev_nodes(samples)[:, None]))[:, None]
    curve = pairs.given(at)
    beta = curve.expand(ridge[0] + ridge[1] * at)
    curve.refine(beta, *((11, 2e-4) if pairs.among_others else (19, 3e-5)))
    control, treatment = beta.arm_means
    fields = [beta.log_mass - beta.log_mass[samples // 2], control, treatment - control]
    if with_beta:
        fields += [beta.mean, beta.variance, beta.skew * beta.variance * np.sqrt(beta.variance)]
    return interpolate(np.stack(fields, axis=1), (position - middle) / half)


def _table(pairs: Pairs, delta: Floats, spacing: Floats, zero: Indices, fields: Floats) -> Table:
    log_likelihood, control, diff, *beta = fields
    log_density = log_likelihood + delta * delta * (-0.5 / pairs.sd**2)[:, None]
    if not pairs.among_others:
        log_density += (pairs.log_weights - np.log(pairs.sd))[:, None]
        mass = normalised(log_density, axis=(0, 1))[0].sum(0) * spacing
        return Table(
            delta, spacing, zero, mass / mass.sum(0), control[0], diff[0], tuple(b[0] for b in beta)
        )
    parts = normalised(log_density, axis=1)[0] * spacing
    parts *= (np.exp(pairs.log_weights) / parts.sum(1))[:, None]
    mass = parts.sum(0)

    def average(values: Floats) -> Floats:
        average: Floats = np.einsum("snr,snr->nr", parts, values) / mass
        return average

    if beta:
        means, variances, thirds = beta
        apart = means - (mean := average(means))
        square = apart * apart
        beta = [
            mean,
            average(variances + square),
            average(thirds + apart * (3 * variances + square)),
        ]
    return Table(delta, spacing, zero, mass, average(control), average(diff), tuple(beta))
