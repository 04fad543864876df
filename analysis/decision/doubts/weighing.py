"""Whether a fault is beyond chance, and whether it is large enough to matter."""

import numpy as np
from scipy.special import chdtrc, xlogy

from liftwatch.analysis.decision.doubts.facts import Facts
from liftwatch.analysis.decision.verdicts import DECISIONS, judge
from liftwatch.analysis.totals import Floats, Totals

_NOTICEABLE = 0.25
"""A shift of fewer standard errors overturns only what the next few units could."""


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


def would_matter(facts: Facts, metric: str, converters: Floats) -> bool:
    """Whether so many more (or fewer) `converters` in each arm would change the decision.

    While there is none to change: whether they would move the lift by a standard error.
    """
    totals = facts.totals[metric]
    added = converters * totals.n[0] / np.maximum(facts.units, 1)  # less the open windows
    corrected = facts.design.models[metric].kind.made_possible(_with_converters(totals, added))
    shift = _shift_in_errors(totals, corrected)
    if shift < _NOTICEABLE:
        return False
    now = judge(facts.design, facts.enrolment, facts.totals)
    if now.verdict[0] not in DECISIONS or metric not in facts.design.deciding:
        return shift >= 1
    then = judge(facts.design, facts.enrolment, {**facts.totals, metric: corrected})
    return bool((now.verdict[0], now.arm[0]) != (then.verdict[0], then.arm[0]))


def _with_converters(totals: Totals, added: Floats) -> Totals:
    """The added ones are like the average converter of all arms."""
    added = np.maximum(added, -totals.converters)
    converters = np.minimum(totals.converters + added, totals.n)
    n, each = np.maximum(totals.n, 1), added / max(totals.converters.sum(), 1)
    squares = totals.m2 + totals.total**2 / n
    total, squares, absolute = (
        x + each * x.sum() for x in (totals.total, squares, totals.absolute)
    )
    m2 = np.maximum(squares - total**2 / n, totals.m2 / 2)
    return Totals(totals.n, converters, total, m2, np.maximum(absolute, np.abs(total)))


def _shift_in_errors(totals: Totals, corrected: Totals) -> float:
    n = np.maximum(totals.n[0], 1)
    moved, variance = (corrected.total[0] - totals.total[0]) / n, corrected.m2[0] / n**2
    error = np.sqrt(variance[1:] + variance[0])
    return float((np.abs(moved[1:] - moved[0]) / np.maximum(error, 1e-300)).max())
