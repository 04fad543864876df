import re

import numpy as np
import pytest
from rule_cases import experiment, values

from liftwatch.analysis.design import Model
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.outlook import check_rule, outlook
from liftwatch.analysis.priors import normal
from liftwatch.analysis.trajectory import analyse

WINNER = "955/24343 1139/24600"


def view(primary, **settings):
    return outlook(*experiment(primary, **settings))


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


def test_revenue_takes_longer_the_more_orders_vary():
    def wait(orders):
        arms = [np.pad(np.tile(orders, n), (0, 10_000 - 2 * n)) for n in (250, 280)]
        return view(values(*arms), model=Model("revenue")).units_to_verdict

    assert 0 < wait([10, 10]) < wait([1, 19])


def test_a_verdict_that_leans_on_the_prior_does_not_survive():
    look = "500/10000 580/10000"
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
