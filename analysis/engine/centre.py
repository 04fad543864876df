"""Many arms, made independent by a latent centre.

The shrunk prior is the same as θᵢ ~ Normal(c, sd²/2) with a flat c, times the logistic density of
the arms' average θ̄. A normal prior on c takes over most of that density's curvature. Given c, only
what is left of it ties the arms together, and that is so smooth that its tangent can stand in. So
the posterior is a mixture, over scales and nodes of c, of components with independent arms.
"""

from dataclasses import dataclass

import numpy as np

from liftwatch.analysis.engine.curves import Curve, Integral
from liftwatch.analysis.engine.likelihoods import LOGISTIC, Likelihood, Normal
from liftwatch.analysis.engine.modes import Mode, joint_mode
from liftwatch.analysis.engine.quadrature import normalised, skewed_hermite
from liftwatch.analysis.totals import Floats

_THREE_POINTS = np.array([-1.0, 0.0, 1.0]) * 3**0.5, np.array([1, 4, 1]) / 6


@dataclass(frozen=True)
class _Split:
    """The logistic density of θ̄, as a normal density times the rest. Shaped (scales, looks)."""

    middle: Floats
    precision: Floats
    centre_precision: Floats
    """Of the prior on c that gives θ̄ that normal density."""

    @classmethod
    def at(cls, middle: Floats, variance_around_centre: Floats) -> "_Split":
        precision = np.minimum(0.9 * LOGISTIC.at(middle).curvature, 0.7 / variance_around_centre)
        return cls(middle, precision, precision / (1 - precision * variance_around_centre))

    def rest(self, average: Floats) -> tuple[Floats, Floats, Floats]:
        """Its log, slope and curvature."""
        logistic, slope = LOGISTIC.at(average), self.precision * (average - self.middle)
        log = LOGISTIC.log(average) + slope * (average - self.middle) / 2
        return log, logistic.slope + slope, logistic.curvature - self.precision


@dataclass(frozen=True)
class Components:
    """Arrays end in (nodes, scales, looks); those of the arms have one more axis in front."""

    centre: Floats
    spread: Floats
    """The variance sd²/2 of an arm around the centre."""
    split: _Split
    curve: Curve
    """The density of each θᵢ − c."""
    arms: Integral
    weights: Floats
    """Of the nodes within a scale."""
    log_evidence: Floats
    """Shaped (scales, looks)."""


def components(arms: Likelihood, sd: Floats, nodes: int) -> Components:
    """For `arms` shaped (arms, 1, looks) and `sd` (scales, 1).

    A node's weight is prior(c) · Π ∫ likelihood(θᵢ) Normal(θᵢ; c, sd²/2) dθᵢ · E[rest(θ̄)]. The
    tangent stops fitting the rest when an arm is almost all prior and `sd` is 2.5 or more.
    """
    count, spread = len(arms.x), sd**2 / 2
    mode = joint_mode(arms, [LOGISTIC], sd)
    split = _Split.at(mode.theta.mean(0), spread / count)
    centre, log_widths, start = _nodes(arms, spread, mode, split, nodes)
    _, tilt, _ = split.rest(centre + start.mean(0))
    around = Normal(tilt / count, 1 / spread, np.zeros(()))
    curve = Curve([arms.map(lambda values: values[:, None])], [centre], [around])
    integral = curve.expand(start)
    curve.refine(integral, 11, 4e-5)
    # The tilt stood in for the rest: weigh each component by what that left out.
    apart, variance = integral.mean.mean(0), integral.variance.sum(0) / count**2
    log_rest, slope, curvature = split.rest(centre + apart)
    stiffening = 1 + curvature * variance
    log_rest += (
        (slope - tilt) ** 2 * variance / stiffening - np.log(stiffening)
    ) / 2 - tilt * apart
    log_centre = split.centre_precision * (centre - split.middle) ** 2 / -2 + log_widths
    weights, log_total = normalised(integral.log_mass.sum(0) + log_rest + log_centre, axis=0)
    log_total += np.log1p(split.centre_precision * spread / count) / 2 - count * np.log(sd)
    return Components(centre, spread, split, curve, integral, weights, log_total)


