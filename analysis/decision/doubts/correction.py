"""Whether a fault is large enough to matter: the rule is asked again, with the fault undone."""

import numpy as np

from liftwatch.analysis.decision.doubts.facts import Facts
from liftwatch.analysis.decision.verdicts import DECISIONS, judge
from liftwatch.analysis.totals import Floats, Totals

_NOTICEABLE = 0.25
"""A shift of fewer standard errors overturns only what the next few units could."""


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
