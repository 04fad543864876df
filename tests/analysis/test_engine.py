"""The engine's accuracy, against slow independent integration."""

import numpy as np
import pytest
from pytest import approx
from scipy.special import betainc, betaincinv
from slow_posterior import errors, random_counts, slow_evidence, slow_posterior
from value_totals import counts, totals_of

from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.posterior import (
    chance_within,
    estimate_conjugate,
    estimate_shrunk,
    log_evidence,
)
from liftwatch.analysis.metrics import KINDS
from liftwatch.analysis.priors.families import horseshoe, normal, spike_slab, student_t
from liftwatch.analysis.priors.prior import DEFAULT_PRIOR
from liftwatch.analysis.totals import Totals

PRIORS = [DEFAULT_PRIOR, normal(0.1), student_t(), DEFAULT_PRIOR, horseshoe(), spike_slab()]


def assert_accurate(x, n, prior, better="higher", power=17):
    """`prior` is the shrunk one, or None for the conjugate estimate."""
    x, n, sign = np.array(x), np.array(n), 1 if better == "higher" else -1
    totals = Totals.from_counts([n], [x])
    if prior is None:
        found = estimate_conjugate(totals, Model(better=better))
        exact = slow_posterior(x + 1, n + 2, sign=sign, power=power + 1)
    else:
        found = estimate_shrunk(totals, Model(prior=prior, better=better))
        exact = slow_posterior(x, n, prior, sign=sign, power=power)
    assert {name: share for name, share in errors(found, exact).items() if not share < 1} == {}


@pytest.mark.parametrize("seed", range(32))
def test_two_arms_at_random_counts(seed):
    x, n = random_counts(np.random.default_rng(seed), 2)
    assert_accurate(x, n, [*PRIORS, None, None][seed % 8], "lower" if seed % 3 else "higher")


@pytest.mark.parametrize(("seed", "arms"), list(enumerate([3, 3, 4, 5, 3, 7, 10, 3])))
def test_many_arms_at_random_counts(seed, arms):
    x, n = random_counts(np.random.default_rng(seed), arms)
    prior = [*PRIORS, None, DEFAULT_PRIOR][seed]
    assert_accurate(x, n, prior, "lower" if seed % 2 else "higher", power=18)


@pytest.mark.parametrize(
    ("x", "n", "prior"),
    [
        ([0, 0], [990, 10], DEFAULT_PRIOR),
        ([4950, 75], [99_000, 1000], DEFAULT_PRIOR),
        ([100, 0], [2000, 2000], DEFAULT_PRIOR),
        ([1000, 9000], [10**5, 10**5], DEFAULT_PRIOR),
        ([1000, 9000], [10**5, 10**5], normal(0.003)),
        ([10**7, 9 * 10**7], [10**9, 10**9], horseshoe()),
        ([10**8, 10**8 + 20_000], [10**9, 10**9], DEFAULT_PRIOR),
        ([999, 1000], [1000, 1000], normal(1.0)),
        ([0, 5], [100, 5], None),
        ([0, 10**4], [10**6, 10**6], None),
        ([2, 0, 1], [700, 500, 300], DEFAULT_PRIOR),
        ([9000, 1000, 3], [10**5, 10**5, 20], DEFAULT_PRIOR),
        ([3, 0, 10**7], [50, 0, 10**9], None),
    ],
)
def test_hard_cases(x, n, prior):
    assert_accurate(x, n, prior)


@pytest.mark.parametrize("type", ["revenue", "mean"])
@pytest.mark.parametrize("sizes", [(300, 100), (20_000, 20_000), (4000, 900, 2000)])
def test_revenue_and_mean(type, sizes):
    rng = np.random.default_rng(1)
    totals = totals_of(*(rng.gamma(2, 20, n) * (rng.random(n) < 0.1) for n in sizes))
    [linked] = KINDS[type].link(totals)
    name = "log" if type == "revenue" else "identity"
    for estimate, arms, prior in (
        (estimate_shrunk, linked.arms, DEFAULT_PRIOR),
        (estimate_conjugate, linked.conjugate, None),
    ):
        exact = slow_posterior(
            arms.x.ravel(),
            arms.n.ravel(),
            prior,
            link=name,
            origin=linked.origin,
            power=17 if prior else 19,
        )
        exact |= {key: exact[key] * linked.unit for key in ("diff_low", "diff_high")}
        assert max(errors(estimate(totals, Model(type)), exact).values()) < 1


@pytest.mark.parametrize("beta", [(0.5, 0.5), (0.1, 10), (3, 97), (1e6, 1e6)])
@pytest.mark.parametrize("arms", [((0, 40), (2, 55)), ((800, 9000), (95, 1000))])
def test_any_beta_prior_against_the_incomplete_beta_function(beta, arms):
    (a0, b0), (a1, b1) = ((beta[0] + x, beta[1] + n - x) for x, n in arms)
    control = betaincinv(a0, b0, (np.arange(4000) + 0.5) / 4000)
    found = estimate_conjugate(counts(*arms), Model(conjugate_prior=beta))
    assert found.prob == approx(1 - betainc(a1, b1, control).mean(), abs=1e-4)


@pytest.mark.parametrize(("better", "sign"), [("higher", 1), ("lower", -1)])
@pytest.mark.parametrize(("x", "n"), [([245, 240], [518, 482]), ([9, 6, 14], [900, 800, 1000])])
def test_chance_within_a_margin(better, sign, x, n):
    totals, model = Totals.from_counts([n], [x]), Model(better=better)
    shrunk = slow_posterior(x, n, DEFAULT_PRIOR, sign=sign, margin=0.05, power=16)
    conjugate = slow_posterior(np.add(x, 1), np.add(n, 2), sign=sign, margin=0.05, power=16)
    assert chance_within(totals, model, 0.05)[0] == approx(shrunk["prob"], abs=1e-3)
    assert chance_within(totals, model, 0.05, shrunk=False)[0] == approx(
        conjugate["prob"], abs=1e-3
    )


@pytest.mark.parametrize(
    ("x", "n"),
    [([0, 4], [900, 1000]), ([500, 640], [10**4, 10**4]), ([30, 41, 22, 60], [90, 99, 80, 120])],
)
def test_evidence(x, n):
    sd = [0.003, 0.06, 0.25, 1.0]
    [found], exact = (
        log_evidence(Totals.from_counts([n], [x]), KINDS["conversion"], sd),
        slow_evidence(x, n, sd),
    )
    assert found - found[0] == approx(exact - exact[0], abs=3e-3)
