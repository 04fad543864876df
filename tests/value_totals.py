"""Totals of one look, from each arm's values."""

import numpy as np

from liftwatch.analysis.totals import Totals


def totals_of(*arms):
    arms = [np.asarray(values, float) for values in arms]
    columns = [
        (len(v), np.count_nonzero(v), v.sum(), len(v) and len(v) * v.var(), np.abs(v).sum())
        for v in arms
    ]
    return Totals(*np.array(columns, float).T[:, None])


def counts(*arms):
    """From (converters, units) of each arm."""
    converters, units = np.array(arms, float).T[:, None]
    return Totals.from_counts(units, converters)
