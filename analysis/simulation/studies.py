"""The simulations of Trencseni's and Decker's articles, run through liftwatch's own estimates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.classical import PValues, fisher_test, z_test
from liftwatch.analysis.estimates.naive import Naive, estimate_naive
from liftwatch.analysis.estimates.posterior import Posterior, estimate_conjugate, estimate_shrunk
from liftwatch.analysis.priors.families import normal
from liftwatch.analysis.priors.prior import DEFAULT_PRIOR, Prior
from liftwatch.analysis.simulation.stopping import SIGNIFICANT
from liftwatch.analysis.totals import Floats, Totals

PRIORS = {"shrunk, sd 0.1": normal(0.1), "shrunk, default": DEFAULT_PRIOR}
NAIVE = "naive"

CURSE_RATES = (0.010, 0.011)
CURSE_DIFF = CURSE_RATES[1] - CURSE_RATES[0]
CURSE_UNITS = (163_000, 16_300)

# Decker gives the means and the control's rate. The spread of the orders is our choice.
REVENUE_MEANS = (12.0, 14.0)
REVENUE_DIFF = REVENUE_MEANS[1] - REVENUE_MEANS[0]
MEAN_ORDER = REVENUE_MEANS[0] / 0.005
ORDER_VARIATION = 0.5
REVENUE_UNITS, LOOK_EVERY = 30_000, 1_000
DIP, DIP_FROM = -4.0, 6_000
"""In Decker's figure the naive difference is still this low after this many units."""


@dataclass(frozen=True)
class Agreement:
    """A one-sided p-value and the conjugate chance to win, in each of many experiments."""

    test: str
    units: int
    rates: tuple[float, float]
    p_value: Floats
    prob: Floats

    @property
    def gap(self) -> Floats:
        """How far the two are from adding up to one."""
        return np.abs(self.p_value + self.prob - 1)


@dataclass(frozen=True)
class Curse:
    """Many experiments with the same true difference, of which some come out significant."""

    units: int
    diff: Floats
    winner: NDArray[np.bool_]
    overstatement: Mapping[str, float]
    """By estimate: the winners' mean difference over the true one."""


@dataclass(frozen=True)
class Rollercoaster:
    """One revenue experiment, look by look."""

    units: Floats
    estimates: Mapping[str, Naive | Posterior]
    dips: Mapping[str, float]
    """By estimate: the share of all such experiments that dip as far as Decker's."""


@dataclass(frozen=True)
class Errors:
    """The final differences of those revenue experiments that a filter keeps."""

    kept: str
    share: float
    diff: Mapping[str, Floats]

    def bias(self, estimate: str) -> float:
        return float(np.mean(self.diff[estimate] - REVENUE_DIFF))

    def squared_error(self, estimate: str) -> float:
        return float(np.mean((self.diff[estimate] - REVENUE_DIFF) ** 2))


def p_value_against_prob(rng: Generator, runs: int = 1000) -> list[Agreement]:
    """Trencseni's settings, each with its units split between two arms by coin toss."""
    tests: dict[str, Callable[[Totals], PValues]] = {"z-test": z_test, "Fisher": fisher_test}
    settings = [
        ("z-test", 100, (0.1, 0.1)),
        ("z-test", 1000, (0.5, 0.5)),
        ("z-test", 1000, (0.5, 0.53)),
        ("z-test", 10_000, (0.01, 0.01)),
        ("Fisher", 20, (0.5, 0.5)),
        ("Fisher", 1000, (0.5, 0.5)),
    ]
    found = []
    for test, units, rates in settings:
        n = rng.multinomial(units, [0.5, 0.5], runs)
        totals = Totals.from_counts(n, rng.binomial(n, rates))
        p_value = tests[test](totals).one_sided[:, 0]
        prob = estimate_conjugate(totals, Model(), intervals=False).prob[:, 0]
        defined = ~np.isnan(p_value)
        found.append(Agreement(test, units, rates, p_value[defined], prob[defined]))
    return found


def winners_curse(
    rng: Generator, priors: Mapping[str, Prior] = PRIORS, runs: int = 400_000
) -> list[Curse]:
    return [_curse(rng, priors, runs, units) for units in CURSE_UNITS]


