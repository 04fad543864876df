"""Whether counts differ between the arms by more than chance."""

import numpy as np
from scipy.special import chdtrc, xlogy

from liftwatch.analysis.totals import Floats


def log_ratio(one: Floats, other: Floats) -> Floats:
    """The log likelihood ratio of "each has its own shares" to "both have the same".

    Both hold counts by arm in their last axis. Twice this is the G statistic.
    """

    def fit(counts: Floats) -> Floats:
        total = counts.sum(-1)
        return np.asarray(xlogy(counts, counts).sum(-1) - xlogy(total, total))

    return fit(one) + fit(other) - fit(one + other)


def p_of_equal_rates(some: Floats, units: Floats) -> float:
    """Of the G-test that `some` are the same share of `units` in every arm."""
    statistic = 2 * log_ratio(some, np.maximum(units - some, 0))
    return float(chdtrc(len(units) - 1, max(float(statistic), 0)))
