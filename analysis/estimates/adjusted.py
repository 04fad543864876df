"""Totals after variance reduction and phases. docs/variance-reduction.md gives the method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from liftwatch.analysis.design import Kind
from liftwatch.analysis.totals import Floats, Summary, Totals

MIN_CONVERTERS = 100
MIN_GAIN = 0.02
"""Of the variance. A smaller gain is not worth an estimate that differs from the raw one."""
_BY_CHANCE = 0.01
_DISTINCT = 1e-7
"""A covariate adds nothing if the others leave less of its variance than this."""


@dataclass(frozen=True)
class Covariates:
    """Sums over the units of what was fixed before their exposure. All begin (looks, arms)."""

    sums: Floats
    """Then (covariates,)."""
    squares: Floats
    """Then (covariates, covariates): the sums of their products."""
    by_value: Floats
    """Then (values, covariates): the sums of their products with each of the metric's values."""


@dataclass(frozen=True)
class Phase:
    summary: Summary
    covariates: Covariates | None = None


def adjust(kind: Kind, raw: Totals, phases: Sequence[Phase]) -> Totals:
    """The same totals where neither applies."""
    combined = combine_phases(kind, raw, [phase.summary.totals for phase in phases])
    if phases[0].covariates is None:
        return combined
    means, squares, shared, leaning, useful = _regress(phases)
    parts = [
        replace(own, total=own.n * mean, m2=m2, absolute=own.absolute + own.n * mean - own.total)
        for phase, mean, m2 in zip(phases, means, squares, strict=True)
        for own in [phase.summary.totals]
    ]
    found = combine_phases(kind, parts[0] if len(parts) == 1 else raw, parts)
    mean = found.total / np.maximum(found.n, 1)
    if not kind.is_signed:
        useful &= ((mean > 0) & (mean < kind.ceiling)).all(1)
    units = np.maximum(found.n, 1) ** 2
    m2 = units * _for_lifts(mean, found.m2 / units, shared, leaning)
    found = replace(found, m2=m2, absolute=np.maximum(found.absolute, np.abs(found.total)))
    return _where(useful, found, combined)


def combine_phases(kind: Kind, raw: Totals, phases: Sequence[Totals]) -> Totals:
    """Each arm's means in the phases, averaged with the same weights for every arm.

    A phase weighs 1 / Σ(1 / n) over the arms, which makes the differences most precise. `n`
    becomes the number of equally weighted units that would be as precise.
    """
    if len(phases) == 1:
        return raw
    n, converters, total, m2, absolute = (
        np.stack(each) for each in zip(*(vars(p).values() for p in phases), strict=True)
    )
    some = np.maximum(n, 1)
    weights = (n > 1).all(2, keepdims=True) / (1 / some).sum(2, keepdims=True)
    weights /= np.maximum(weights.sum(0), 1e-300)
    spread = (weights**2 / some).sum(0)
    units = np.divide(1, spread, np.zeros_like(spread), where=spread > 0)
    free = np.maximum(kind.degrees_of_freedom(some), 1)
    variance = (weights**2 * m2 / free / some).sum(0)

    def averaged(sums: Floats) -> Floats:
        return np.asarray(units * (weights * sums / some).sum(0))

    squares = variance * units * np.maximum(kind.degrees_of_freedom(units), 0)
    found = Totals(units, averaged(converters), averaged(total), squares, averaged(absolute))
    return _where(n.any(2).sum(0) > 1, found, raw)


