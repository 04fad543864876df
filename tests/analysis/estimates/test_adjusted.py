"""Variance reduction and phases, against least squares and simulated truth."""

import numpy as np
import pytest
from regressions import phase, raw_and_adjusted

from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.adjusted import adjust
from liftwatch.analysis.estimates.naive import estimate_naive
from liftwatch.analysis.estimates.posterior import estimate_shrunk
from liftwatch.analysis.metrics import KINDS


def draw(rng, units=2000, lift=0.0):
    habit, arm = rng.gamma(1.5, 10, units), rng.integers(2, size=units)
    return habit * rng.gamma(20, 1 / 20, units) * (1 + lift * arm), arm, habit[:, None]


def naive(totals, type="revenue"):
    return estimate_naive(totals, Model(type))


def assert_same(one, other):
    for name, values in vars(one).items():
        assert values == pytest.approx(getattr(other, name), rel=1e-9), name


def test_the_difference_is_that_of_least_squares_even_where_the_arms_covariates_differ():
    y, arm, habit = draw(rng := np.random.default_rng(0), lift=0.1)
    covariates = np.column_stack([habit[:, 0] + 3 * arm, rng.normal(size=len(y))])
    fitted = np.linalg.lstsq(np.column_stack([arm, arm * 0 + 1, covariates]), y)[0]
    _, adjusted = raw_and_adjusted("revenue", y, arm, covariates)
    assert naive(adjusted).diff.item() == pytest.approx(fitted[0], rel=1e-9)


@pytest.mark.parametrize("effect", ["in proportion", "the same for all"])
def test_the_interval_of_a_large_lift_allows_for_the_error_of_the_baseline(effect):
    rng, covered = np.random.default_rng(1), []
    for _ in range(1000):
        y, arm, habit = draw(rng, 600)
        y = y + 0.5 * arm * (y if effect == "in proportion" else 15)
        found = naive(raw_and_adjusted("revenue", y, arm, habit)[1])
        covered.append([found.low <= 0.5 <= found.high, found.diff_low <= 7.5 <= found.diff_high])
    of_lift, of_difference = np.mean(covered, axis=0).ravel()
    assert 0.93 <= of_lift <= 0.97 and of_difference >= 0.93


@pytest.mark.parametrize("type", ["conversion", "ratio"])
def test_the_error_of_a_rate_and_of_a_ratio_is_their_real_scatter(type):
    rng, raw, errors, diffs = np.random.default_rng(2), [], [], []
    for _ in range(400):
        habit, arm = rng.beta(0.3, 0.5, 1000), rng.integers(2, size=1000)
        views = rng.poisson(5, 1000) if type == "ratio" else None
        y = rng.binomial(1 if views is None else views, habit)
        covariates = np.column_stack(
            [habit, habit * (1 if views is None else rng.poisson(5, 1000))]
        )
        before, after = (naive(t, type) for t in raw_and_adjusted(type, y, arm, covariates, views))
        (
            raw.append(before.diff),
            diffs.append(after.diff),
            errors.append(after.diff_high - after.diff),
        )
    assert np.std(diffs) == pytest.approx(np.mean(errors) / 1.96, rel=0.1)
    assert np.std(diffs) < 0.75 * np.std(raw)


def test_the_shrunk_rate_is_as_sure_as_the_adjusted_one():
    rng = np.random.default_rng(3)
    habit, arm = rng.beta(0.3, 0.5, 20_000), rng.integers(2, size=20_000)
    _, adjusted = raw_and_adjusted(
        "conversion", rng.random(20_000) < habit + arm / 8, arm, habit[:, None]
    )
    shrunk, plain = estimate_shrunk(adjusted, Model()), naive(adjusted, "conversion")
    assert shrunk.diff_high - shrunk.diff_low == pytest.approx(
        plain.diff_high - plain.diff_low, rel=0.03
    )


def test_constant_and_repeated_covariates_change_nothing():
    y, arm, habit = draw(np.random.default_rng(4))
    extra = np.column_stack([habit, 0 * habit, 0 * habit + 1e9, 2 * habit + 7])
    assert_same(*(raw_and_adjusted("revenue", y, arm, each)[1] for each in (habit, extra)))


def test_totals_stay_raw_without_a_gain_or_with_few_converters():
    y, arm, habit = draw(rng := np.random.default_rng(5))
    assert_same(*raw_and_adjusted("revenue", y, arm, rng.normal(size=(len(y), 5))))
    assert_same(*raw_and_adjusted("revenue", y * (habit[:, 0] > 45), arm, habit))


def test_an_adjusted_rate_outside_zero_to_one_is_not_used():
    arm, score = np.arange(2000) % 2, np.random.default_rng(6).normal(size=2000)
    raw, adjusted = raw_and_adjusted("conversion", score > -1, arm, (score + 8 * arm)[:, None])
    assert_same(raw, adjusted)


def test_phases_have_the_same_weights_in_every_arm():
    rng, lifts, errors = np.random.default_rng(7), [], []
    for _ in range(400):
        arms = [(rng.random(n) < share) * 1 for n, share in ((3000, 0.05), (2000, 0.5))]
        values = [rng.random(len(arm)) < rate for arm, rate in zip(arms, (0.1, 0.3), strict=True)]
        raw = phase(np.hstack(values), np.hstack(arms)).summary.totals
        found = naive(
            adjust(KINDS["conversion"], raw, list(map(phase, values, arms))), "conversion"
        )
        lifts.append(found.diff), errors.append((found.diff_high - found.diff) / 1.96)
    assert abs(np.mean(lifts)) < 3 * np.std(lifts) / 20 < 0.05 * naive(raw).diff.item()
    assert np.std(lifts) == pytest.approx(np.mean(errors), rel=0.1)
