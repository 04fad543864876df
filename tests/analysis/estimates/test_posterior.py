"""Known answers, and the properties that every estimate must have."""

import tracemalloc
from dataclasses import fields, replace

import numpy as np
import pytest
from pytest import approx
from value_totals import counts, totals_of

from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.naive import estimate_naive
from liftwatch.analysis.estimates.posterior import (
    chance_within,
    estimate_all,
    estimate_conjugate,
    estimate_shrunk,
)
from liftwatch.analysis.priors.families import horseshoe, normal
from liftwatch.analysis.totals import Totals

pytestmark = pytest.mark.filterwarnings("error")

DEFAULT, LOWER = Model(), Model(better="lower")
BAYESIAN = pytest.mark.parametrize("estimate", [estimate_conjugate, estimate_shrunk])
TYPES = pytest.mark.parametrize("type", ["conversion", "revenue", "mean"])
TWO, THREE = [(50, 10_000), (70, 10_000)], [(50, 10_000), (70, 10_000), (62, 10_000)]
COOKIE_CATS = [(8502, 44_700), (8279, 45_489)]

# Lift, low, high, prob, risk and prob_best, from importance sampling on 2²⁰ Sobol points.
REFERENCE = [
    (TWO, "conjugate", "0.3922 -0.024 1.007 0.9661 0.00289"),
    (TWO, "sd 0.1", "0.0793 -0.090 0.281 0.8098 0.00948"),
    (TWO, "default", "0.0674 -0.048 0.524 0.6757 0.00488"),
    ([(3, 2000), (15, 2000)], "default", "0.2861 -0.063 4.42 0.7147 0.00682"),
    ([(15, 2000), (3, 2000)], "default", "-0.2225 -0.816 0.067 0.2853 0.2278"),
    ([(0, 2000), (10, 2000)], "default", "0.495 -0.067 10.4 0.7315 0.00782"),
    ([(0, 999), (0, 999)], "default", "0.00000 -0.258 0.347 0.50000 0.02863"),
    (COOKIE_CATS, "conjugate", "-0.0431 -0.069 -0.017 0.0008 0.04312"),
    (COOKIE_CATS, "default", "-0.0354 -0.065 -0.001 0.0158 0.03545"),
    ([(955, 24_343), (1139, 24_600)], "default", "0.1541 0.043 0.268 0.9962 0.00002"),
    (
        THREE,
        "conjugate",
        "0.3922,0.2353 -0.024,-0.144 1.007,0.795 0.9661,0.8713 "
        "0.00289,0.01344 0.0173,0.7452,0.2374",
    ),
    (
        THREE,
        "sd 0.1",
        "0.0792,0.0470 -0.090,-0.118 0.280,0.242 0.8096,0.7008 "
        "0.00949,0.01692 0.1108,0.5712,0.3180",
    ),
    (
        THREE,
        "default",
        "0.0457,0.0270 -0.046,-0.072 0.453,0.339 0.6421,0.5961 "
        "0.00482,0.00758 0.2310,0.4451,0.3238",
    ),
]


@pytest.mark.parametrize(("arms", "method", "row"), REFERENCE)
def test_reference_values(arms, method, row):
    estimate = estimate_conjugate if method == "conjugate" else estimate_shrunk
    found = estimate(counts(*arms), Model(prior=normal(0.1)) if method == "sd 0.1" else DEFAULT)
    names = ["lift", "low", "high", "prob", "risk", "prob_best"]
    for name, cell in zip(names, row.split(), strict=False):
        for value, text in zip(getattr(found, name)[0], cell.split(","), strict=True):
            last_digit = 10.0 ** -len(text.partition(".")[2])
            assert value == approx(float(text), abs=1.5 * last_digit), name


