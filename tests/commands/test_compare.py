import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import integrate, stats
from scipy.special import expit, logit

import liftwatch
from liftwatch.cli import main


def compare(*arguments):
    return CliRunner().invoke(main, ["compare", *arguments], catch_exceptions=False)


def rows(*arguments):
    return json.loads(compare(*arguments, "--json").stdout, parse_constant=pytest.fail)


def test_the_worked_example_of_trencseni():
    [row] = rows("245/518", "240/482")
    assert row["p_value"] == row["z_p"] == pytest.approx(0.215, abs=5e-4)
    assert row["conjugate_prob"] == pytest.approx(0.785, abs=5e-4)
    assert row["fisher_p"] == pytest.approx(0.234, abs=5e-4)
    text = compare("245/518", "240/482").stdout
    assert all(figure in text for figure in ("0.215", "78.5%", "0.234", "+5.3%"))


def test_json_holds_the_rows_of_estimate():
    options = ["--prior", "sd = 0.1", "--better", "lower", "--conjugate-prior", "2,40"]
    found = rows("50/10000", "70/10000", "62/10000", *options)
    expected = liftwatch.estimate(
        [10_000] * 3, [50, 70, 62], {"sd": 0.1}, better="lower", conjugate_prior=[2, 40]
    )
    for row, same in zip(found, expected.drop("look").to_dicts(), strict=True):
        assert {name: row[name] for name in same} == same


@pytest.mark.parametrize(("better", "factor"), [("higher", 0.98), ("lower", 1.02)])
def test_the_chance_of_being_within_a_margin(better, factor):
    control, treatment = stats.beta(246, 274), stats.beta(241, 243)
    fine = treatment.sf if better == "higher" else treatment.cdf
    rate = np.linspace(0.3, 0.7, 2001)
    expected = integrate.trapezoid(control.pdf(rate) * fine(factor * rate), rate)
    [row] = rows("245/518", "240/482", "--margin", "2%", "--better", better)
    assert row["conjugate_prob_within"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("margin", [0, 0.05])
def test_the_shrunk_chance_of_being_within_a_margin(margin):
    control = np.linspace(-0.7, 0.6, 401)[:, None]  # log odds, as are the next two
    worst = logit((1 - margin) * expit(control))
    treatment = worst + np.linspace(-1, 1, 2001)
    density = (
        stats.logistic.pdf((control + treatment) / 2)
        * stats.norm.pdf(treatment - control, scale=0.1)
        * stats.binom.pmf(245, 518, expit(control))
        * stats.binom.pmf(240, 482, expit(treatment))
    ).sum(axis=0)
    expected = integrate.trapezoid(density[1000:]) / integrate.trapezoid(density)
    [row] = rows("245/518", "240/482", "--margin", str(margin), "--prior", "sd = 0.1")
    assert row["shrunk_prob_within"] == pytest.approx(expected, abs=1e-4)


def test_lower_is_better_turns_the_chance_round():
    assert rows("1/1", "0/1")[0]["conjugate_prob"] == pytest.approx(1 / 6, abs=1e-4)
    assert "83.3%" in compare("1/1", "0/1", "--better", "lower").stdout


@pytest.mark.parametrize(
    "prior", ['{ family = "normal", sd = 0.1 }', "sd=0.1", "normal", "prior = { sd = 0.1 }"]
)
def test_spellings_of_a_prior(prior):
    [row] = rows("50/10000", "70/10000", "--prior", prior)
    assert row["shrunk_prob"] == pytest.approx(0.8098, abs=2e-4)


def test_spellings_of_counts():
    assert rows("1,139/24,600", " 1_200 / 2e4") == rows("1139/24600", "1200/20000")


def test_the_headline_names_the_best_treatment_and_names_stay_text():
    text = compare("old=50/10000", "red=62/10000", "b\x1b[2J=a=90/10000").stdout
    assert text.startswith(r"b\x1b[2J=a has a chance of")
    assert "\x1b" not in text


def test_what_is_undefined_is_null_or_a_dash():
    [row] = rows("0/999", "0/999")
    assert row["naive_lift"] is row["p_value"] is row["chi2_p"] is None
    assert row["shrunk_prob"] == pytest.approx(0.5)
    assert "nan" not in compare("0/999", "0/999").stdout.lower()


def test_an_uneven_split_gets_a_warning_beside_the_result():
    assert "equal split" in compare("500/10000", "500/11000").stderr
    assert not compare("500/10000", "500/10100").stderr


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["245/518"], "2 to 50 arms"),
        (["1/2"] * 51, "2 to 50 arms"),
        (["518/245", "240/482"], "Converters come first"),
        (["1.139/24.600", "240/482"], "whole numbers"),
        (["1,5/100", "240/482"], "whole numbers"),
        (["245", "518"], "converters/units"),
        (["0/0", "240/482"], "from 1 to"),
        (["1/1e99", "240/482"], "from 1 to"),
        (["a=1/2", "a=1/2"], "name of its own"),
        (["1/2", "1/2", "--margin", "5"], "5% or 0.05"),
        (["1/2", "1/2", "--margin", "nan"], "5% or 0.05"),
        (["1/2", "1/2", "--prior", "sd: 0.1"], "TOML"),
        (["1/2", "1/2", "--prior", "horsehoe"], '"horseshoe"'),
        (["1/2", "1/2", "--conjugate-prior", "jeffrey"], '"jeffreys"'),
        (["1/2", "1/2", "--conjugate-prior", "0,1"], "[a, b], with both"),
        (["1/2", "1/2", "--conjugate-prior", "1;2"], "2,40"),
    ],
)
def test_wrong_usage_names_the_remedy(arguments, remedy):
    result = compare(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert remedy in result.stderr


def test_it_loads_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "liftwatch", "compare", "1/9", "2/9"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"scipy.stats", "scipy.optimize", "polars", "duckdb", "pydantic", "rich"}


def test_help_loads_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "liftwatch", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "polars", "duckdb", "pydantic", "rich", "tomlkit"}