def _regress(phases: Sequence[Phase]) -> tuple[Floats, Floats, Floats, Floats, NDArray[np.bool_]]:
    """One slope for all arms and phases, fitted within them.

    Gives each cell's mean at its phase's mean covariates and its residual squares, both shaped
    (phases, looks, arms); the last two arguments of `_for_lifts`; and at which looks it helps.
    """
    n, total, m2, converters = (
        np.stack([getattr(phase.summary.totals, name) for phase in phases])
        for name in ("n", "total", "m2", "converters")
    )
    sums, raw_squares, with_metric = (
        np.stack(each) for each in zip(*map(_centred, phases), strict=True)
    )
    some, units = np.maximum(n, 1)[..., None], np.maximum(n.sum((0, 2)), 1)
    squares = raw_squares - sums[..., :, None] * sums[..., None, :] / some[..., None]
    pooled, along = squares.sum((0, 2)), with_metric.sum((0, 2))

    # In units of each covariate's spread. One that only rounding spreads is constant.
    own, size = (np.einsum("lii->li", each) for each in (pooled, raw_squares.sum((0, 2))))
    scale = np.where(own > 1e-10 * size, np.maximum(own, 1e-300) ** -0.5, 0)
    strengths, axes = np.linalg.eigh(pooled * scale[:, :, None] * scale[:, None, :])
    inverse = np.where(strengths > _DISTINCT, 1 / np.maximum(strengths, _DISTINCT), 0)
    slope = scale * np.einsum("lik,lk,ljk,lj->li", axes, inverse, axes, along * scale)
    terms, explained = np.count_nonzero(inverse, axis=1), (slope * along).sum(1)

    means = sums / some
    centre = sums.sum(2, keepdims=True) / np.maximum(n.sum(2), 1)[..., None, None]
    shift = np.einsum("plai,li->pla", means - centre, slope)
    together = np.einsum("plai,li->pla", with_metric, slope)
    fitted = np.einsum("li,plaij,lj->pla", slope, squares, slope)
    left = m2 - 2 * together + fitted
    leaning = (together - fitted).sum(0) / np.maximum(n.sum(0), 1) / units[:, None]
    # Fitting each term uses up about one converter's variance, and its error adds as much again.
    converters = np.maximum(converters.sum((0, 2)), 1)
    left = np.maximum(left, 1e-9 * m2) * (1 + 2 * terms / converters)[:, None]
    before, after = m2.sum((0, 2)), left.sum((0, 2))
    is_real = explained * units > chdtri(np.maximum(terms, 1), _BY_CHANCE) * before
    useful = is_real & (after < (1 - MIN_GAIN) * before) & (converters >= MIN_CONVERTERS)
    useful &= (n.sum(0) > 1).all(1)
    return total / some[..., 0] - shift, left, explained / units**2, leaning, useful


def _for_lifts(mean: Floats, variance: Floats, shared: Floats, leaning: Floats) -> Floats:
    """The variances of independent arms that give each difference and each lift its true error.

    Every mean is moved to the sample's covariates, and so has their error: its variance is
    `shared`, and its covariance with the arm's own is `leaning`. That cancels in a difference. To
    the variance of mⱼ − r·m₀, and so of the lift r − 1, it adds `extra`. Moving variance between
    the control and a treatment changes the one and not the other.
    """
    lift = (np.divide(mean, mean[:, :1], np.ones_like(mean), where=mean[:, :1] != 0) - 1).clip(
        -1, 9
    )
    by_lift = lift * shared[:, None] - 2 * (leaning - (1 + lift) * leaning[:, :1])
    extra, furthest = lift * by_lift, np.abs(lift).argmax(1)[:, None]
    moved = np.take_along_axis(by_lift / (2 + lift), furthest, 1)
    moved = moved.clip(-0.9 * variance[:, :1], 0.9 * variance[:, 1:].min(1, keepdims=True))
    to_treatments = np.maximum(-moved, extra - (1 + lift) ** 2 * moved)[:, 1:]
    return np.asarray(variance + np.hstack([moved, to_treatments]))


def _centred(phase: Phase) -> tuple[Floats, Floats, Floats]:
    """The covariates' sums and squares, and Σ(z − z̄)(c − c̄) for the unit's part z in the mean."""
    summary, covariates = phase.summary, phase.covariates
    assert covariates
    counts = (summary.totals.n > 0)[..., None]
    # A ratio's parts add up to zero, and a mean's to its total.
    with_metric = np.einsum("vla,lavi->lai", np.nan_to_num(summary.gradient), covariates.by_value)
    if len(summary.gradient) == 1:
        with_metric -= np.nan_to_num(summary.mean)[..., None] * covariates.sums
    return covariates.sums * counts, covariates.squares * counts[..., None], with_metric * counts


def _where(looks: NDArray[np.bool_], chosen: Totals, otherwise: Totals) -> Totals:
    pairs = zip(vars(chosen).values(), vars(otherwise).values(), strict=True)
    return Totals(*(np.where(looks[:, None], one, other) for one, other in pairs))