def _nodes(
    arms: Likelihood, spread: Floats, mode: Mode, split: _Split, nodes: int
) -> tuple[Floats, Floats, Floats]:
    """Nodes of c, the logs of their widths, and a guess at each θᵢ − c there.

    With hᵢ an arm's curvature and τ² the `spread`, θᵢ moves with c at the rate
    `shrinkage` = 1/(1 + τ²hᵢ), times the `damping` by the rest of the logistic density. c then has
    a precision of about Σ hᵢ · shrinkage. This only places the nodes: their weights are computed.
    """
    curvature, logistic = mode.arms.curvature, LOGISTIC.at(split.middle)
    rest = logistic.curvature - split.precision
    shrinkage = 1 / (1 + spread * curvature)
    damping = 1 / (1 + rest * spread * shrinkage.mean(0) / len(shrinkage))
    average_slope = shrinkage.mean(0) * damping
    variance = 1 / (
        (curvature * shrinkage).sum(0)
        + rest * shrinkage.mean(0) * average_slope
        + split.centre_precision
    )
    bend = curvature * arms.bends(mode.arms)[0]
    third = (bend * shrinkage**3).sum(0) + logistic.curvature * LOGISTIC.bends(logistic)[
        0
    ] * average_slope**3
    bending = arms.BENDS * (curvature * shrinkage**4).sum(0) + logistic.curvature * average_slope**4
    width = np.sqrt(variance)
    z, log_widths = skewed_hermite(nodes, -third * width**3, np.sqrt(bending) * variance)
    # d log(1 + τ²hᵢ)/dc. A narrower arm holds less mass, and over many arms that moves c far.
    narrowing = bend * np.minimum(spread * shrinkage, 3) * shrinkage
    moved = width * z - variance * narrowing.sum(0) / 2
    start = (mode.theta - split.middle)[:, None] + (shrinkage * damping - 1)[:, None] * moved
    return split.middle + moved, log_widths + np.log(width), start


def baseline_of_pairs(parts: Components) -> list[Likelihood]:
    """What the other arms say of β = (θ₀ + θⱼ)/2, shaped (treatments, scales, looks).

    Under one scale the other arms act on a pair only through β. Their log density is fitted by
    a further arm, which is exact for a narrow scale, times a normal, which is exact for a wide one.
    The fit is a regression of its slope on β and on the mean at β, over the posterior.
    """
    [arms], apart, count = parts.curve.arms, parts.arms.mean, len(parts.arms.mean)
    points, point_weights = (each.reshape(3, 1, 1, 1, 1) for each in _THREE_POINTS)
    deviation = np.sqrt(parts.arms.variance[0] + parts.arms.variance[1:]) / 2
    pair = (apart[0] + apart[1:]) / 2 + deviation * points
    others = apart.sum(0) - apart[0] - apart[1:]
    _, slope, _ = parts.split.rest(parts.centre + (2 * pair + others) / count)
    slope = 2 / count * slope + others / parts.spread
    slope -= parts.split.centre_precision * (parts.centre - parts.split.middle)
    weights = point_weights * parts.weights

    def average(values: Floats) -> Floats:
        total: Floats = (weights * values).sum((0, 2))
        return total

    def centred(values: Floats) -> tuple[Floats, Floats]:
        mean = average(values)
        return mean, values - mean[:, None]

    beta = parts.centre + pair
    (middle, straight), (level, slope) = centred(beta), centred(slope)
    mean, bent = centred(arms.mean(beta))
    variance = average(straight * straight)
    rate = np.maximum(average(bent * straight) / variance, 1e-100)
    curvature = np.maximum(-average(slope * straight) / variance, 0)
    rest = bent / rate[:, None] - straight
    as_arm = -average(slope * rest) / (average(rest * rest) + 1e-7 * variance)
    as_arm = np.clip(as_arm, 0, curvature) * arms.BENDS
    units, precision = as_arm / rate, curvature - as_arm
    return [
        type(arms)(units * mean, units, middle),
        Normal(level + precision * middle, precision, middle),
    ]
