import numpy as np
import pytest
from rule_cases import counts, experiment
from scipy.special import expit, logsumexp
from scipy.stats import binom, norm

from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.bayes_factor import GAINS, bayes_factor, needed_factor
from liftwatch.analysis.simulation.draws import Baseline, Setting, draw_looks, means_with_lift


def by_brute_force(totals):
    """Sums the two binomial likelihoods over a grid of baselines and gains in log odds."""
    (x0, x1), (n0, n1) = totals.converters[0], totals.n[0]
    error = np.sqrt(1 / x0 + 1 / x1 + 1 / (n0 - x0) + 1 / (n1 - x1))
    base = np.log((x0 + x1) / (n0 + n1 - x0 - x1)) + np.linspace(-8, 8, 161)[:, None] * error
    edges = np.geomspace(1e-6, 12 * error, 600)
    gain = np.sqrt(edges[1:] * edges[:-1])
    mass = 2 * np.diff(norm.cdf(edges[:, None], scale=GAINS.sd) @ GAINS.weights)

    def likelihood(gain):
        share = n1 / (n0 + n1)
        control, treatment = expit(base - share * gain), expit(base + (1 - share) * gain)
        return binom.logpmf(x0, n0, control) + binom.logpmf(x1, n1, treatment)

    return np.exp(logsumexp(likelihood(gain), b=mass) - logsumexp(likelihood(0)))


@pytest.mark.parametrize(
    "look",
    [
        "500/10000 610/10000",
        "500/10000 450/10000",
        "15/3000 42/3000",
        "450/90000 76/10000",
        "30/10000 470/90000",
        "2500000/5000000 2506000/5000000",
    ],
)
def test_the_factor_agrees_with_brute_force(look):
    totals = counts(look)
    assert bayes_factor(totals, Model()).item() == pytest.approx(by_brute_force(totals), rel=0.1)


@pytest.mark.parametrize(
    ("baseline", "shares"),
    [
        (Baseline(0.05), (0.5, 0.5)),
        (Baseline(0.5), (0.25,) * 4),
        (Baseline(0.005), (0.9, 0.1)),
        (Baseline(0.05, variation=4), (0.1, 0.9)),
    ],
)
def test_few_aa_tests_ever_have_the_factor_up_to_100_million_units(baseline, shares):
    """`ship` needs it, so this bounds the rule under any prior."""
    model = Model("revenue" if baseline.variation else "conversion")
    design, *_ = experiment("0/0 " * len(shares), model=model, shares=shares)
    aa = Setting(design, {"bought": baseline}, runs=1500)
    spacing = np.diff(np.geomspace(1000, 1e8, 100).astype(int), prepend=0)
    ever = np.zeros(aa.runs, bool)
    for block in draw_looks(aa, means_with_lift(aa, 0), np.random.default_rng(0), spacing):
        factor = bayes_factor(block.totals["bought"], model).reshape(aa.runs, -1)
        ever |= (factor >= needed_factor(design)).any(axis=1)
    assert 0 < ever.mean() <= 0.03


def test_lower_is_better_mirrors_it_and_other_arms_leave_it_alone():
    pair = bayes_factor(counts("500/10000 610/10000"), Model()).item()
    three = bayes_factor(counts("610/10000 90/1000 500/10000"), Model(better="lower"))
    assert three[0, 1] == pytest.approx(pair)


@pytest.mark.parametrize("type", ["conversion", "revenue", "mean"])
@pytest.mark.parametrize("look", ["0/0 0/0", "0/99 0/0", "0/1e12 1e12/1e12", "9/9 9/9"])
def test_it_is_finite_at_the_extremes(look, type):
    assert 0 <= bayes_factor(counts(look), Model(type)).item() < np.inf