def rollercoaster(
    rng: Generator, priors: Mapping[str, Prior] = PRIORS, runs: int = 500
) -> Rollercoaster:
    """Of `runs` experiments, one that dips as Decker's does and then ends nearest the truth."""
    units = np.arange(LOOK_EVERY, REVENUE_UNITS + 1, LOOK_EVERY, dtype=np.float64)
    totals = _revenue(rng, runs, len(units))
    paths = {
        name: estimate.diff.reshape(runs, -1)[:, units >= DIP_FROM]
        for name, estimate in _revenue_estimates(totals, priors, intervals=False).items()
    }
    dipped = {name: (path <= DIP).any(axis=1) for name, path in paths.items()}
    miss = np.abs(paths[NAIVE][:, -1] - REVENUE_DIFF)
    start = np.where(dipped[NAIVE], miss, np.inf).argmin() * len(units)
    shown = _revenue_estimates(totals[start : start + len(units)], priors, intervals=True)
    return Rollercoaster(units, shown, {name: float(each.mean()) for name, each in dipped.items()})


def revenue_errors(
    rng: Generator, priors: Mapping[str, Prior] = PRIORS, runs: int = 20_000
) -> list[Errors]:
    """All experiments, then only those that each of two usual filters calls winners."""
    totals = _revenue(rng, runs, looks=1)
    estimates = _revenue_estimates(totals, priors, intervals=False)
    p_value = estimate_naive(totals, Model("revenue")).p_value
    filters = {
        "all": np.full(p_value.shape, True),
        "treatment ahead": estimates[NAIVE].diff > 0,
        "significant winners": p_value < SIGNIFICANT,
    }
    return [
        Errors(kept, float(keep.mean()), {name: e.diff[keep] for name, e in estimates.items()})
        for kept, keep in filters.items()
    ]


def _curse(rng: Generator, priors: Mapping[str, Prior], runs: int, units: int) -> Curse:
    n = np.full((runs, 2), units)
    totals = Totals.from_counts(n, rng.binomial(n, CURSE_RATES))
    naive = estimate_naive(totals, Model())
    diff, winner = naive.diff[:, 0], naive.p_value[:, 0] < SIGNIFICANT
    # A shrunk estimate costs more, and this many winners fix its mean to half a percent.
    winners = totals[np.flatnonzero(winner)[:10_000]]
    of_winners = {NAIVE: diff[winner]} | {
        name: estimate_shrunk(winners, Model(prior=prior), intervals=False).diff
        for name, prior in priors.items()
    }
    overstatement = {name: float(each.mean()) / CURSE_DIFF for name, each in of_winners.items()}
    return Curse(units, diff, winner, overstatement)


def _revenue_estimates(
    totals: Totals, priors: Mapping[str, Prior], *, intervals: bool
) -> dict[str, Naive | Posterior]:
    shrunk = {
        name: estimate_shrunk(totals, Model("revenue", prior), intervals=intervals)
        for name, prior in priors.items()
    }
    return {NAIVE: estimate_naive(totals, Model("revenue")), **shrunk}


def _revenue(rng: Generator, runs: int, looks: int) -> Totals:
    """Each run's looks in turn. The treatment wins more buyers; orders are log-normal."""
    shape, step = (runs, looks, 2), REVENUE_UNITS // looks // 2
    buyers = rng.binomial(step, np.divide(REVENUE_MEANS, MEAN_ORDER), shape)
    log_variance = np.log1p(ORDER_VARIATION**2)
    orders = MEAN_ORDER * rng.lognormal(-log_variance / 2, np.sqrt(log_variance), buyers.sum())
    cell = np.repeat(np.arange(buyers.size), buyers.ravel())
    sums = (np.bincount(cell, orders**power, buyers.size) for power in (1, 2))
    n, converters, total, squares = (
        each.reshape(shape).cumsum(axis=1, dtype=np.float64).reshape(-1, 2)
        for each in (np.full(shape, step), buyers, *sums)
    )
    return Totals(n, converters, total, m2=squares - total**2 / n, absolute=total)
