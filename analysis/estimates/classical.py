"""The classical tests of each treatment's conversion rate against the control's.

Built on scipy.special: importing scipy.stats takes longer than all of `liftwatch compare`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtr, xlog1py

from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.naive import estimate_naive
from liftwatch.analysis.metrics.scales import Better
from liftwatch.analysis.totals import Floats, Totals

# Reached by three billion units at the earliest.
_WIDEST_EXACT_SD = 15_000


@dataclass(frozen=True)
class PValues:
    """Each shaped (looks, arms - 1), and NaN where the test is undefined."""

    one_sided: Floats
    """Small when the treatment is better."""
    two_sided: Floats


def classical_tests(totals: Totals, better: Better = "higher") -> dict[str, PValues]:
    tests = {"z": z_test, "t": t_test, "chi2": chi2_test, "g": g_test, "fisher": fisher_test}
    return {name: test(totals, better) for name, test in tests.items()}


def z_test(totals: Totals, better: Better = "higher") -> PValues:
    """The naive estimate's own test, with unpooled variances."""
    higher = estimate_naive(totals, Model(better="higher")).p_value
    lower = estimate_naive(totals, Model(better="lower")).p_value
    return _from_tails(higher, lower, better)


def t_test(totals: Totals, better: Better = "higher") -> PValues:
    """Welch's test on the units' zeros and ones."""
    with np.errstate(divide="ignore", invalid="ignore"):
        mean, freedom = totals.total / totals.n, totals.n - 1
        variance = totals.m2 / freedom / totals.n
        of_difference = variance[:, :1] + variance[:, 1:]
        t = (mean[:, 1:] - mean[:, :1]) / np.sqrt(of_difference)
        parts = variance**2 / freedom
        df = of_difference**2 / (parts[:, :1] + parts[:, 1:])
    return _from_tails(stdtr(df, -t), stdtr(df, t), better)


def chi2_test(totals: Totals, better: Better = "higher") -> PValues:
    """Pearson's Σ (O − E)² / E, without Yates's correction."""
    excess, expected = _cells(totals)
    return _from_signed_root((excess**2 / expected).sum(0), excess[0], better)


def g_test(totals: Totals, better: Better = "higher") -> PValues:
    """2 Σ O log(O / E), through log1p so that large counts do not cancel."""
    excess, expected = _cells(totals)
    observed = np.rint(expected + excess)
    statistic = 2 * xlog1py(observed, np.maximum(excess / expected, -1)).sum(0)
    return _from_signed_root(np.maximum(statistic, 0), excess[0], better)


def fisher_test(totals: Totals, better: Better = "higher") -> PValues:
    """Fisher's exact test. Two-sided, it adds up the tables no likelier than the one seen."""
    n, x = totals.n, totals.converters
    of_each_table = np.vectorize(_fisher, otypes=[float] * 3)
    higher, lower, two_sided = of_each_table(x[:, :1], n[:, :1], x[:, 1:], n[:, 1:])
    return PValues(higher if better == "higher" else lower, two_sided)


def _from_tails(higher: Floats, lower: Floats, better: Better) -> PValues:
    return PValues(higher if better == "higher" else lower, 2 * np.minimum(higher, lower))


def _from_signed_root(statistic: Floats, direction: Floats, better: Better) -> PValues:
    """The root of a χ² with one degree of freedom is normal, which gives it a one-sided form."""
    z = np.copysign(np.sqrt(statistic), direction)
    return _from_tails(ndtr(-z), ndtr(z), better)


def _cells(totals: Totals) -> tuple[Floats, Floats]:
    """O − E and E in the four cells of each table, the treatment's converters first."""
    n0, n1 = totals.n[:, :1], totals.n[:, 1:]
    x0, x1 = totals.converters[:, :1], totals.converters[:, 1:]
    units = np.maximum(n0 + n1, 1)
    converters, others = x0 + x1, n0 + n1 - x0 - x1
    excess = (x1 * (n0 - x0) - x0 * (n1 - x1)) / units
    expected = np.stack([n1 * converters, n1 * others, n0 * converters, n0 * others]) / units
    return np.stack([excess, -excess, -excess, excess]), np.where(expected > 0, expected, np.nan)


def _fisher(x0: float, n0: float, x1: float, n1: float) -> tuple[float, float, float]:
    """P(X ≥ x1), P(X ≤ x1) and the two-sided p, for the treatment's hypergeometric count X.

    Each term follows from the one before, so no factorial is formed, and terms too small to
    change the answer are left out. Past `_WIDEST_EXACT_SD` the normal limit is within 1e-5.
    """
    if not n0 or not n1:
        return np.nan, np.nan, np.nan
    units, converters = n0 + n1, x0 + x1
    mean = n1 * converters / units
    sd = np.sqrt(mean * n0 / units * (units - converters) / (units - 1))
    if sd > _WIDEST_EXACT_SD:
        higher, lower = ndtr((mean - x1 + 0.5) / sd), ndtr((x1 + 0.5 - mean) / sd)
        return higher, lower, min(1.0, 2 * higher, 2 * lower)
    reach = min(abs(x1 - mean), 40 * sd + 200) + 9 * sd + 30
    first = max(0, converters - n0, np.floor(mean - reach))
    counts = np.arange(first, min(n1, converters, mean + reach) + 0.5)
    k = counts[:-1]
    steps = np.log((converters - k) * (n1 - k) / ((k + 1) * (n0 - converters + k + 1)))
    log_mass = np.concatenate([[0], steps.cumsum()])
    mass = np.exp(log_mass - log_mass.max())
    no_likelier = mass <= mass[counts == x1].sum() * (1 + 1e-10)
    total = mass.sum()
    higher, lower, two_sided = (
        min(1.0, mass[tables].sum() / total) for tables in (counts >= x1, counts <= x1, no_likelier)
    )
    return higher, lower, two_sided
