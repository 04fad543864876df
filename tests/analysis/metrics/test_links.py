"""Revenue and mean metrics."""

import numpy as np
import pytest
from pytest import approx
from value_totals import totals_of

from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.naive import estimate_naive
from liftwatch.analysis.estimates.posterior import estimate_all, estimate_conjugate, estimate_shrunk
from liftwatch.analysis.priors.families import normal
from liftwatch.analysis.priors.prior import DEFAULT_PRIOR
from liftwatch.analysis.totals import Totals

pytestmark = pytest.mark.filterwarnings("error")

REVENUE, MEAN = Model("revenue"), Model("mean")
BAYESIAN = pytest.mark.parametrize("estimate", [estimate_conjugate, estimate_shrunk])
EVERY = pytest.mark.parametrize("estimate", [estimate_naive, estimate_conjugate, estimate_shrunk])
MODELS = pytest.mark.parametrize("model", [REVENUE, MEAN])

# Each has a mean of one.
ORDERS = {
    "log-normal": lambda rng, size: rng.lognormal(-0.32, 0.8, size),
    "gamma": lambda rng, size: rng.gamma(0.8, 1.25, size),
    "fixed price": lambda rng, size: np.ones(size),
    "refunds": lambda rng, size: (
        rng.gamma(4, 0.3125, size) * rng.choice([1, -1], size, p=[0.9, 0.1])
    ),
}
SHOPS = {name: [(orders, 1), (orders, 1)] for name, orders in ORDERS.items()} | {
    "90/10, unequal variances": [(ORDERS["fixed price"], 9), (ORDERS["gamma"], 1)],
}


def coverage(estimate, shop, prior, buyers, experiments=3000):
    """How often the lift's and the difference's intervals hold an effect drawn from the prior."""
    rng = np.random.default_rng(0)
    ratio = np.exp(rng.normal(0, rng.choice(prior.sd, experiments, p=prior.weights)))
    arms = []
    for (orders, share), size in zip(shop, [np.ones(experiments), ratio], strict=True):
        n = np.full(experiments, 50.0 * buyers * share)
        x = rng.binomial(50 * buyers * share, 0.02, experiments)
        experiment = np.repeat(np.arange(experiments), x)
        values = 40 * orders(rng, x.sum()) * size[experiment]
        total, squares, absolute = (
            np.bincount(experiment, each, experiments) for each in (values, values**2, abs(values))
        )
        arms.append([n, x, total, squares - total**2 / n, absolute])
    found = estimate(Totals(*np.stack(arms, axis=-1)), Model("revenue", prior))
    lift = ratio[:, None] - 1
    return [
        np.mean((found.low < lift) & (lift < found.high)),
        np.mean((found.diff_low < 0.8 * lift) & (0.8 * lift < found.diff_high)),
    ]


@pytest.mark.parametrize("shop", SHOPS)
@pytest.mark.parametrize(
    ("estimate", "prior"),
    [
        (estimate_shrunk, DEFAULT_PRIOR),
        (estimate_shrunk, normal(0.3)),
        (estimate_conjugate, DEFAULT_PRIOR),
    ],
)
def test_intervals_cover_from_a_hundred_buyers(shop, estimate, prior):
    assert coverage(estimate, SHOPS[shop], prior, buyers=100) == approx([0.95, 0.95], abs=0.02)


@BAYESIAN
@MODELS
def test_the_arithmetic_mean_is_estimated_whatever_the_shape(estimate, model):
    """The treatment's typical order is far smaller, and its mean is a tenth larger."""
    rng = np.random.default_rng(0)
    found = estimate(totals_of(np.ones(10**6), rng.gamma(0.2, 5.5, 10**6)), model)
    assert (found.lift, found.diff) == (approx(0.1, abs=0.008), approx(0.1, abs=0.008))


@EVERY
@MODELS
@pytest.mark.parametrize(
    "arms",
    [
        ([0, 0, 5, 0, 31], [0, 12, 0, 9, 44]),
        ([0] * 90 + [3] * 10, [0] * 99),
        ([9, 8, 7], [1, -5, 2]),
    ],
)
def test_the_currency_does_not_matter(estimate, model, arms):
    small, large = (
        estimate(totals_of(*(np.multiply(a, k) for a in arms)), model) for k in (1, 150)
    )
    for name, values in vars(small).items():
        expected = values * (150 if name.startswith("diff") else 1)
        assert getattr(large, name) == approx(expected, rel=1e-9, abs=1e-12, nan_ok=True), name


@BAYESIAN
@pytest.mark.parametrize(
    "arms",
    [
        ([7], [9]),
        ([0] * 9, [0] * 8),
        ([0] * 9, [0, 0, 25]),
        ([], [4, 0]),
        ([5] * 9, [5] * 9),
        ([5, -5], [2, 0]),
    ],
)
def test_revenue_is_finite_from_the_first_look(estimate, arms):
    found = estimate(totals_of(*arms), REVENUE)
    assert all(np.isfinite(values).all() for values in vars(found).values())
    assert found.low < found.high and 0.05 < found.prob < 0.97


def test_one_unit_in_each_arm_has_means_but_no_naive_interval():
    found = estimate_naive(totals_of([7], [9]), REVENUE)
    assert (found.diff, found.lift) == (2, approx(2 / 7))
    assert np.isnan([found.low, found.high, found.diff_low, found.diff_high, found.p_value]).all()


def test_a_less_negative_mean_is_ahead():
    found = estimate_all(totals_of([-6, -2], [-3, -1]), MEAN)
    assert (found.naive.diff, found.naive.lift) == (2, 0.5)
    assert found.naive.p_value < 0.5 < found.shrunk.prob < found.conjugate.prob
    assert found.conjugate.lift == approx(0.5)


@BAYESIAN
def test_a_mean_near_zero_has_no_lift_and_risks_in_typical_values(estimate):
    found = estimate(totals_of([-4, 4] * 50, [-5, 3] * 50), MEAN)
    assert np.isnan([found.lift, found.low, found.high]).all()
    assert found.diff_low < found.diff < 0
    assert found.regret[0, 1] - found.regret[0, 0] == approx(-found.diff / 4)


@BAYESIAN
def test_revenue_with_a_negative_total_is_a_mean(estimate):
    totals = totals_of([20, 30, 0, 25] * 9, [20, -30, 0, 5] * 9)
    revenue, mean = estimate(totals, REVENUE), estimate(totals, MEAN)
    assert (revenue.lift, revenue.prob) == (mean.lift, mean.prob)
    assert revenue.lift < -0.9


@pytest.mark.parametrize("estimate", [estimate_naive, estimate_conjugate])
@MODELS
def test_four_times_the_data_halves_the_interval(estimate, model):
    some, more = (estimate(totals_of(*[[0, 0, 0, 8] * k] * 2), model) for k in (100, 400))
    assert more.high - more.low == approx((some.high - some.low) / 2, rel=0.02)


@EVERY
@MODELS
def test_huge_values_that_differ_by_one_keep_their_variance(estimate, model):
    found = estimate(totals_of([1e9, 1e9 + 1] * 500, [1e9 + 1, 1e9 + 2] * 500), model)
    assert found.diff == approx(1, abs=1e-3)
    assert found.diff_high - found.diff_low == approx(2 * 1.96 * (0.5 / 1000) ** 0.5, rel=0.01)
