"""The naive estimate: observed means, normal intervals and a z-test."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from liftwatch.analysis.design import Model
from liftwatch.analysis.totals import Floats, Totals

Z_95 = float(ndtri(0.975))


@dataclass(frozen=True)
class Naive:
    """Each shaped (looks, arms - 1). NaN means undefined."""

    lift: Floats
    low: Floats
    high: Floats
    diff: Floats
    diff_low: Floats
    diff_high: Floats
    p_value: Floats
    """Of the unpooled one-sided z-test that the treatment is better."""


def estimate_naive(totals: Totals, model: Model) -> Naive:
    """The lift's interval is the delta method's. Data with no spread has no interval or test."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        mean = totals.total / totals.n
        free = model.kind.degrees_of_freedom(totals.n)
        m2 = np.where(totals.m2 > 1e-26 * totals.total * mean, totals.m2, 0)  # less is rounding
        variance = np.where(free > 0, m2 / free / totals.n, np.nan)
        diff = mean[:, 1:] - mean[:, :1]
        error = _spread(variance[:, 1:] + variance[:, :1])
        cancelled = np.abs(totals.total[:, :1]) <= 1e-12 * totals.absolute[:, :1]
        base = np.where(cancelled, np.nan, np.abs(mean[:, :1]))
        lift = diff / base
        lift_error = _spread(variance[:, 1:] + variance[:, :1] * (mean[:, 1:] / base) ** 2) / base
    return Naive(
        lift=lift,
        low=lift - Z_95 * lift_error,
        high=lift + Z_95 * lift_error,
        diff=diff,
        diff_low=diff - Z_95 * error,
        diff_high=diff + Z_95 * error,
        p_value=ndtr(-direction(model) * diff / error),
    )


def direction(model: Model) -> float:
    """The sign of a difference that is for the better."""
    return 1.0 if model.better == "higher" else -1.0


def _spread(variance: Floats) -> Floats:
    return np.sqrt(np.where(variance > 0, variance, np.nan))
