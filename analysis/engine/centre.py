"""Many arms, made independent by a latent centre.

The shrunk prior is the same as θᵢ ~ Normal(c, sd²/2) with a flat c, times the logistic density
of the arms' average θ̄. Given c, only that last factor ties the arms together, and it is so smooth
that its tangent can stand in for it. So the posterior is a mixture, over scales and nodes of c, of
components in which the arms are independent.
"""

from dataclasses import dataclass

import numpy as np

from liftwatch.analysis.engine.curves import Curve, Integral
from liftwatch.analysis.engine.likelihoods import LOGISTIC, Likelihood, Normal
from liftwatch.analysis.engine.modes import joint_mode
from liftwatch.analysis.engine.quadrature import normalised, skewed_hermite
from liftwatch.analysis.totals import Floats

_THREE_POINTS = np.array([-1.0, 0.0, 1.0]) * 3**0.5, np.array([1, 4, 1]) / 6


@dataclass(frozen=True)
class Components:
    """Arrays end in (nodes, scales, looks); those of the arms have one more axis in front."""

    centre: Floats
    spread: Floats
    """The variance sd²/2 of an arm around the centre."""
    curve: Curve
    """The density of each θᵢ − c."""
    arms: Integral
    weights: Floats
    """Of the nodes within a scale."""
    log_evidence: Floats
    """Shaped (scales, looks)."""


def components(arms: Likelihood, sd: Floats, nodes: int) -> Components:
    """For `arms` shaped (arms, 1, looks) and `sd` (scales, 1)."""
    count, spread = len(arms.x), sd**2 / 2
    centre, log_widths, start = _nodes(arms, sd, nodes)
    tilt = LOGISTIC.at(centre + start.mean(0)).slope
    around = Normal(tilt / count, 1 / spread, np.zeros(()))
    curve = Curve([arms.map(lambda values: values[:, None])], [centre], [around])
    integral = curve.expand(start)
    curve.refine(integral, 11, 4e-5)
    # The tilt stood in for the logistic density: weigh each component by what that left out.
    apart, variance = integral.mean.mean(0), integral.variance.sum(0) / count**2
    logistic = LOGISTIC.at(centre + apart)
    stiffening = 1 + logistic.curvature * variance
    left_out = (logistic.slope - tilt) ** 2 * variance / stiffening / 2 - np.log(stiffening) / 2
    log_mass = integral.log_mass.sum(0) + LOGISTIC.log(centre + apart) - tilt * apart + left_out
    weights, log_total = normalised(log_mass + log_widths, axis=0)
    return Components(centre, spread, curve, integral, weights, log_total - count * np.log(sd))


def _nodes(arms: Likelihood, sd: Floats, nodes: int) -> tuple[Floats, Floats, Floats]:
    """Nodes of c, the logs of their widths, and a guess at each θᵢ − c there."""
    count, spread = len(arms.x), sd**2 / 2
    mode = joint_mode(arms, [LOGISTIC], sd)
    middle, curvature = mode.theta.mean(0), mode.arms.curvature
    pull = 1 / (1 + spread * curvature)  # how far θᵢ follows c
    logistic = LOGISTIC.at(middle)
    held = 1 / (1 + logistic.curvature * spread * pull.mean(0) / count)
    follows = pull.mean(0) * held
    variance = 1 / ((curvature * pull).sum(0) + logistic.curvature * pull.mean(0) * follows)
    bend = curvature * arms.bends(mode.arms)[0]
    third = (bend * pull**3).sum(0) + logistic.curvature * LOGISTIC.bends(logistic)[0] * follows**3
    bending = arms.BENDS * (curvature * pull**4).sum(0) + logistic.curvature * follows**4
    width = np.sqrt(variance)
    z, log_widths = skewed_hermite(nodes, -third * width**3, np.sqrt(bending) * variance)
    # A skewed arm's mean is not its mode, and over many arms that moves c by several widths.
    lean = bend * np.minimum(spread * pull, 3) * pull
    moved = width * z - variance * lean.sum(0) / 2
    start = (mode.theta - middle)[:, None] + (pull * held - 1)[:, None] * moved
    return middle + moved, log_widths + np.log(width), start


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
    logistic = LOGISTIC.at(parts.centre + (2 * pair + others) / count)
    slope = others / parts.spread + 2 / count * logistic.slope
    weights = point_weights * parts.weights

    def average(values: Floats) -> Floats:
        return (weights * values).sum((0, 2))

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
