import json

import polars as pl
import pytest
from click.testing import CliRunner

from liftwatch import Project
from liftwatch.cli import main

SMALL = ["--runs", "60", "--units", "8,000"]
PROJECT = """
[sources.visits]
path = "visits.csv"
unit = "user"
arm = "arm"
time = "at"

[experiments.checkout]
source = "visits"
arms = ["old", "new"]
look_every = 250
rule = { min_chance = 0.9, min_duration = "1d" }

[experiments.checkout.metrics]
spent = { type = "revenue", value = "amount" }
stayed = { type = "conversion", value = "stayed", guardrail = 0.05 }
broke = { type = "conversion", value = "broke", guardrail = 0.05, better = "lower" }
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """One visit a minute; one in five buys, for 10 or 30."""
    folder, user = tmp_path_factory.mktemp("project"), pl.int_range(2100)
    pl.select(
        user=user,
        arm=pl.when(user % 2 == 0).then(pl.lit("old")).otherwise(pl.lit("new")),
        at=pl.datetime(2026, 3, 1) + pl.duration(minutes=user),
        amount=(user // 2 % 10).replace_strict({0: 10, 1: 30}, default=0),
        stayed=user // 2 % 2,
        broke=0,
    ).write_csv(folder / "visits.csv")
    (folder / "liftwatch.toml").write_text(PROJECT)
    assert not Project(folder).run().problems
    return ["--project", str(folder)]


def plan(*arguments):
    return CliRunner().invoke(main, ["plan", *arguments], catch_exceptions=False)


def as_json(*arguments):
    result = plan(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout, parse_constant=pytest.fail)


def test_it_prints_three_scenarios_beside_two_other_rules():
    result = plan("--baseline", "20%", "--traffic", "1000", "--false-ships", "20%", *SMALL)
    assert (result.exit_code, result.stderr) == (0, "")
    for part in ("A/A", "+10.0%", "from the prior", "z-test", "flat prior", "days", "min_chance ="):
        assert part in result.stdout


def test_the_same_seed_gives_the_same_plan():
    first = as_json("--baseline", "0.2", *SMALL)
    assert first == as_json("--baseline", "20%", *SMALL)
    assert first["scenarios"] != as_json("--baseline", "20%", "--seed", "1", *SMALL)["scenarios"]
    for rules in first["scenarios"].values():
        for outcome in rules.values():
            endings = ("ship", "keep_control", "tie", "invalid", "undecided")
            assert sum(outcome[ending]["value"] for ending in endings) == pytest.approx(1)


def test_options_reach_the_simulation():
    seen = as_json(
        *("--baseline", "30%", "--order-variation", "0.8", "--split", "2,1,1", "--lift", "90%"),
        *("--traffic", "2000", "--days", "4", "--min-duration", "3d", "--max-risk", "0.5%"),
        *("--prior", "sd = 0.2", "--runs", "20"),
    )
    setting, lifted = seen["setting"], seen["scenarios"]["lift"]["shrunk"]
    assert (setting["type"], setting["shares"]) == ("revenue", [0.5, 0.25, 0.25])
    assert (setting["looks"], setting["prior"]["sd"]) == (8, [0.2])
    assert setting["rule"]["max_risk"] == 0.005
    assert (lifted["ship"]["value"], lifted["days"]["value"]) == (1, 3)


def test_a_running_experiment_gives_its_rule_baselines_and_traffic(project):
    seen = as_json("checkout", *project, *SMALL)
    setting = seen["setting"]
    assert setting["baselines"]["spent"] == pytest.approx(
        {"rate": 0.2, "variation": 0.5, "variance_left": 1}
    )
    assert setting["baselines"]["stayed"]["rate"] == 0.5
    assert setting["units_a_day"] == pytest.approx(1440, rel=1e-3)
    assert (setting["look_every"], setting["looks"]) == (250, 32)
    assert (setting["rule"]["min_chance"], setting["rule"]["min_duration"]) == (0.9, "1d")
    assert setting["guardrails"] == {"stayed": 0.05}
    assert seen["notes"] == [
        "The guardrail broke is left out: its data gives no baseline to simulate."
    ]


def test_options_override_a_running_experiment(project):
    setting = as_json("checkout", *project, *SMALL, "--baseline", "9%", "--min-units", "0")[
        "setting"
    ]
    assert setting["baselines"]["spent"] == pytest.approx(
        {"rate": 0.09, "variation": 0.5, "variance_left": 1}
    )
    assert (setting["rule"]["min_chance"], setting["rule"]["min_units"]) == (0.9, 0)


def test_an_unknown_experiment_names_the_nearest(project):
    result = plan("chekout", *project)
    assert result.exit_code == 2
    assert '"checkout"' in result.stderr


def test_a_horizon_beyond_max_duration_is_cut_and_says_so():
    options = "--baseline", "5%", "--traffic", "1000", "--days", "70", "--runs", "2"
    cut, whole = as_json(*options), as_json(*options, "--max-duration", "10w")
    assert (cut["setting"]["looks"], cut["setting"]["rule"]["max_duration"]) == (56, "56d")
    assert "70 days is beyond max_duration" in cut["notes"][0]
    assert (whole["setting"]["looks"], whole["notes"]) == (70, [])


def test_a_long_horizon_looks_less_often_and_says_so():
    seen = as_json("--baseline", "5%", "--units", "1e9", "--runs", "2")
    assert seen["setting"]["looks"] == 250
    assert any("--look-every 1000" in note for note in seen["notes"])


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("--baseline 5", "Write 5% or 0.05"),
        ("--baseline nan", "not a number"),
        ("--runs 10", "--baseline 5%"),
        ("--baseline 5% --runs 2.5", "whole number"),
        ("--baseline 5% --runs 1e9", "over the limit"),
        ("--baseline 5% --units 1e9 --look-every 1", "over the limit"),
        ("--baseline 5% --arms 51", "--arms"),
        ("--baseline 5% --days 7", "needs --traffic"),
        ("--baseline 5% --days 7 --units 9 --traffic 5", "Give one"),
        ("--baseline 5% --split 1,0", "a split as 90,10"),
        ("--baseline 5% --split 1", "2 to 50 arms"),
        ("--baseline 5% --split 1,1 --arms 3", "has 2 parts"),
        ("--baseline 5% --min-duration soon", "7d"),
        ("--baseline 5% --prior sd=0.001", "no data"),
        ("--baseline 95% --lift 10%", "past 100%"),
    ],
)
def test_bad_options_get_a_message(arguments, phrase):
    result = plan(*arguments.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert phrase in result.stderr