def many_looks(type, arms, looks=40):
    """Looks of every size, from no units to millions, with some negative totals."""
    rng = np.random.default_rng(arms)
    n = np.floor(10 ** rng.uniform(-0.3, 7, (looks, 1)) * rng.uniform(0.2, 1, (looks, arms)))
    x = rng.binomial(n.astype(int), 10 ** rng.uniform(-3, 0, (looks, 1))).astype(float)
    if type == "conversion":
        return Totals.from_counts(n, x)
    total = x * rng.normal(30, 40 / np.sqrt(x + 1))
    m2 = total**2 * (1 / np.maximum(x, 1) - 1 / np.maximum(n, 1)) + 1600 * np.maximum(x - 1, 0)
    return Totals(n, x, total, m2, np.abs(total) + 10 * np.maximum(x - 1, 0))


def columns(totals, model):
    estimates = estimate_all(totals, model)
    return estimates.trajectory_columns() | estimates.arm_columns()


def assert_same(found, expected, tolerance=1e-9):
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, tolerance, tolerance / 100, err_msg=name)


def test_one_unit_in_each_arm_has_a_closed_form():
    higher, lower = (estimate_conjugate(counts((1, 1), (0, 1)), m) for m in (DEFAULT, LOWER))
    assert higher.prob == approx(1 / 6, abs=1e-4)
    assert higher.regret[0] * 2 / 3 == approx([1 / 30, 11 / 30], rel=1e-3)
    assert lower.prob == approx(5 / 6, abs=1e-4)
    assert lower.regret[0] * 2 / 3 == approx([11 / 30, 1 / 30], rel=1e-3)
    assert lower.lift == higher.lift == approx(-0.5)


def test_z_test_and_posterior_nearly_agree():
    found = estimate_all(counts((245, 518), (240, 482)), DEFAULT)
    assert found.naive.p_value == approx(0.215, abs=5e-4)
    assert found.conjugate.prob == approx(0.785, abs=5e-4)
    assert estimate_naive(counts((245, 518), (240, 482)), LOWER).p_value == approx(0.785, abs=5e-4)


def test_naive_intervals_follow_the_delta_method():
    found = estimate_naive(counts((100, 1000), (240, 2000)), DEFAULT)
    assert (found.diff, found.lift) == (approx(0.02), approx(0.2))
    assert found.diff_high - 0.02 == approx(1.959964 * (0.09 / 1000 + 0.1056 / 2000) ** 0.5)
    assert 0.2 - found.low == approx(1.959964 * 1.2 * (0.9 / 100 + 0.88 / 240) ** 0.5)


@BAYESIAN
@TYPES
def test_swapping_the_arms_mirrors_the_estimate(estimate, type):
    totals, model = many_looks(type, 2), Model(type)
    found, swapped = estimate(totals, model), estimate(totals[:, ::-1], model)
    assert swapped.prob == approx(1 - found.prob, abs=1e-9)
    width = found.diff_high - found.diff_low
    assert np.abs((swapped.diff + found.diff) / width).max() < 1e-6
    assert np.abs((swapped.diff_low + found.diff_high) / width).max() < 1e-6


@BAYESIAN
@pytest.mark.parametrize("arms", [2, 4])
@pytest.mark.parametrize(("model", "sign"), [(DEFAULT, 1), (LOWER, -1)])
def test_regrets_differ_by_the_lift(estimate, arms, model, sign):
    found = estimate(many_looks("conversion", arms), model, intervals=False)
    assert found.regret[:, :1] - found.regret[:, 1:] == approx(sign * found.lift, abs=1e-9)
    assert found.prob_best.sum(1) == approx(1)


@BAYESIAN
def test_clear_results_keep_their_size(estimate):
    assert 0 <= estimate(counts((1000, 100_000), (9000, 100_000)), DEFAULT).risk < 1e-12
    assert estimate(counts((20_000, 100_000), (10_000, 100_000)), DEFAULT).risk == approx(0.5, 1e-3)


@BAYESIAN
def test_identical_arms_are_alike(estimate):
    large = estimate(counts(*[(60_000, 2_000_000)] * 2), DEFAULT)
    assert (large.prob, large.lift) == (approx(0.5), approx(0, abs=1e-12))
    for arms in (3, 50):
        small = estimate(counts(*[(5, 50)] * arms), DEFAULT)
        assert small.prob_best == approx(1 / arms)
        assert small.prob == approx(0.5)


