"""Estimates from counts alone, with no project."""

from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from liftwatch.analysis.design import MAX_ARMS, MAX_UNITS, Model
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.estimates.posterior import estimate_all
from liftwatch.analysis.metrics.scales import Better
from liftwatch.analysis.priors.families import beta_from_setting, prior_from_table
from liftwatch.analysis.totals import Floats, Totals


def estimate(
    units: ArrayLike,
    converters: ArrayLike,
    prior: Mapping[str, object] | None = None,
    *,
    sums: ArrayLike | None = None,
    squares: ArrayLike | None = None,
    better: Better = "higher",
    conjugate_prior: str | Sequence[float] = "uniform",
) -> pl.DataFrame:
    """The naive, conjugate and shrunk estimates of a conversion rate or of revenue, at every look.

    `units` and `converters` are cumulative counts shaped (looks, arms), control first, or
    (arms,) for one look. `prior` and `conjugate_prior` are written as in the project file.
    With `sums` and `squares`, of each unit's value, the metric is revenue per unit.
    There is one row for each look and treatment arm, both numbered from 1.
    """
    if better not in get_args(Better):
        raise UsageError(f'better must be "higher" or "lower", not {better!r}.')
    kind, totals = "conversion", _totals(units, converters)
    if sums is not None or squares is not None:
        kind, totals = "revenue", _with_amounts(totals, sums, squares)
    model = Model(kind, prior_from_table(prior), beta_from_setting(conjugate_prior), better)
    estimates = estimate_all(totals, model)
    of_treatments = {name: values[:, 1:] for name, values in estimates.arm_columns().items()}
    look, arm = np.indices(estimates.naive.diff.shape) + 1
    columns = {"look": look, "arm": arm} | estimates.trajectory_columns() | of_treatments
    return pl.DataFrame(
        {name: values.ravel() for name, values in columns.items()}, nan_to_null=True
    )


def _totals(units: ArrayLike, converters: ArrayLike) -> Totals:
    n, x = _counts("units", units), _counts("converters", converters)
    if n.shape != x.shape:
        raise UsageError(f"units is shaped {n.shape} and converters {x.shape}; they must match.")
    if not 2 <= n.shape[1] <= MAX_ARMS:
        raise UsageError(
            f"An experiment has 2 to {MAX_ARMS} arms, and these counts have {n.shape[1]}. "
            "Give one row for each look and one column for each arm."
        )
    if (x > n).any():
        look, arm = np.argwhere(x > n)[0]
        raise UsageError(
            f"Arm {arm} has more converters ({x[look, arm]:,.0f}) than units "
            f"({n[look, arm]:,.0f}) at look {look + 1}. Units come first, then converters."
        )
    return Totals.from_counts(n, x)


def _with_amounts(counts: Totals, sums: ArrayLike | None, squares: ArrayLike | None) -> Totals:
    if sums is None or squares is None:
        raise UsageError("Give both sums and squares: the sum of the units' squared values.")
    n, total, square = counts.n, _numbers("sums", sums), _numbers("squares", squares)
    if not n.shape == total.shape == square.shape:
        raise UsageError(f"sums and squares must be shaped {n.shape}, as units is.")
    fits = np.isfinite(square) & (square >= 0) & (total**2 <= counts.converters * square * 1.001)
    if not fits.all():
        look, arm = np.argwhere(~fits)[0]
        raise UsageError(
            f"At look {look + 1}, no {counts.converters[look, arm]:,.0f} converters of arm {arm} "
            f"can have the sum {total[look, arm]:g} and the squares {square[look, arm]:g}. Add up "
            "each unit's value first, and then square it."
        )
    # Sums do not give the absolute values. With a negative arm, their bound stands in.
    absolute = np.where(total.min(1, keepdims=True) < 0, np.sqrt(n * square), total)
    m2 = np.maximum(square - total**2 / np.maximum(n, 1), 0)
    return Totals(n, counts.converters, total, m2, absolute)


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        counts = np.atleast_2d(np.asarray(values, np.float64))
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"{name} must be numbers, as many at every look: {error}") from None
    if counts.ndim > 2:
        raise UsageError(f"{name} must be shaped (looks, arms), not {counts.shape}.")
    return counts


def _counts(name: str, values: ArrayLike) -> Floats:
    counts = _numbers(name, values)
    wrong = ~((counts >= 0) & (counts <= MAX_UNITS) & (counts == np.floor(counts)))
    if wrong.any():
        look, arm = np.argwhere(wrong)[0]
        raise UsageError(
            f"{name} must be whole numbers from 0 to {MAX_UNITS:,.0f}, "
            f"and arm {arm} has {counts[look, arm]:g} at look {look + 1}."
        )
    return counts
