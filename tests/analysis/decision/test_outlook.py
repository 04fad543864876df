import re
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from rule_cases import analyse, experiment, values

from liftwatch.analysis.decision.outlook import check_rule, outlook
from liftwatch.analysis.design import Model
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.priors.families import normal

WINNER = "955/24343 1139/24600"


def view(primary, *, pace=None, days_to_end=None, **settings):
    return outlook(*experiment(primary, **settings), units_a_day=pace, days_to_end=days_to_end)


def test_a_decided_experiment_needs_nothing_more():
    seen = view(WINNER, days=9)
    assert (seen.units_to_verdict, seen.days_to_verdict) == (0, 0)
    assert (seen.verdict_wider, seen.verdict_narrower, seen.survives_prior) == (
        "ship",
        "ship",
        True,
    )
    assert seen.prior_conflict is None


@pytest.mark.parametrize("type", ["conversion", "revenue", "mean"])
@pytest.mark.parametrize("look", ["0/0 0/0", "0/999 0/999", "50/1000 50/2000"])
def test_the_time_is_unknown_without_converters_or_with_a_faulty_split(look, type):
    seen = view(look, days=2, model=Model(type))
    assert (seen.units_to_verdict, seen.days_to_verdict, seen.prior_conflict) == (None, None, None)


def test_a_winner_waits_for_the_minimum_duration_alone():
    seen = view(WINNER, days=2)
    assert seen.days_to_verdict == pytest.approx(5)
    assert seen.units_to_verdict == pytest.approx(48_943 * 5 / 2, rel=0.05)


def test_a_broken_guardrail_means_no_verdict_is_in_sight():
    assert view(WINNER, guardrail="9000/24343 8100/24600").units_to_verdict is None


def test_closer_arms_take_longer_and_days_follow_the_pace():
    near, far = view("500/10000 580/10000", days=10), view("500/10000 530/10000", days=10)
    assert 0 < near.units_to_verdict < far.units_to_verdict
    assert far.days_to_verdict == pytest.approx(far.units_to_verdict / 2000, rel=0.05)
    assert view("500/10000 530/10000").days_to_verdict is None


def test_the_recent_pace_sets_the_days_and_whether_they_are_too_many():
    look = "500/10000 580/10000"
    fast, slow = (view(look, days=10, pace=pace) for pace in (20_000, 20))
    assert (fast.verdict_in_time, slow.verdict_in_time) == (True, False)
    assert slow.days_to_verdict == pytest.approx(slow.units_to_verdict / 20, rel=0.05)
    assert view(look, days=10, pace=20, max_duration=timedelta(9999)).verdict_in_time
    assert view(look).verdict_in_time is None


@pytest.mark.parametrize(("days_to_end", "in_time"), [(5.1, True), (4.9, False), (-1, False)])
def test_an_end_before_the_minimum_duration_leaves_no_time(days_to_end, in_time):
    assert view(WINNER, days=2, days_to_end=days_to_end).verdict_in_time is in_time


def test_once_enrolment_has_stopped_only_time_can_bring_a_verdict():
    stuck, waiting = view("500/10000 530/10000", days=9, pace=0), view(WINNER, days=2, pace=0)
    assert (stuck.days_to_verdict, stuck.verdict_in_time) == (None, False)
    assert stuck.units_to_verdict > 0
    assert waiting.verdict_in_time


def test_after_the_end_open_windows_may_still_bring_a_verdict():
    design, enrolment, totals = experiment("500/10000 580/10000", days=10)
    for enrolled, in_time in ((enrolment.units, False), (10 * enrolment.units, True)):
        seen = outlook(
            design, replace(enrolment, units=enrolled), totals, units_a_day=0, days_to_end=-1
        )
        assert seen.verdict_in_time is in_time


def test_an_inconclusive_experiment_has_no_wait():
    seen = view("500/10000 530/10000", days=60)
    assert (seen.units_to_verdict, seen.days_to_verdict) == (None, None)
    assert seen.verdict_in_time is False
    assert seen.verdict_wider == seen.verdict_narrower == "inconclusive"
    assert seen.survives_prior


def test_revenue_takes_longer_the_more_orders_vary():
    def wait(orders):
        arms = [np.pad(np.tile(orders, n), (0, 10_000 - 2 * n)) for n in (250, 280)]
        return view(values(*arms), model=Model("revenue")).units_to_verdict

    assert 0 < wait([10, 10]) < wait([1, 19])


def test_a_verdict_that_leans_on_the_prior_does_not_survive():
    look = "500/10000 620/10000"
    seen = view(look, model=Model(prior=normal(0.05)))
    for factor, verdict in ((3, seen.verdict_wider), (1 / 3, seen.verdict_narrower)):
        tables = analyse(*experiment(look, model=Model(prior=normal(0.05 * factor))))
        assert verdict == tables.looks["verdict"][0]
    assert (seen.verdict_wider, seen.verdict_narrower) == ("ship", "continue")
    assert not seen.survives_prior


def test_data_that_contradict_the_prior_are_noticed():
    assert "far more" in view("500/10000 900/10000", model=Model(prior=normal(0.02))).prior_conflict
    assert "far less" in view("50000/1e6 " * 4, model=Model(prior=normal(0.5))).prior_conflict
    assert view("500/10000 900/10000").prior_conflict is None
    assert view("50000/1e6 " * 4).prior_conflict is None


@pytest.mark.parametrize("type", ["conversion", "revenue", "mean"])
def test_a_max_risk_that_needs_no_data_is_refused_with_one_that_would_do(type):
    check_rule(experiment(WINNER, model=Model(type))[0])
    narrow = Model(type, normal(0.005))
    with pytest.raises(UsageError, match="no data") as error:
        check_rule(experiment(WINNER, model=narrow)[0])
    advised = float(re.search(r"Set max_risk = ([\d.e-]+)", str(error.value))[1])
    check_rule(experiment(WINNER, model=narrow, max_risk=advised)[0])
