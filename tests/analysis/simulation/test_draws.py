from dataclasses import replace

import numpy as np
import pytest
from rule_cases import DAY, counts, experiment, values

from liftwatch.analysis.design import Design, Model
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.metrics import KINDS
from liftwatch.analysis.priors.families import normal
from liftwatch.analysis.simulation.draws import (
    Baseline,
    Setting,
    draw_looks,
    means_from_prior,
    means_with_lift,
)


def setting(baseline, type="conversion", shares=(0.5, 0.5), **sizes):
    design, *_ = experiment("0/0 " * len(shares), shares=shares, model=Model(type))
    return Setting(design, {"bought": baseline}, **sizes)


@pytest.mark.parametrize("variation", [0.01, 0.5, 3, 99])
def test_order_values_have_the_asked_variation(variation):
    sizes, chances = Baseline(0.1, variation).values()
    assert sizes @ chances == pytest.approx(1)
    assert np.sqrt((sizes - 1) ** 2 @ chances) == pytest.approx(variation, rel=1e-3)


@pytest.mark.parametrize(("rate", "lift"), [(0.05, 0.2), (0.9, 0.5)])
def test_drawn_totals_have_the_true_moments(rate, lift):
    revenue = setting(Baseline(rate, 1.5), "revenue", (0.8, 0.2), looks=9, units_a_day=500)
    *_, last = draw_looks(revenue, means_with_lift(revenue, lift), np.random.default_rng(0))
    totals = last.totals["bought"]
    assert last.looks == range(9, 10)
    assert (totals.n.sum(axis=1) == 9000).all()
    assert (last.enrolment.elapsed == 18 * DAY).all()
    assert totals.n.mean(axis=0) == pytest.approx([7200, 1800], rel=2e-3)
    mean = totals.total / totals.n
    assert mean.mean(axis=0) == pytest.approx([rate, rate * (1 + lift)], rel=0.01)
    variance = rate * (1 + 1.5**2) - rate**2
    assert (totals.m2 / totals.n)[:, 0].mean() == pytest.approx(variance, rel=0.05)
    assert mean[:, 0].var() == pytest.approx(variance / 7200, rel=0.1)


def test_any_two_arms_differ_by_the_prior_sd():
    three = setting(Baseline(0.3), shares=(1 / 3,) * 3, runs=20_000)
    means = means_from_prior(three, normal(0.2), np.random.default_rng(1))
    odds = np.log(means / (1 - means))
    assert means[:, 0] == pytest.approx(0.3)
    assert (odds - np.roll(odds, 1, axis=1)).std(axis=0) == pytest.approx(0.2, rel=0.02)


def test_a_baseline_is_read_from_the_control():
    orders = values([0, 0, 0, 0, 0, 0, 10, 30] * 5, [1] * 40)
    assert vars(Baseline.of_control(orders, KINDS["revenue"])) == pytest.approx(
        {"rate": 0.25, "variation": 0.5, "variance_left": 1}
    )
    assert Baseline.of_control(counts("50/1000 90/1000"), KINDS["conversion"]) == Baseline(0.05)
    assert Baseline.of_control(counts("3/1000 90/1000"), KINDS["conversion"]) is None
    assert Baseline.of_control(values([-1, 3] * 20, [1] * 40), KINDS["mean"]) is None


@pytest.mark.parametrize(
    "sizes", [{"runs": 10**9}, {"looks": 10**6}, {"look_every": 10**11}, {"looks": 50_000}]
)
def test_absurd_sizes_are_refused(sizes):
    with pytest.raises(UsageError, match="over the limit"):
        setting(Baseline(0.05), **sizes)


def test_an_adjusted_rate_is_drawn_with_the_variance_that_was_left():
    raw = counts("2000/10000 2000/10000")
    baseline = Baseline.of_control(replace(raw, m2=0.4 * raw.m2), KINDS["conversion"])
    design = Design(("A", "B"), (0.5, 0.5), {"m": Model()}, "m", {})
    setting = Setting(design, {"m": baseline}, looks=1, look_every=2000, runs=4000)
    [block] = draw_looks(setting, means_with_lift(setting, 0), np.random.default_rng(0))
    totals = block.totals["m"]
    variances = np.var(totals.total / totals.n), np.mean(totals.m2 / totals.n**2)
    assert variances == pytest.approx([0.4 * 0.16 / 1000] * 2, rel=0.05)
