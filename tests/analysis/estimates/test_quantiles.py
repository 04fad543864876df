"""Ratios and quantiles of rows, where the unit of variance is not the row."""

import clusters
import numpy as np
import pytest

from liftwatch.analysis import histogram
from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.naive import estimate_naive
from liftwatch.analysis.estimates.posterior import estimate_shrunk


def test_a_histogram_gives_every_quantile_within_half_a_percent_at_every_look(monkeypatch):
    monkeypatch.setattr(histogram, "_CELLS_AT_ONCE", 5000)
    rng = np.random.default_rng(0)
    x = rng.choice([-1, 0, 1, 1], 3000) * rng.lognormal(0, 4, 3000)
    look, shares = rng.integers(10, size=3000), np.array([0.001, 0.1, 0.4, 0.5, 0.95, 0.999])
    found = clusters.histogram_of(look, 0 * look, x).quantiles(np.tile(shares, (10, 2, 1))).value
    exact = [np.quantile(x[look <= k], shares, method="inverted_cdf") for k in range(10)]
    assert found[:, 0] == pytest.approx(np.array(exact), rel=0.005)
    assert np.isnan(found[:, 1]).all()


@pytest.mark.parametrize("name", clusters.METRICS)
def test_the_error_is_the_real_scatter_between_random_splits(name):
    rng, model = np.random.default_rng(1), Model(clusters.METRICS[name].type)
    unit, x = clusters.draw(rng, 2000)
    naive = [
        estimate_naive(clusters.totals(name, unit, x, rng.integers(2, size=2000)), model)
        for _ in range(200)
    ]
    errors = np.ravel([each.diff / (each.diff_high - each.diff) * 1.96 for each in naive])
    assert errors.std() == pytest.approx(1, abs=0.15)  # taken as independent, rows would give 2


def test_too_few_rows_beyond_the_quantile_give_no_interval():
    unit = np.arange(300)
    totals = clusters.totals("p95", unit, 1.0 + unit, unit % 2)
    assert np.isnan(estimate_naive(totals, Model("quantile")).low).all()
    assert estimate_shrunk(totals, Model("quantile")).prob.item() == pytest.approx(0.5)


def test_ties_at_the_quantile_give_exactly_no_lift():
    rng, unit = np.random.default_rng(2), np.arange(20_000)
    arm = unit % 2
    ratings = np.where(rng.random(len(unit)) < 0.2 + 0.1 * arm, 3, rng.choice([4, 4, 5], len(unit)))
    totals = clusters.totals("p50", unit, ratings.astype(float), arm)
    assert estimate_naive(totals, Model("quantile")).lift.item() == 0
    assert abs(estimate_shrunk(totals, Model("quantile")).lift.item()) < 1e-6


def test_a_quantile_that_hovers_between_two_values_is_seldom_a_clear_change():
    rng, unit = np.random.default_rng(3), np.arange(2000)
    splits = (
        clusters.totals("p50", unit, rng.choice([3.0, 4], 2000), unit % 2) for _ in range(300)
    )
    p_values = np.ravel([estimate_naive(totals, Model("quantile")).p_value for totals in splits])
    assert (p_values < 0.005).mean() <= 0.01
