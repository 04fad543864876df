"""The joint mode of the arms' effects under each scale of the prior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftwatch.analysis.engine.likelihoods import Likelihood, Local
from liftwatch.analysis.engine.quadrature import MAX_STEPS, damped
from liftwatch.analysis.totals import Floats


@dataclass(frozen=True)
class Mode:
    theta: Floats
    """Shaped (arms, scales, rows)."""
    arms: Local
    baseline_curvature: Floats


def joint_mode(arms: Likelihood, baseline: Sequence[Likelihood], sd: Floats) -> Mode:
    """Newton's method, for `arms` shaped (arms, 1, rows) and `sd` (scales, 1).

    The log density is Σ arms(θᵢ) + baseline(θ̄) − Σ (θᵢ − θ̄)²/sd². Its Hessian is diagonal plus
    a constant, which Sherman and Morrison's formula inverts. It is concave, so there is one mode.
    The search ends within about 0.03 standard deviations of it, enough to place a grid.
    """
    count, spread = len(arms.x), sd**2 / 2
    weight = arms.at(arms.peak).curvature + 1e-9
    shrinkage = 1 / (1 + spread * weight)
    centre = (weight * shrinkage * arms.peak).sum(0) / (weight * shrinkage).sum(0)
    theta = arms.peak + shrinkage * (centre - arms.peak)
    for _ in range(MAX_STEPS):
        local, middle = arms.at(theta), theta.mean(0)
        priors = [prior.at(middle) for prior in baseline]
        shared = sum((prior.curvature for prior in priors), np.zeros(())) / count
        apart = theta - middle
        apart -= apart.mean(0)  # a narrow scale magnifies what rounding left
        slope = local.slope + sum(prior.slope for prior in priors) / count - apart / spread
        shrinkage = 1 / (1 + spread * local.curvature)
        stiffness = (shrinkage * (local.curvature + shared)).sum(0)
        step = shrinkage * (
            spread * slope + (1 - shared * spread) * (shrinkage * slope).sum(0) / stiffness
        )
        size = np.abs(step).max(0)
        far = ((step * slope).sum(0) > 1e-3) & (size > 1e-14) | (size > 0.01)
        if not far.any():
            break
        theta = theta + step * (far * damped(size))
    return Mode(theta, local, shared * count)
