import numpy as np
import pytest
from numpy.random import default_rng

from liftwatch.analysis.simulation import studies
from liftwatch.analysis.simulation.studies import NAIVE

NORMAL, DEFAULT = studies.PRIORS


def test_p_value_and_chance_to_win_add_up_to_one_only_with_many_converters():
    gaps = {
        (each.test, each.units): each.gap
        for each in studies.p_value_against_prob(default_rng(0), runs=200)
    }
    assert gaps["z-test", 1000].max() < 0.003
    assert gaps["z-test", 10_000].max() < 0.005
    assert gaps["z-test", 100].max() > 0.03
    assert gaps["Fisher", 1000].max() < 0.03
    assert gaps["Fisher", 20].mean() > 0.1


def test_significant_winners_overstate_their_lift_as_decker_found():
    large, small = studies.winners_curse(default_rng(0), priors={})
    assert large.winner.mean() == pytest.approx(0.80, abs=0.005)
    assert large.overstatement[NAIVE] == pytest.approx(1.125, abs=0.003)
    assert small.overstatement[NAIVE] == pytest.approx(2.79, abs=0.015)


def test_shrinking_removes_most_of_the_curse():
    _, small = studies.winners_curse(default_rng(0), runs=3000)
    assert 1 < small.overstatement[NORMAL] < 1.5
    assert 1 < small.overstatement[DEFAULT] < 1.5


@pytest.fixture(scope="module")
def errors():
    return studies.revenue_errors(default_rng(0), {NORMAL: studies.PRIORS[NORMAL]})


def test_simulated_revenue_has_the_mean_and_variance_of_its_model(errors):
    # A unit's second moment is rate · order² · (1 + 0.5²), and rate · order is its mean.
    variance = sum(mean * 2400 * 1.25 - mean**2 for mean in (12, 14)) / 15_000
    assert errors[0].bias(NAIVE) == pytest.approx(0, abs=0.05)
    assert errors[0].squared_error(NAIVE) == pytest.approx(variance, rel=0.03)


def test_the_shrunk_revenue_error_is_about_half_the_naive(errors):
    everything = errors[0]
    assert 0.45 < everything.squared_error(NORMAL) / everything.squared_error(NAIVE) <= 0.55


def test_keeping_winners_inflates_the_naive_and_mends_the_shrunk_bias(errors):
    everything, ahead, significant = errors
    assert 0.5 < ahead.bias(NAIVE) < significant.bias(NAIVE)
    assert everything.bias(NORMAL) < ahead.bias(NORMAL) < significant.bias(NORMAL) < 0


def test_the_rollercoaster_dips_while_the_shrunk_estimates_stay_calm():
    ride = studies.rollercoaster(default_rng(0), runs=60)
    assert ride.units.tolist() == list(range(1000, 30_001, 1000))
    assert ride.estimates[NAIVE].diff[5:].min() <= -4
    assert ride.dips[NAIVE] > 0.1
    for name in (NORMAL, DEFAULT):
        shrunk = ride.estimates[name]
        assert np.isfinite([shrunk.diff_low, shrunk.diff_high]).all()
        assert np.ptp(shrunk.diff) < np.ptp(ride.estimates[NAIVE].diff) / 3
        assert ride.dips[name] < ride.dips[NAIVE] / 5
