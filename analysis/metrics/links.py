"""How totals become a likelihood. docs/models.md gives the reasons."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from liftwatch.analysis.engine.likelihoods import Binomial, Likelihood, Normal, Poisson
from liftwatch.analysis.totals import Floats, Totals

_POOLED_BUYERS = 5.0  # the pooled variance weighs as much as this many of an arm's own buyers
_MAX_PRECISION = 1e24  # a relative error of 1e-12, past which sums hold only rounding


@dataclass(frozen=True)
class Linked:
    """Looks that share a link. An arm's mean in the metric is unit · (origin + its mean here)."""

    looks: NDArray[np.bool_]
    arms: Likelihood
    """Shaped (arms, 1, looks)."""
    conjugate: Likelihood
    """The same, times each arm's conjugate prior."""
    unit: Floats
    origin: Floats


def logit(totals: Totals, a: float, b: float) -> list[Linked]:
    """Binomial, with as many units as would give the variance, and the prior Beta(a, b)."""
    binomial = totals.total * (totals.n - totals.total) / np.maximum(totals.n, 1)
    worth = _ratio(binomial, totals.m2, otherwise=1)
    worth = np.where(np.abs(worth - 1) < 1e-9, 1, worth)  # raw counts stay whole
    x, n, ones = _by_arm(worth * totals.total), _by_arm(worth * totals.n), np.ones(len(totals.n))
    arms, conjugate = Binomial.of(x, n), Binomial.of(x + a, n + a + b)
    return [Linked(ones > 0, arms, conjugate, ones, 0 * ones)] if len(ones) else []


def identity(totals: Totals) -> list[Linked]:
    return [_identity(np.ones(len(totals.n), bool), totals)] if len(totals.n) else []


def log_where_positive(totals: Totals) -> list[Linked]:
    signed = _beyond_log_link(totals)
    links = ((~signed, _log), (signed, _identity))
    return [make(looks, totals[looks]) for looks, make in links if looks.any()]


def _beyond_log_link(totals: Totals) -> NDArray[np.bool_]:
    """Whether refunds outweigh some arm's sales, or cancel all sales, by more than rounding."""
    rounding = 1e-9 * totals.absolute
    negative = (totals.total < -rounding).any(1)
    beyond: NDArray[np.bool_] = negative | (totals.total.sum(1) < rounding.sum(1))
    return beyond


def _log(looks: NDArray[np.bool_], totals: Totals) -> Linked:
    """Quasi-Poisson, in units of the mean order: the variance is the dispersion times the mean."""
    unit = _ratio(totals.absolute.sum(1), totals.converters.sum(1), otherwise=1)
    n, buyers = _by_arm(totals.n), _by_arm(totals.converters).sum(0)
    total, m2 = np.maximum(_by_arm(totals.total), 0) / unit, _by_arm(totals.m2) / unit**2
    free = total * (1 - 1 / np.maximum(n, 1))  # an arm's own mean uses up one of its units
    pooled = _ratio(_pooled_squares(m2, buyers), free.sum(0), otherwise=1)
    weight = _POOLED_BUYERS * _ratio(total.sum(0), buyers, otherwise=1)
    dispersion = np.maximum((m2 + weight * pooled) / (free + weight), total / _MAX_PRECISION)
    x, n = total / dispersion, n / dispersion
    return Linked(looks, Poisson.of(x, n), Poisson.of(x + 1, n + 1), unit, 0 * unit)


def _identity(looks: NDArray[np.bool_], totals: Totals) -> Linked:
    """Normal, in units of the mean absolute value, and measured from the pooled mean."""
    units = totals.n.sum(1)
    unit = _ratio(totals.absolute.sum(1), units, otherwise=1)
    origin = totals.total.sum(1) / np.maximum(units, 1)
    n, buyers, m2 = _by_arm(totals.n), _by_arm(totals.converters), _by_arm(totals.m2) / unit**2
    mean = (_by_arm(totals.total) / np.maximum(n, 1) - origin) / unit * (n > 0)
    free = np.maximum(n - 1, 0)
    pooled = _pooled_squares(m2, units) / np.maximum(free.sum(0), 1)
    weight = np.minimum(buyers, free)
    variance = (weight * m2 / np.maximum(free, 1) + _POOLED_BUYERS * pooled) / (
        weight + _POOLED_BUYERS
    )
    precision = np.minimum(n / variance, _MAX_PRECISION / (1 + 1e6 * (mean * mean).max(0)))
    proper = np.where(n > 0, precision, 1 / (1 + pooled))  # an empty arm: one unit's worth
    arms, conjugate = Normal.of(mean * precision, precision), Normal.of(mean * proper, proper)
    return Linked(looks, arms, conjugate, unit, origin / unit)


def _pooled_squares(m2: Floats, count: Floats) -> Floats:
    """The arms' squares together. If no value differs yet, as if one did by a whole unit."""
    squares = m2.sum(0)
    return np.where(squares > 1e-26 * count, squares, 1.0)


def _ratio(above: Floats, below: Floats, *, otherwise: float) -> Floats:
    known = (above > 0) & (below > 0)
    return np.where(known, above / np.where(known, below, 1), otherwise)


def _by_arm(values: Floats) -> Floats:
    return np.ascontiguousarray(values.T, np.float64)[:, None]
