from functools import partial

import pytest
from click.testing import CliRunner

from liftwatch.analysis.simulation import studies
from liftwatch.cli import main
from liftwatch.commands.study import STUDIES

pytestmark = pytest.mark.drill


@pytest.fixture(autouse=True)
def small_studies(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    sizes = {
        "p_value_against_prob": 30,
        "winners_curse": 500,
        "rollercoaster": 20,
        "revenue_errors": 300,
    }
    for name, runs in sizes.items():
        monkeypatch.setattr(studies, name, partial(getattr(studies, name), runs=runs))


def study(*arguments):
    return CliRunner().invoke(main, ["study", *arguments], catch_exceptions=False)


def test_without_a_name_it_lists_the_studies():
    listed = [line.split()[0] for line in study().stdout.splitlines()[2:]]
    assert listed == ["p-values", "winners-curse", "rollercoaster", "errors"]


@pytest.mark.parametrize("name", STUDIES)
def test_each_study_prints_a_table_and_draws_its_data(name, tmp_path):
    result = study(name, "--output", "picture.svg")
    assert result.exit_code == 0
    assert "───" in result.stdout
    assert "nan" not in result.stdout
    picture = (tmp_path / "picture.svg").read_text(encoding="utf-8")
    assert picture.count('role="graphics-symbol"') > 10
    assert "NaN" not in picture


def test_the_picture_is_a_png_named_after_the_study(tmp_path):
    assert "errors.png" in study("errors").stderr
    assert (tmp_path / "errors.png").read_bytes().startswith(b"\x89PNG")


def test_the_seed_fixes_the_result_and_a_prior_is_shown_beside_the_others():
    first, again, other = (
        study("errors", "--seed", seed, "--prior", "sd = 0.3", "-o", "e.svg").stdout
        for seed in "112"
    )
    assert first == again != other
    assert "shrunk, yours" in first


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["winner"], '"winners-curse"'),
        (["errors", "--output", "errors.jpg"], ".png, .svg or .pdf"),
        (["errors", "--output", "missing/errors.png"], "no folder missing"),
        (["p-values", "--prior", "sd = 0.1"], "conjugate"),
    ],
)
def test_wrong_usage_names_the_remedy(arguments, remedy, tmp_path):
    result = study(*arguments)
    assert result.exit_code == 2
    assert remedy in result.stderr
    assert not list(tmp_path.iterdir())
