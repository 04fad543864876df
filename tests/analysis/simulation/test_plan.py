"""The rule's promises, on fewer runs than benchmarks/error_rates.py uses."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from rule_cases import analyse, experiment

from liftwatch.analysis.decision.verdicts import Verdict
from liftwatch.analysis.design import Design, Model
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.estimates.posterior import estimate_shrunk
from liftwatch.analysis.priors.prior import DEFAULT_PRIOR
from liftwatch.analysis.simulation.detection import detect
from liftwatch.analysis.simulation.draws import (
    Baseline,
    Setting,
    draw_looks,
    means_from_prior,
    means_with_lift,
)
from liftwatch.analysis.simulation.plan import make_plan, measure
from liftwatch.analysis.simulation.stopping import (
    peeking_z_test,
    run_until_decided,
    shrunk_rules,
    thresholds_alone,
)


def setting(rate=0.05, arms=2, model=None, guardrail=None, **sizes):
    design, *_ = experiment("0/0 " * arms, model=model, guardrail=guardrail and "0/0 " * arms)
    baselines = {"bought": Baseline(rate)} | ({"stayed": guardrail} if guardrail else {})
    return Setting(design, baselines, **sizes)


def own_rule(setting):
    return shrunk_rules(setting.design, {"own": setting.design.rule})


def outcome(setting, means, seed=0):
    return measure(setting, means, [own_rule(setting)], np.random.default_rng(seed))["own"]


def test_a_simulated_run_stops_where_a_real_one_first_decides():
    small = setting(0.1, 3, guardrail=Baseline(0.6), runs=12, looks=30, units_a_day=2000)
    means = np.tile([[0.1, 0.13, 0.12], [0.1, 0.07, 0.08], [0.1, 0.1, 0.1]], (4, 1))
    [block] = draw_looks(small, means, np.random.default_rng(0))
    endings = run_until_decided(small, [block], [own_rule(small)])["own"]
    looks = analyse(small.design, block.enrolment, block.totals).looks
    for run in range(small.runs):
        ended = looks.slice(30 * run, 30).filter(
            ~pl.col("verdict").is_in(["collecting", "continue"])
        )
        assert endings.running[run] == ended.is_empty()
        if not ended.is_empty():
            assert ended.select("look", "verdict", "verdict_arm").row(0) == (
                30 * run + endings.look[run],
                Verdict(endings.verdict[run]).label,
                small.design.arms[endings.arm[run]],
            )
    assert set(endings.verdict) == {Verdict.SHIP, Verdict.KEEP_CONTROL, Verdict.CONTINUE}


@pytest.mark.parametrize(("looks", "rate"), [(1, 0.05), (10, 0.193), (100, 0.374)])
def test_the_peeking_z_test_errs_as_often_as_theory_says(looks, rate):
    """The known rates of a 5% test repeated at equal steps on normal data."""
    aa = setting(0.3, looks=looks, runs=4000)
    judges = [peeking_z_test(aa.design, "z")]
    z = measure(aa, means_with_lift(aa, 0), judges, np.random.default_rng(1))["z"]
    assert 1 - z.undecided.value == pytest.approx(rate, abs=3 * z.undecided.error)
    assert z.ship.value == z.false_ship.value == pytest.approx(rate / 2, abs=3 * z.ship.error)


@pytest.mark.parametrize(("arms", "runs", "looks"), [(2, 1500, 30), (4, 500, 15)])
def test_under_its_prior_the_rule_bounds_the_loss_and_does_not_overstate(arms, runs, looks):
    drawn = setting(0.2, arms, runs=runs, looks=looks)
    seen = outcome(drawn, means_from_prior(drawn, DEFAULT_PRIOR, np.random.default_rng(2)))
    assert seen.ship.value > 0.05
    assert seen.loss.value < drawn.design.rule.max_risk
    assert abs(seen.overstatement.value) < 3 * seen.overstatement.error


@pytest.mark.parametrize("rate", [0.005, 0.05])
def test_few_aa_tests_ship(rate):
    aa = setting(rate, runs=600)
    assert outcome(aa, means_with_lift(aa, 0)).ship.value <= 0.03


def test_at_high_traffic_it_takes_the_bayes_factor_to_keep_them_few():
    aa = setting(0.02, runs=500, look_every=100_000)
    judges = [own_rule(aa), thresholds_alone(aa.design, "bare", estimate_shrunk)]
    seen = measure(aa, means_with_lift(aa, 0), judges, np.random.default_rng(0))
    assert seen["own"].ship.value <= 0.03 < seen["bare"].ship.value


def test_a_run_that_reaches_max_duration_is_undecided_and_keeps_control():
    """The first look past the limit is still collecting, and later ones would ship."""
    slow = setting(0.002, runs=20, looks=60, units_a_day=50)
    means = means_with_lift(slow, 2)
    seen = outcome(slow, means)
    assert (seen.undecided.value, seen.shortfall.value, seen.days.value) == (1, 2, None)
    assert outcome(replace(slow, units_a_day=5000), means).ship.value == 1


def test_lower_is_better_turns_gain_and_loss_round():
    lower = setting(model=Model(better="lower"), runs=100, looks=20)
    good, bad = (outcome(lower, means_with_lift(lower, lift)) for lift in (-0.4, 0.6))
    assert good.ship.value == bad.keep_control.value == 1
    assert good.loss.value == good.false_ship.value == good.shortfall.value == 0
    assert bad.loss.value is None


def test_a_guardrail_delays_shipping():
    free = setting(0.2, runs=100, looks=20)
    guarded = setting(0.2, guardrail=Baseline(0.02), runs=100, looks=20)
    free, guarded = (outcome(each, means_with_lift(each, 0.3)) for each in (free, guarded))
    assert free.ship.value == 1 > guarded.ship.value


def test_a_tuned_rule_holds_its_rate_on_fresh_draws():
    lenient = setting(0.2, runs=500, looks=10)
    rule = replace(lenient.design.rule, min_chance=0.5, max_risk=0.005)
    lenient = replace(lenient, design=replace(lenient.design, rule=rule))
    done = []
    plan = make_plan(lenient, 0.1, false_ships=0.05, report=done.append)
    aa = plan.scenarios["aa"]
    assert aa["shrunk"].ship.value > 0.05 >= aa["tuned"].ship.value > 0
    assert 0.5 < plan.tuned.min_chance < 0.99
    assert done == sorted(done)
    assert done[-1] == 1


def test_a_rate_too_small_for_the_runs_is_refused():
    with pytest.raises(UsageError, match="at least 2,995 runs"):
        make_plan(setting(), 0.1, false_ships=0.001)


def test_the_units_that_detect_gives_ship_that_share_in_a_plan_of_their_length():
    design = Design(("A", "B"), (0.5, 0.5), {"m": Model()}, "m", {})
    setting = Setting(design, {"m": Baseline(0.1)}, runs=200)
    units = detect(setting, 0.1, seed=0).units[0.8]
    setting = replace(setting, looks=25, look_every=units // 25)
    judges, random = [shrunk_rules(design, {"own": design.rule})], np.random.default_rng(1)
    found = measure(setting, means_with_lift(setting, 0.1), judges, random)
    assert found["own"].ship.value == pytest.approx(0.8, abs=0.1)
