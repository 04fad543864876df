"""The effect in each segment: the common effect, plus a deviation that is mostly nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np
from scipy.special import ndtr, ndtri

from liftwatch.analysis.design import Model
from liftwatch.analysis.engine.quadrature import normalised
from liftwatch.analysis.estimates.bayes_factor import contrast
from liftwatch.analysis.estimates.naive import Z_95, direction
from liftwatch.analysis.priors.prior import Prior
from liftwatch.analysis.totals import Floats, Totals

DEVIATIONS = Prior(sd=(0.003, 0.03, 0.15, 0.7), weights=(0.855, 0.07, 0.035, 0.04))
"""Heavy-tailed, so that noise is pooled away and one broken browser is not."""
IF_MOST_DIFFER, MOST_DIFFER = (0.02, 0.13, 0.8, 0.05), 0.02
"""The weights of those scales in the few experiments whose segments nearly all differ."""
_REGIMES = np.array([DEVIATIONS.weights, IF_MOST_DIFFER])
MARGIN = 0.02
"""A segment is harmed if it is worse by this much, than the control and than the common effect."""


@dataclass(frozen=True)
class Segments:
    """Each shaped (segments, treatments)."""

    lift: Floats
    low: Floats
    high: Floats
    prob: Floats
    harmed: Floats
    """The chance that it is."""


def estimate_segments(
    totals: Totals, model: Model, moved: tuple[Totals, Totals] | None = None
) -> Segments:
    """`totals` are shaped (segments, arms), and together hold all the units.

    `moved` has their whole before and after variance reduction, which moves each segment alike.
    """
    (effect, variance), *whole = effects_of([totals, *(moved or ())], model)
    effect = effect + (whole[1][0] - whole[0][0] if whole else 0)
    by_arm = [_pooled(*each, model) for each in zip(effect.T, variance.T, strict=True)]
    *ends, prob, harmed = np.stack(by_arm, axis=-1)
    lifts = np.full((3, *prob.shape), np.nan)
    for linked in model.kind.link(totals):
        control, origin = linked.arms.peak[0].T, linked.origin[:, None]
        base = linked.arms.mean(control)
        size = np.where(base + origin == 0, np.nan, np.abs(base + origin))
        for lift, end in zip(lifts, ends, strict=True):
            lift[linked.looks] = (linked.arms.mean(control + end[linked.looks]) - base) / size
    return Segments(lifts[0], lifts[1], lifts[2], prob, harmed)


def effects_of(each: Sequence[Totals], model: Model) -> list[tuple[Floats, Floats]]:
    """For each, every treatment's effect on the scale of the prior, and its variance, as if normal.

    The two are matched to the likelihood ratio, which holds even where an arm has no converter.
    """
    totals, sizes = Totals.stacked(each), [len(own.n) for own in each]
    if model.kind.ceiling == np.inf:  # a small segment has yet to see its large values
        usual = np.repeat([own.m2.sum() / max(own.absolute.sum(), 1e-300) for own in each], sizes)
        totals = replace(totals, m2=np.maximum(totals.m2, usual[:, None] * totals.absolute))
    effect, variance = np.empty((2, len(totals.n), totals.n.shape[1] - 1))
    for linked in model.kind.link(totals):
        z, precision = (each[:, 0].T for each in contrast(linked.arms))
        variance[linked.looks] = 1 / np.maximum(precision, 1e-6)
        effect[linked.looks] = z * (precision > 1e-6) * np.sqrt(variance[linked.looks])
    return [(effect[a:b], variance[a:b]) for a, b in pairwise(accumulate(sizes, initial=0))]


def _pooled(effect: Floats, variance: Floats, model: Model) -> Floats:
    """The posterior mean, the 95% interval, `prob` and `harmed` of each segment's effect.

    Given the common effect, which is summed over a grid, each is a mixture of normals.
    """
    common, log_prior = _grid(effect, variance, model.prior)
    spread, apart = np.array(DEVIATIONS.sd)[:, None] ** 2, effect - common[:, None, None]
    # Shaped (grid, scales of deviation, segments).
    log_fit = -(apart**2 / (spread + variance) + np.log(spread + variance)) / 2
    top = log_fit.max(1, keepdims=True)
    # Shaped (regimes, grid, scales, segments).
    fit = np.exp(np.maximum(log_fit - top, -100)) * _REGIMES[:, None, :, None]
    of_scales = fit.sum(2, keepdims=True)
    log_prior = np.add.outer(np.log([1 - MOST_DIFFER, MOST_DIFFER]), log_prior)
    of_common, _ = normalised(log_prior + (np.log(of_scales) + top).sum((2, 3)), axis=(0, 1))
    of_common *= of_common > 1e-4
    kept = of_common.any(0)
    weights = (fit[:, kept] / of_scales[:, kept] * of_common[:, kept, None, None]).sum(0)
    weights /= of_common.sum()
    deviation = apart[kept] * spread / (spread + variance)
    mean, sd = common[kept, None, None] + deviation, (1 / spread + 1 / variance) ** -0.5

    def chance(distance: Floats) -> Floats:
        return np.asarray((weights * ndtr(distance / sd)).sum((0, 1)))

    centre, sign = (weights * mean).sum((0, 1)), direction(model)
    harmed = chance(-np.maximum(sign * mean, sign * deviation) - MARGIN)
    return np.stack([centre, *_interval(weights, mean, sd, centre), chance(sign * mean), harmed])


def _interval(weights: Floats, mean: Floats, sd: Floats, centre: Floats) -> Floats:
    """The 95% ends of mixtures of normals, whose components lie along the first two axes.

    Newton's method on the normal scores, which are nearly linear; a step that overshoots bisects.
    """
    scores, density = np.array([[-Z_95], [Z_95]]), weights / sd
    spread = np.sqrt((weights * ((mean - centre) ** 2 + sd**2)).sum((0, 1)))
    low, high = (mean - 3 * sd).min((0, 1)), (mean + 3 * sd).max((0, 1))
    ends = (centre + scores * spread).clip(low, high)
    for _ in range(60):
        z = (ends[:, None, None] - mean) / sd
        found = ndtri((weights * ndtr(z)).sum((1, 2)).clip(1e-12, 1 - 1e-12))
        slope = (density * np.exp(z * z / -2)).sum((1, 2)) * np.exp(found * found / 2)
        step = (scores - found) / np.maximum(slope, 1e-100)
        if (np.abs(scores - found) < 1e-3).all():
            return np.asarray(ends + step.clip(-0.01 * spread, 0.01 * spread))
        low, high = np.where(step > 0, ends, low), np.where(step > 0, high, ends)
        is_within = (low <= ends + step) & (ends + step <= high)
        ends = np.where(is_within, ends + step, (low + high) / 2)
    return np.asarray(ends)


def _grid(effect: Floats, variance: Floats, prior: Prior) -> tuple[Floats, Floats]:
    """Points wherever the common effect may lie, and the log of the prior's mass around each."""
    error, sd = (1 / variance).sum() ** -0.5, np.array(prior.sd)
    largest, steps = np.argsort(variance, kind="stable")[:5], np.linspace(-4, 4, 17)[:, None]
    points = [
        error**2 * (effect / variance).sum() + error * np.linspace(-6, 6, 49),
        effect[largest] + steps * np.sqrt(variance[largest]),
        steps * sd[:: -(-len(sd) // 5)],
    ]
    grid = np.unique(np.concatenate([each.ravel() for each in points]).clip(-30, 30))
    edges = np.concatenate([[-np.inf], (grid[1:] + grid[:-1]) / 2, [np.inf]])[:, None] / sd
    # From the nearer tail, which keeps the digits of small masses.
    tails, is_above = ndtr(-np.abs(edges)) @ prior.weights, edges[:, 0] > 0
    mass = np.diff(np.where(is_above, -tails, tails)) + np.diff(is_above)
    return grid, np.log(np.maximum(mass, 1e-300))
