import numpy as np
import pytest
from rule_cases import counts, experiment, values

from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.naive import estimate_naive
from liftwatch.analysis.estimates.sequence import confidence_sequence
from liftwatch.analysis.metrics import KINDS
from liftwatch.analysis.simulation.draws import Baseline, Setting, draw_looks, means_with_lift


def test_the_difference_has_the_published_radius():
    sequence = confidence_sequence(counts("500/10000 600/10000"), KINDS["conversion"])
    t, alpha = 20_000, 0.05
    rho2 = (-2 * np.log(alpha) + np.log(-2 * np.log(alpha) + 1)) / t
    pooled, larger = (0.05 * 0.95 + 0.06 * 0.94) / 2, 0.06 * 0.94
    sigma = np.sqrt(t * (pooled + larger) / 9999)
    radius = sigma * np.sqrt(
        2 * (t * rho2 + 1) / (t**2 * rho2) * np.log(np.sqrt(t * rho2 + 1) / alpha)
    )
    assert sequence.diff_low[0, 0] == pytest.approx(0.01 - radius)
    assert sequence.diff_high[0, 0] == pytest.approx(0.01 + radius)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_lift_holds_every_ratio_that_the_difference_cannot_reject(sign):
    noise = np.tile([-5.0, 5.0], 400)
    m0, m1 = sign * 2, sign * 3
    sequence = confidence_sequence(values(m0 + noise, m1 + noise), KINDS["mean"])
    radius_of_one_arm = (sequence.diff_high - sequence.diff_low).item() / 2 / np.sqrt(2)
    ratios = np.linspace(0, 5, 500_001)
    held = ratios[abs(m1 - ratios * m0) <= radius_of_one_arm * np.hypot(1, ratios)]
    lifts = (held * m0 - m0) / abs(m0)
    assert sequence.low.item() == pytest.approx(lifts.min(), abs=1e-4)
    assert sequence.high.item() == pytest.approx(lifts.max(), abs=1e-4)


@pytest.mark.parametrize("look", ["0/0 0/0", "0/999 0/999", "90/9000 3/1000", "998/1000 990/1000"])
def test_there_are_no_bounds_from_too_few_converters(look):
    sequence = confidence_sequence(counts(look), KINDS["conversion"])
    assert np.isnan(list(sequence.columns().values())).all()


def test_a_baseline_near_zero_bounds_the_difference_but_not_the_lift():
    sequence = confidence_sequence(values([-1, 1.01] * 100, [-1, 2] * 100), KINDS["mean"])
    assert np.isnan([sequence.low, sequence.high]).all()
    assert sequence.diff_low < 0.495 < sequence.diff_high


@pytest.mark.parametrize(
    ("type", "baseline", "shares"),
    [
        ("conversion", Baseline(0.05), (0.5, 0.5)),
        ("conversion", Baseline(0.005), (0.9, 0.1)),
        ("revenue", Baseline(0.03, 1.0), (0.5, 0.5)),
        ("revenue", Baseline(0.05, 1.5), (0.9, 0.1)),
    ],
)
def test_it_holds_the_truth_at_all_looks_where_fixed_intervals_do_not(type, baseline, shares):
    design, *_ = experiment("0/0 0/0", shares=shares, model=Model(type))
    setting = Setting(design, {"bought": baseline}, runs=1000)
    missed = np.zeros((3, setting.runs), bool)
    for block in draw_looks(setting, means_with_lift(setting, 0.1), np.random.default_rng(2)):
        sequence = confidence_sequence(block.totals["bought"], KINDS[type])
        naive = estimate_naive(block.totals["bought"], Model(type))
        diff = 0.1 * baseline.rate
        misses = [
            (sequence.low > 0.1) | (sequence.high < 0.1),
            (sequence.diff_low > diff) | (sequence.diff_high < diff),
            (naive.low > 0.1) | (naive.high < 0.1),
        ]
        missed |= np.reshape(misses, (3, setting.runs, -1)).any(axis=2)
    assert np.isfinite(sequence.low).mean() > 0.99
    of_lift, of_diff, of_naive = missed.mean(axis=1)
    assert max(of_lift, of_diff) <= 0.05 < 0.25 < of_naive
