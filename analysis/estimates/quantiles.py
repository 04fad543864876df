"""A quantile of rows, and its error where a unit's rows are alike (Deng, Knoblich and Lu, 2018)."""

from dataclasses import replace

import numpy as np

from liftwatch.analysis.estimates.naive import Z_95
from liftwatch.analysis.totals import Floats, Moments, Summary

MIN_BEYOND = 10
"""Independent rows on either side of the quantile. With fewer it has no interval."""


def summarise_quantile(moments: Moments, q: float) -> Summary:
    """`moments` are of each unit's rows up to about the quantile, and of all its rows.

    The share of rows under the true quantile has the variance q(1 − q) / independent rows. The
    quantiles at q ± 1.96 of its errors bound the true one, and their distance gives its error.
    """
    assert moments.histogram
    rows = moments.total[1]
    independent = rows / _rows_worth_one(moments)
    reach = Z_95 * np.sqrt(q * (1 - q) / np.maximum(independent, 1))
    found = moments.histogram.quantiles(q + reach[..., None] * [-1, 0, 1])
    low, value, high = np.moveaxis(found.value, -1, 0)
    # Among few distinct values the quantile jumps, and may just as well jump back.
    jumps = found.tied[..., 1] > reach * rows / 2
    half = np.where(jumps, np.maximum(high - value, value - low), (high - low) / 2)
    known = independent * min(q, 1 - q) >= MIN_BEYOND
    moments = replace(moments, converters=[moments.converters[1]] * 2)
    return moments.of_estimate(value, (half / Z_95) ** 2, np.abs(value), known)._replace(total=rows)


def _rows_worth_one(moments: Moments) -> Floats:
    """The design effect: the variance of a share of the rows, over what independent rows have.

    With too few rows on one side to tell, all the rows of a unit are taken to be alike.
    """
    (under, rows), n = moments.total, np.maximum(moments.n, 1)
    alike = np.maximum((moments.products[1, 1] + rows**2 / n) / np.maximum(rows, 1), 1)
    share = under / np.maximum(rows, 1)
    measured = moments.residual_squares(share) / np.maximum(rows * share * (1 - share), 1e-300)
    can_tell = np.minimum(under, rows - under) >= MIN_BEYOND
    return np.where(can_tell, np.maximum(measured, 1e-3), alike)
