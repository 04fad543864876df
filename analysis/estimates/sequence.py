"""Bounds that hold the truth at every look at once, 95% of the time, whatever the prior."""

from dataclasses import dataclass

import numpy as np

from liftwatch.analysis.design import Kind
from liftwatch.analysis.totals import Floats, Totals

ALPHA = 0.05
TIGHTEST_AT = 20_000
"""Units in the two arms. Fixed, because the guarantee needs it chosen before the data."""
MIN_CONVERTERS = 25
"""In each arm. The guarantee is asymptotic, and a variance from fewer is too often too small."""


@dataclass(frozen=True)
class ConfidenceSequence:
    """Each shaped (looks, arms - 1); NaN where the data give no bound yet."""

    low: Floats
    high: Floats
    diff_low: Floats
    diff_high: Floats

    def columns(self) -> dict[str, Floats]:
        return {f"sequence_{name}": values for name, values in vars(self).items()}


def confidence_sequence(totals: Totals, kind: Kind) -> ConfidenceSequence:
    """The asymptotic confidence sequence of Waudby-Smith and others, per treatment.

    The difference gets ± z standard errors. The lift gets every ratio r for which the
    sequence of mⱼ − r·m₀ holds zero (Fieller's construction), so both exclude zero together;
    it is unbounded until m₀ is z standard errors from zero.

    No arm's variance is taken to be under the pair's pooled one. A small arm that has yet to
    see its large orders looks both poor and steady, and would be misjudged twice too often.
    """
    n = np.where(kind.informative_units(totals) >= MIN_CONVERTERS, totals.n, np.nan)
    (n0, n1), (m0, m1), (squares0, squares1) = (
        np.hsplit(each, [1]) for each in (n, totals.total / n, totals.m2)
    )
    z2, pooled = _squared_multiplier(n0 + n1), (squares0 + squares1) / (n0 + n1 - 2)
    margin0 = z2 * np.maximum(squares0 / (n0 - 1), pooled) / n0
    margin1 = z2 * np.maximum(squares1 / (n1 - 1), pooled) / n1

    half = np.sqrt(np.where(margin0 + margin1 > 0, margin0 + margin1, np.nan))
    clearance = np.where((m0**2 > margin0) & (half > 0), m0**2 - margin0, np.nan)
    centre = np.sign(m0) * (m0 * (m1 - m0) + margin0) / clearance
    reach = np.sqrt(margin0 * m1**2 + margin1 * clearance) / clearance
    return ConfidenceSequence(centre - reach, centre + reach, m1 - m0 - half, m1 - m0 + half)


def _squared_multiplier(units: Floats) -> Floats:
    """z² = 2 (1 + 1/(nρ²)) log(√(1 + nρ²) / α), with ρ chosen to be least at `TIGHTEST_AT`."""
    surprise = -2 * np.log(ALPHA)
    scaled = units * (surprise + np.log1p(surprise)) / TIGHTEST_AT
    z2: Floats = (1 + 1 / scaled) * (np.log1p(scaled) + surprise)
    return z2
