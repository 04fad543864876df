"""How much better "this treatment is better" explains the data than "it has no effect".

With no effect the factor is a martingale that starts at 1, so the chance that it ever reaches K
is at most 1/K, however many looks there are. The posterior chance has no such bound: as data
grow, it takes noise for one of the tiny effects that the prior expects.
"""

from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr

from liftwatch.analysis.design import Design, Model
from liftwatch.analysis.engine.likelihoods import Likelihood
from liftwatch.analysis.estimates.naive import direction
from liftwatch.analysis.priors.prior import Prior
from liftwatch.analysis.totals import Floats, Totals

GAINS = Prior(sd=(0.015, 0.06, 0.25, 1.0), weights=(0.38, 0.34, 0.25, 0.03))
"""The default prior without its spike. It is fixed, so that no prior can loosen the bound."""

_PER_ODDS = 5 / 3
"""The least that keeps A/A ships under 3% with a margin: `benchmarks/error_rates.py traffic`."""
_MOST_EXPONENT = 200.0


def needed_factor(design: Design) -> float:
    """Nothing at a `min_chance` of 0.5, and 30 at 0.95. Each treatment is one more try at luck."""
    odds = design.rule.min_chance / (1 - design.rule.min_chance)
    return _PER_ODDS * (odds - 1) * (len(design.arms) - 1)


def bayes_factor(totals: Totals, model: Model) -> Floats:
    """Each treatment against the control alone, shaped (looks, treatments).

    For a half-normal gain of scale sd it is 2 √(1 − r) exp(r z²/2) Φ(z √r), where
    r = sd² / (sd² + se²). That is exact for a normal likelihood. For the others z is the signed
    root of the likelihood ratio, which allows for skew; under ten converters an arm it is rough.
    """
    looks, arms = totals.n.shape
    factor = np.empty((looks, arms - 1))
    sd, weights = (np.array(each)[:, None] for each in (GAINS.sd, GAINS.weights))
    is_bounded = model.kind.ceiling < np.inf
    for linked in model.kind.link(totals if is_bounded else _at_least_pooled(totals)):
        z, precision = contrast(linked.arms)
        r = sd**2 * precision / (1 + sd**2 * precision)
        exponent = r * z**2 / 2 + log_ndtr(direction(model) * z * np.sqrt(r))
        by_scale = np.exp(np.minimum(exponent, _MOST_EXPONENT)) / np.sqrt(1 + sd**2 * precision)
        factor[linked.looks] = 2 * (weights * by_scale).sum(axis=1).T
    return factor


def _at_least_pooled(totals: Totals) -> Totals:
    """A small control that has yet to see its large orders looks both poor and steady."""
    squares, units = (each.sum(axis=1, keepdims=True) for each in (totals.m2, totals.n))
    return replace(totals, m2=np.maximum(totals.m2, totals.n * squares / np.maximum(units, 1)))


def contrast(arms: Likelihood) -> tuple[Floats, Floats]:
    """z and 1/se² of each treatment's θ less the control's, shaped (treatments, 1, looks)."""
    control, others = arms.map(lambda each: each[:1]), arms.map(lambda each: each[1:])
    pooled = arms.of(control.x + others.x, control.n + others.n).peak
    deviance = np.maximum(-2 * (control.log(pooled) + others.log(pooled)), 0)
    # A third of the way to the pooled θ, the curvature is that of a parabola through both points.
    # An arm with no converter has its peak further out than any prior reaches.
    first, second = (
        each.at(pooled + (2 / 3 * (each.peak - pooled)).clip(-1.5, 1.5)).curvature
        for each in (control, others)
    )
    z = np.sign(others.peak - control.peak) * np.sqrt(deviance)
    return z, first * second / np.maximum(first + second, 1e-300)
