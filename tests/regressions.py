"""Variance reduction from each unit's values, with no store."""

import numpy as np

from liftwatch.analysis.estimates.adjusted import Covariates, Phase, adjust
from liftwatch.analysis.metrics import KINDS
from liftwatch.analysis.totals import Moments


def history_terms(total, rows, day):
    """The covariates of a metric without a window, shaped (units, 5)."""
    history = [total, np.log1p(rows)]
    return np.column_stack([*history, *(day * term for term in history), day])


def phase(y, arm, covariates=None, x=None):
    """One look at two arms. With `x` the metric is the ratio of `y` to it."""
    values = np.array([y] if x is None else [y, x], float)
    member = np.array([arm == 0, arm == 1], float)
    n = member.sum(1)[None]
    total, indices = [(member @ v)[None] for v in values], range(len(values))
    moments = Moments(
        n,
        [(member @ (v != 0))[None] for v in values],
        total,
        [(member @ abs(v))[None] for v in values],
        {
            (i, j): member @ (values[i] * values[j]) - total[i] * total[j] / n
            for j in indices
            for i in range(j + 1)
        },
    )
    summary = moments.of_mean() if x is None else moments.of_ratio()
    if covariates is None:
        return Phase(summary)
    own = member[:, :, None] * covariates
    return Phase(
        summary, Covariates(own.sum(1)[None], (covariates.T @ own)[None], (values @ own)[None])
    )


def raw_and_adjusted(kind, y, arm, covariates, x=None):
    only = phase(y, arm, covariates, x)
    return only.summary.totals, adjust(KINDS[kind], only.summary.totals, [only])
