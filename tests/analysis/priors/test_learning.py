from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from liftwatch.analysis.metrics import KINDS
from liftwatch.analysis.priors import learning
from liftwatch.analysis.priors.families import normal
from liftwatch.analysis.priors.learning import SCALES, fit_prior, fit_weights, learn, likelihoods
from liftwatch.analysis.priors.past import PastExperiment
from liftwatch.analysis.priors.prior import DEFAULT_PRIOR, Prior
from liftwatch.analysis.totals import Totals

DEFAULT = np.array(
    [dict(zip(*vars(DEFAULT_PRIOR).values(), strict=True)).get(sd, 0) for sd in SCALES]
)


def simulate(prior, count, arms=2, units=1_000_000, seed=0):
    rng = np.random.default_rng(seed)
    sd = rng.choice(prior.sd, (count, 1), p=prior.weights)
    rates = expit(rng.normal(-2.5, 0.5, (count, 1)) + rng.normal(0, sd / 2**0.5, (count, arms)))
    return [
        PastExperiment.from_counts(f"test {i}", np.full(arms, units), converters)
        for i, converters in enumerate(rng.binomial(units, rates))
    ]


@pytest.mark.parametrize("arms", [2, 5])
def test_it_finds_the_prior_that_made_the_experiments(arms):
    truth = Prior((0.02, 0.2), (0.7, 0.3))
    learned = learn(simulate(truth, 1000, arms))
    for share in (0.5, 0.95):
        assert learned.prior.within(share) == pytest.approx(truth.within(share), rel=0.15)
    assert learned.gain.is_clear


def test_noise_is_not_learned_as_effect():
    learned = learn(simulate(normal(1e-6), 500, units=5000))
    assert learned.prior.within(0.8) < 0.04  # the naive lifts have a spread of 0.075


def test_arms_that_share_a_control_enter_jointly():
    units, converters = np.full(4, 1e6), np.array([100_000, 103_000, 103_200, 102_900])
    variances = 1 / converters + 1 / (units - converters)
    log_odds = np.log(converters / (units - converters))
    differences = log_odds[1:] - log_odds[0]

    def log_density(sd):
        each = variances + sd**2 / 2
        covariance = np.diag(each[1:]) + each[0]
        distance = differences @ np.linalg.solve(covariance, differences)
        return -(distance + np.linalg.slogdet(covariance)[1]) / 2

    [found] = likelihoods([PastExperiment.from_counts("a", units, converters)])
    expected = softmax([log_density(sd) for sd in SCALES])
    assert found / found.sum() == pytest.approx(expected, abs=1e-3)


def test_the_weights_are_those_that_slow_expectation_maximisation_reaches():
    likelihood = likelihoods(simulate(Prior((0.01, 0.1), (0.5, 0.5)), 60, units=100_000))
    blends = 0.95 * np.eye(len(SCALES)) + 0.05 * DEFAULT
    blended, weights = likelihood @ blends.T, np.full(len(SCALES), 0.1)
    for _ in range(5000):
        weights = (weights * (blended.T @ (1 / (blended @ weights))) + 5 * DEFAULT) / 65
    assert fit_weights(likelihood) == pytest.approx(weights @ blends, abs=2e-4)


def test_experiments_that_say_nothing_leave_the_default():
    assert fit_prior(np.ones((40, len(SCALES)))) == DEFAULT_PRIOR
    assert learning.suited_max_risk(DEFAULT_PRIOR) == 0.0025


def test_few_experiments_move_it_little():
    learned = learn(simulate(normal(0.5), 2))
    assert learned.prior.within(0.25) < 0.01
    assert learned.gain is None


def test_the_tails_outlast_thousands_of_tiny_effects():
    learned = learn(simulate(normal(0.001), 3000, units=10**8))
    weights = dict(zip(learned.prior.sd, learned.prior.weights, strict=True))
    assert weights[0.001] > 0.9
    assert weights[0.25] >= 0.008
    assert weights[1.0] >= 0.001
    assert learned.max_risk < 0.0025 / 10


def test_no_gain_is_claimed_where_the_default_is_true():
    gains = [learn(simulate(DEFAULT_PRIOR, 20, seed=seed)).gain for seed in range(10)]
    assert not any(gain.is_clear for gain in gains)
    assert np.mean([gain.mean for gain in gains]) < 0


def test_the_order_of_experiments_does_not_matter():
    experiments = simulate(normal(0.1), 15) + [
        replace(each, name=f"{each.name} of three") for each in simulate(normal(0.02), 15, arms=3)
    ]
    assert learn(experiments) == learn(experiments[::-1])


@pytest.mark.parametrize("metric_type", ["revenue", "mean"])
def test_it_learns_from_amounts(metric_type):
    rng = np.random.default_rng(0)
    n, variance = np.full(2, 1e6), 900.0
    means = 10 * np.exp(rng.normal(0, 0.12 / 2**0.5, (200, 2))) + rng.normal(0, 0.03, (200, 2))
    experiments = [
        PastExperiment(f"{i}", KINDS[metric_type], Totals(n, n / 5, n * m, n * variance, n * m), n)
        for i, m in enumerate(means)
    ]
    assert learn(experiments).prior.within(0.5) == pytest.approx(normal(0.12).within(0.5), rel=0.2)


def test_extreme_counts_give_finite_likelihoods():
    counts = [([1e12, 1e12], [1, 9e11]), ([1, 1], [1, 1]), ([900, 900, 0], [9, 30, 0])]
    found = likelihoods([PastExperiment.from_counts("a", *each) for each in counts])
    assert (found.max(axis=1) == 1).all()
    assert np.isfinite(fit_weights(found)).all()
