"""Verdicts and their reasons, through `analyse`."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from rule_cases import analyse, experiment, open_look, values

from liftwatch.analysis import wording
from liftwatch.analysis.decision.verdicts import Verdict, judge
from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.bayes_factor import bayes_factor
from liftwatch.analysis.totals import Totals

WINNER = "955/24343 1139/24600"
LEVEL = "500000/1000000 500000/1000000"
LUCKY = "50000/1000000 50900/1000000"
THREE = "500/10000 650/10000 850/10000"


def verdict(primary, **settings):
    look = open_look(primary, **settings)
    return look.verdict, look.verdict_arm, look.reason


@pytest.mark.parametrize(
    ("look", "settings", "expected", "phrase"),
    [
        ("0/0 0/0", {}, "collecting", "No unit has enrolled"),
        ("0/0 0/0", {"days": np.nan, "min_units": 0, "min_converters": 0}, "collecting", "No unit"),
        ("0/5 0/0", {}, "collecting", "B has 0 of the 100 units"),
        ("0/999 0/999", {}, "collecting", "nobody has converted"),
        ("40/99 40/100", {}, "collecting", "A has 99 of the 100 units"),
        ("24/999 25/999", {}, "collecting", "49 of the 50 converters"),
        ("25/100 25/100", {}, "continue", "50.0%, short of 95%"),
        ("0/99 0/0", {}, "invalid", "B has 0% of the units, where 50.0% was planned"),
        ("0/0 30/600 30/600", {}, "invalid", "A has 0% of the units"),
        ("450/9000 51/1000", {}, "invalid", "B has 10.0%"),
        ("450/9000 51/1000", {}, "invalid", "`split` only if it misstates what was planned"),
        ("450/9000 51/1000", {"shares": (0.9, 0.1)}, "continue", "not ready"),
        ("500/10000 700/10000", {"several": 2001}, "invalid", "several arms"),
        ("500/10000 700/10000", {"several": 2000}, "ship B", "Ship B"),
        ("8502/44700 8279/45489", {}, "keep_control A", "Keep A"),
        ("100/2000 0/2000", {"days": 0.1}, "keep_control A", "Keep A"),
        ("500/10000 300/10000 350/10000", {}, "keep_control A", "even the closest, C,"),
        ("500/10000 300/10000 490/10000", {}, "continue", "C still has a chance"),
        (WINNER, {}, "ship B", "99.6%"),
        (WINNER, {"days": 7}, "ship B", "Ship B"),
        (WINNER, {"days": 6.99}, "continue", "minimum of 7 days"),
        (WINNER, {"days": 0, "min_duration": timedelta(0)}, "ship B", "Ship B"),
        (WINNER, {"min_chance": 0.999}, "continue", "99.6%, short of 99.9%"),
        (WINNER, {"max_risk": 1e-6}, "continue", "over the 0.0001% allowed"),
        (WINNER, {"model": Model(better="lower")}, "keep_control A", "0.4%"),
        ("5000/100000 5100/100000", {"min_chance": 0.5}, "ship B", "Ship B"),
        ("5000/100000 5100/100000", {}, "continue", "short of 95%"),
        ("500/10000 650/10000 650/10000", {}, "ship B", "not yet told apart from C"),
        (LUCKY, {}, "continue", "could still be luck"),
        (LUCKY, {}, "continue", "short of 30 to 1"),
        (LUCKY + " 50000/1000000", {}, "continue", "short of 60 to 1"),
        (LUCKY, {"min_chance": 0.8}, "ship B", "Ship B"),
        ("500/10000 530/10000", {"days": 55.9}, "continue", "not ready"),
        ("500/10000 530/10000", {"days": 56}, "inconclusive B", "its maximum of 56 days"),
        ("530/10000 500/10000", {"days": 56}, "inconclusive A", "A is the choice with less risk"),
        ("500/10000 490/10000 540/10000", {"days": 56}, "inconclusive C", "lift of C on bought"),
        ("5/999 20/999", {"days": 56}, "inconclusive A", "too little data to say (bought has 25"),
        ("0/0 0/0", {"days": 56}, "collecting", "No unit"),
        ("450/9000 51/1000", {"days": 56}, "invalid", "B has 10.0%"),
        (WINNER, {"days": 99}, "ship B", "Ship B"),
        (LEVEL, {"days": 99}, "tie", "as good as equal"),
        (LUCKY, {"days": 6, "max_duration": timedelta(1)}, "continue", "minimum of 7 days"),
        (LUCKY, {"days": 7, "max_duration": timedelta(1)}, "inconclusive B", "maximum of 7 days"),
        (
            WINNER,
            {"days": 56, "guardrail": "9000/24343 8100/24600"},
            "inconclusive A",
            "since for B the guardrail stayed is not met",
        ),
        (LEVEL, {}, "tie", "as good as equal"),
        (LEVEL, {"days": 3}, "continue", "as good as equal on bought, but"),
        (LEVEL, {"guardrail": "9000/99999 8000/99999"}, "tie", "A is the safer choice"),
        (WINNER, {"guardrail": "9000/24343 9100/24600"}, "ship B", "Ship B"),
        (WINNER, {"guardrail": "9000/24343 8100/24600"}, "continue", "guardrail stayed is not met"),
        (WINNER, {"guardrail": "25/24343 25/24600"}, "continue", "guardrail stayed is not met"),
        (THREE, {"guardrail": "5000/9999 5100/9999 4000/9999"}, "ship B", "C has a chance of >99"),
    ],
)
def test_verdict_and_reason(look, settings, expected, phrase):
    kind, arm, reason = verdict(look, **settings)
    assert " ".join(filter(None, (kind, arm))) == expected
    assert phrase in reason


def test_a_clear_winner_of_several_has_no_rival():
    kind, arm, reason = verdict(THREE)
    assert (kind, arm) == ("ship", "C")
    assert "told apart" not in reason


def test_an_arm_with_no_counted_units_never_wins():
    design, enrolment, _ = experiment("0/9000 0/9000 0/9000", min_units=0, min_chance=0.5)
    pending = Totals.from_counts([[9000, 0, 9000]], [[100, 0, 900]])
    assert analyse(design, enrolment, {"bought": pending}).looks["verdict"][0] == "collecting"


def test_a_guardrail_does_not_pass_on_its_prior_alone():
    design, *data = experiment(WINNER, guardrail="0/0 0/0")
    tables = analyse(replace(design, guardrails={"stayed": 0.05}), *data)
    assert tables.trajectory.filter(metric="stayed")["shrunk_risk"][0] < 0.05
    assert tables.looks["verdict"][0] == "continue"
    assert "stayed is not met (too few units" in tables.looks["reason"][0]


@pytest.mark.parametrize("type", ["conversion", "revenue", "mean"])
@pytest.mark.parametrize(
    ("refunds", "expected"),
    [((50, 65), "continue"), ((1, 1), "continue"), ((0, 0), "continue"), ((900, 900), "ship")],
)
def test_a_guardrail_passes_on_its_data(refunds, expected, type):
    design, *data = experiment(WINNER, guardrail="{}/24343 {}/24600".format(*refunds))
    models = {**design.models, "stayed": Model(type, better="lower")}
    design = replace(design, models=models, guardrails={"stayed": 0.05})
    look = analyse(design, *data).looks.row(0, named=True)
    assert look["verdict"] == Verdict(judge(design, *data).verdict[0]).label == expected
    assert ("stayed is not met" in look["reason"]) == (expected == "continue")


def test_an_experiment_that_has_reached_its_end_gives_its_range():
    design, enrolment, totals = experiment(
        Totals.from_counts([[0, 0], [9000, 9000], [9000, 9000]], [[0, 0], [500, 530], [500, 530]])
    )
    tables = analyse(design, replace(enrolment, ended=np.array([True, False, True])), totals)
    assert tables.looks["verdict"].to_list() == ["collecting", "continue", "inconclusive"]
    ends = tables.trajectory.select("shrunk_low", "shrunk_high").row(-1)
    assert "reached its `end`" in tables.looks["reason"][-1]
    assert f"from {wording.interval(*ends)}." in tables.looks["reason"][-1]


def test_a_mean_around_zero_ends_with_the_range_of_its_difference():
    noise = np.random.default_rng(4).normal(0, 1, 400)
    noise -= noise.mean()
    look = open_look(values(noise, noise - 0.02), model=Model("mean"), days=60)
    ends = (look.trajectory[0][f"shrunk_diff_{end}"] for end in ("low", "high"))
    assert f"from {wording.interval(*ends, wording.difference)}." in look.reason


@pytest.mark.parametrize("buyers", [310, 420])
def test_the_currency_changes_nothing(buyers):
    random = np.random.default_rng(3)
    arms = [np.pad(random.lognormal(3, 0.5, n), (0, 5000 - n)) for n in (300, buyers)]
    dollars = verdict(values(*arms), model=Model("revenue"))
    assert dollars[0] == ("ship" if buyers == 420 else "continue")
    assert verdict(values(*(150 * arm for arm in arms)), model=Model("revenue")) == dollars


def test_a_mean_around_zero_is_decided_without_a_lift():
    random = np.random.default_rng(4)
    noise = random.normal(0, 1, 4000)
    look = open_look(values(noise - noise.mean(), noise + 0.3), model=Model("mean"))
    assert look.trajectory[0]["shrunk_lift"] is None
    assert look.verdict == "ship"


def test_names_stay_text():
    design, enrolment, totals = experiment(WINNER)
    tables = analyse(replace(design, arms=("{}", "^.*$")), enrolment, totals)
    assert tables.looks["reason"][0].startswith("Ship ^.*$: it has a chance of 99.6% to beat {} on")


@pytest.mark.parametrize("arms", [2, 3])
def test_random_looks_agree_with_the_rule_written_out_one_look_at_a_time(arms):
    random = np.random.default_rng(arms)
    size = np.geomspace(100, 1e8, 150).astype(int)
    n = random.multinomial(size, [1 / arms] * arms)
    rates = 0.2 + random.normal(size=n.shape) / np.sqrt(size)[:, None]
    days = random.uniform(4, 70, len(size))
    totals = Totals.from_counts(n, random.binomial(n, rates))
    tables, factors = analyse(*experiment(totals, days=days)), bayes_factor(totals, Model())
    judged = judge(*experiment(totals, days=days)).verdict
    assert [Verdict(each).label for each in judged] == tables.looks["verdict"].to_list()

    for row, age in zip(tables.looks.iter_rows(named=True), days, strict=True):
        control, *others = tables.arms.filter(look=row["look"]).to_dicts()
        rows = tables.trajectory.filter(look=row["look"]).to_dicts()
        good = [
            (arm["regret"], arm["arm"], each)
            for arm, each, factor in zip(others, rows, factors[row["look"] - 1], strict=True)
            if each["shrunk_risk"] <= 0.0025 and each["shrunk_prob"] >= 0.95
            if factor >= 30 * (arms - 1)
        ]
        everyone = [control, *others]
        if min(a["n"] for a in everyone) < 100 or sum(a["converters"] for a in everyone) < 50:
            expected = ("collecting", None) if age < 56 else ("inconclusive", "A")
        elif control["regret"] <= 0.0025 and all(each["shrunk_prob"] <= 0.05 for each in rows):
            expected = "keep_control", "A"
        elif good and age >= 7:
            _, arm, winner = min(good)
            expected = "ship", arm
            assert f" {wording.chance(winner['shrunk_prob'])} to beat" in row["reason"]
            assert f" is {wording.risk(winner['shrunk_risk'])}." in row["reason"]
        elif max(control["regret"], min(a["regret"] for a in others)) <= 0.00125 and age >= 7:
            expected = "tie", None
        elif age >= 56:
            expected = "inconclusive", min(everyone, key=lambda a: a["regret"])["arm"]
        else:
            expected = "continue", None
        assert (row["verdict"], row["verdict_arm"]) == expected
        assert not row["reason"].endswith(": .")
    assert tables.looks["verdict"].n_unique() == 6