@TYPES
@pytest.mark.parametrize("arms", [2, 3])
def test_a_look_does_not_depend_on_the_looks_beside_it(type, arms):
    totals, model = many_looks(type, arms), Model(type)
    whole = columns(totals, model)
    for looks in (slice(0, 1), slice(7, 8), slice(None, None, -3)):
        assert_same(columns(totals[looks], model), {k: v[looks] for k, v in whole.items()})


@pytest.mark.parametrize("type", ["revenue", "mean"])
@pytest.mark.parametrize("arms", [2, 3])
def test_rounding_in_the_totals_does_not_show(type, arms):
    totals, rng = many_looks(type, arms, 150), np.random.default_rng(0)
    shaken = {
        name: getattr(totals, name) * (1 + 1e-15 * rng.normal(size=totals.n.shape))
        for name in ("total", "m2", "absolute")
    }
    assert_same(columns(replace(totals, **shaken), Model(type)), columns(totals, Model(type)))


EDGES = [(0, 0), (0, 1), (1, 1), (0, 50), (50, 50), (0, 1e9), (1e7, 1e9), (9e7, 1e9), (1e12, 1e12)]


@pytest.mark.parametrize("arms", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        DEFAULT,
        Model(prior=normal(1e-6), conjugate_prior=(1e6, 1e6)),
        Model(prior=normal(10.0), conjugate_prior=(0.01, 0.01)),
        Model(prior=horseshoe(), conjugate_prior=(0.5, 0.5), better="lower"),
    ],
)
def test_extreme_counts_give_finite_posteriors(arms, model):
    edges = np.random.default_rng(0).choice(EDGES, (80, arms))
    for name, values in columns(Totals.from_counts(edges[..., 1], edges[..., 0]), model).items():
        undefined = name.startswith(("naive", "p_value"))
        assert not np.isinf(values).any() and (undefined or not np.isnan(values).any()), name


def test_naive_is_undefined_without_converters_or_units():
    dead, empty = (estimate_naive(counts((0, 999), arm), DEFAULT) for arm in [(0, 999), (0, 0)])
    assert dead.diff == 0
    assert np.isnan([dead.lift, dead.low, dead.diff_low, dead.p_value, empty.diff]).all()


@BAYESIAN
@TYPES
def test_no_data_means_no_lift(estimate, type):
    found = estimate(totals_of([], []), Model(type))
    assert (found.diff, found.prob) == (approx(0, abs=1e-9), approx(0.5))
    assert found.risk > 0


@TYPES
def test_no_looks(type):
    found = columns(many_looks(type, 3)[:0], Model(type))
    assert (found["shrunk_lift"].shape, found["regret"].shape) == ((0, 2), (0, 3))


@BAYESIAN
def test_leaving_out_intervals_changes_nothing_else(estimate):
    totals = many_looks("conversion", 3)
    full, quick = estimate(totals, DEFAULT), estimate(totals, DEFAULT, intervals=False)
    for name in (field.name for field in fields(full)):
        expected = getattr(full, name) * (np.nan if name.endswith(("low", "high")) else 1)
        assert getattr(quick, name) == approx(expected, nan_ok=True)


def test_no_margin_is_the_chance_of_being_better():
    for model in (DEFAULT, LOWER):
        expected = estimate_shrunk(counts(*THREE), model).prob
        assert chance_within(counts(*THREE), model, 0) == approx(expected, abs=1e-4)


def test_memory_beside_the_result_does_not_grow_with_the_looks():
    def overhead(looks):
        totals = counts(*COOKIE_CATS)[np.zeros(looks, int)]
        tracemalloc.start()
        estimate_conjugate(totals, DEFAULT, intervals=False)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - looks * 12 * 8

    assert overhead(100_000) < 1.1 * overhead(40_000)
