import json
import tomllib

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from liftwatch.analysis.priors.families import prior_from_table
from liftwatch.analysis.priors.prior import DEFAULT_PRIOR
from liftwatch.cli import main

HEADER = "experiment,arm,units,converters\n"
EXPERIMENT = """
[experiments.{name}]
source = "visits"
where = {{ test = "{name}" }}
arms = ["a", "b"]
{settings}
[experiments.{name}.metrics.paid]
type = "{type}"
value = "amount"
"""
SOURCE = '[sources.visits]\npath = "visits.csv"\narm = "arm"\n'


@pytest.fixture(autouse=True)
def in_a_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def liftwatch(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def write_catalogue(folder, count, extra=""):
    converters = np.random.default_rng(0).normal(10_000, 2000, (count, 2)).astype(int)
    rows = (f"t{i},{arm},100000,{x}\n" for (i, arm), x in np.ndenumerate(converters))
    (folder / "past.csv").write_text(HEADER + "".join(rows) + extra)


def write_visits(folder, arms):
    """`arms` maps (experiment, arm) to (buyers, units)."""
    frames = [
        pl.DataFrame({"amount": 5.0 * (np.arange(units) < buyers)}).with_columns(
            test=pl.lit(name), arm=pl.lit(arm)
        )
        for (name, arm), (buyers, units) in arms.items()
    ]
    pl.concat(frames).write_csv(folder / "visits.csv")


def test_the_lines_to_paste_are_the_json_prior_and_make_a_valid_project(tmp_path):
    write_catalogue(tmp_path, 60)
    text = liftwatch("prior", "learn", "past.csv").stdout
    table = json.loads(liftwatch("prior", "learn", "past.csv", "--json").stdout)
    pasted = text[text.index("# Paste") :]
    assert tomllib.loads(pasted)["prior"] == table
    assert tomllib.loads(pasted)["rule"]["max_risk"] > 0.0025
    assert prior_from_table(table).within(0.5) > 10 * DEFAULT_PRIOR.within(0.5)
    assert "Learned from 60 experiments" in text
    assert "likelier under this prior" in text
    assert "so few" not in text

    write_visits(tmp_path, {("new", "a"): (5, 100), ("new", "b"): (9, 100)})
    experiment = EXPERIMENT.format(name="new", settings=pasted, type="conversion")
    (tmp_path / "liftwatch.toml").write_text(SOURCE + experiment)
    assert liftwatch("run").exit_code == 0


def test_with_few_experiments_it_says_that_it_leans_on_the_default(tmp_path):
    write_catalogue(tmp_path, 2)
    text = liftwatch("prior", "learn", "past.csv").stdout
    assert "leans on the default" in text
    assert "too few experiments to cross-validate" in text


def test_a_mismatched_experiment_is_named_and_changes_nothing(tmp_path):
    write_catalogue(tmp_path, 5)
    clean = liftwatch("prior", "learn", "past.csv", "--json")
    write_catalogue(tmp_path, 5, "bro\x1bken,a,70000,100\nbro\x1bken,b,30000,9000\n")
    result = liftwatch("prior", "learn", "past.csv", "--json")
    assert result.stdout == clean.stdout
    assert r"bro\x1bken" in result.stderr
    assert "`split` column" in result.stderr


def test_with_nothing_fit_to_learn_from_it_says_why(tmp_path):
    write_catalogue(tmp_path, 0, "alone,a,100,5\n")
    result = liftwatch("prior", "learn", "past.csv", "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "fewer than two arms with units: alone" in result.stderr


@pytest.mark.drill
def test_a_project_teaches_what_its_concluded_experiments_would_as_a_catalogue(tmp_path):
    experiments = {  # settings, type, and each arm's buyers and units
        "won": ("", "conversion", (100, 2000), (190, 2000)),
        "uneven": ("split = [80, 20]", "conversion", (400, 4000), (130, 1000)),
        "broken": ("", "conversion", (30, 3000), (500, 1000)),
        "running": ("", "conversion", (10, 1000), (300, 1000)),
        "money": ("", "revenue", (100, 2000), (300, 2000)),
    }
    arms = {(name, "ab"[i]): each[2 + i] for name, each in experiments.items() for i in (0, 1)}
    write_visits(tmp_path, arms)
    project = SOURCE + "".join(
        EXPERIMENT.format(name=name, settings=each[0], type=each[1])
        for name, each in experiments.items()
    )
    (tmp_path / "liftwatch.toml").write_text(project)
    assert liftwatch("run").exit_code == 0
    nothing = liftwatch("prior", "learn")
    assert nothing.exit_code == 2
    assert "liftwatch conclude" in nothing.stderr

    for name in ("won", "uneven", "broken"):
        assert liftwatch("conclude", name).exit_code == 0
    (tmp_path / "past.csv").write_text(
        "experiment,arm,units,converters,split\n"
        "won,a,2000,100,\nwon,b,2000,190,\nuneven,a,4000,400,80\nuneven,b,1000,130,20\n"
    )
    result = liftwatch("prior", "learn", "--json")
    assert result.stdout == liftwatch("prior", "learn", "past.csv", "--json").stdout
    assert "sample-ratio mismatch: broken" in result.stderr

    assert liftwatch("conclude", "money").exit_code == 0
    wider = json.loads(liftwatch("prior", "learn", "--json").stdout)
    assert wider["weights"][-1] > json.loads(result.stdout)["weights"][-1] + 0.05
    assert (tmp_path / "liftwatch.toml").read_text() == project


def test_a_rare_encoding_can_be_named(tmp_path):
    (tmp_path / "past.csv").write_text(HEADER + "тест,a,100,5\n", encoding="cp1251")
    assert "тест" in liftwatch("prior", "learn", "past.csv", "--encoding", "cp1251").stderr
    assert liftwatch("prior", "learn", "past.csv", "--encoding", "russian").exit_code == 2


def test_columns_are_named_by_options(tmp_path):
    rows = "".join(f"t{i},1000,1000,0.1,0.1{i}\n" for i in range(5))
    (tmp_path / "wide.csv").write_text("test,n_a,n_b,p_a,p_b\n" + rows)
    learn = ("prior", "learn", "wide.csv", "--experiment", "test", "--units", "n_a,n_b")
    assert "Learned from 5 experiments" in liftwatch(*learn, "--rate", "p_a,p_b").stdout
    assert "as many columns" in liftwatch(*learn, "--rate", "p_a").stderr
    assert "is for a catalogue" in liftwatch("prior", "learn", "--arm", "cell").stderr
