import shlex
import subprocess
import sys
from contextlib import nullcontext

import polars as pl
import pytest
from click.testing import CliRunner

from liftwatch import Project
from liftwatch.cli import main
from liftwatch.demo import files, playing
from liftwatch.demo.playing import claim

pytestmark = pytest.mark.drill


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def play_untracked(parent):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(playing, "tracked", nullcontext)
        patch.chdir(parent)
        result = invoke("demo")
    return result.exit_code, result.stderr, result.stdout


def play_with_its_server(parent):
    done = subprocess.run(
        [sys.executable, "-m", "liftwatch", "demo"], cwd=parent, capture_output=True, text=True
    )
    return done.returncode, done.stderr, done.stdout


@pytest.fixture(
    scope="module",
    params=[play_untracked, play_with_its_server],
)
def played(request, tmp_path_factory):
    """The folder and the output of the command."""
    parent = tmp_path_factory.mktemp("demo")
    code, errors, output = request.param(parent)
    assert (code, errors) == (0, "")
    return parent / "liftwatch-demo", output


def test_the_demo_makes_its_point(played):
    folder, output = played
    project = Project(folder)
    assert project.sql("select experiment, verdict from experiments").rows() == [
        ("checkout", "ship"),
        ("popup", "keep_control"),
        ("refill", "hold"),
        ("search", "continue"),
    ]
    assert project.sql("from runs").height == len(files.BATCH_DAYS)
    warned = [(r["experiment"], w["reason"]) for r in project.status() for w in r["warnings"]]
    assert warned == [("refill", "harm")]
    assert "Variance reduction left" in output and '"Firefox"' in output
    [(naive, shrunk)] = project.sql(
        "select max(naive_lift) - min(naive_lift), max(shrunk_lift) - min(shrunk_lift) "
        "from trajectory where experiment = 'checkout' and metric = 'bought'"
    ).rows()
    assert naive > 2 * shrunk
    assert "alert checkout-1 fired" in output


def test_it_counts_what_its_files_hold(played):
    folder, _ = played
    units = pl.read_csv(folder / "data/assignments/*.csv").filter(test="checkout", variant="new")
    orders = pl.read_csv(folder / "data/orders/*.csv").join(units, on="user_id")
    [(n, converters, total)] = (
        Project(folder)
        .sql(
            "select n, converters, total from arms "
            "where not closed and arm = 'new' and metric = 'revenue'"
        )
        .rows()
    )
    assert (n, converters) == (units.height, orders.height)
    assert total == pytest.approx(orders["amount"].sum())


def test_the_query_that_it_suggests_works(played):
    folder, output = played
    _, *arguments = shlex.split(output[output.index("liftwatch sql") :])
    result = invoke(*arguments, "--project", folder)
    assert result.exit_code == 0
    assert "84000" in result.stdout


def test_a_second_demo_changes_nothing(played):
    folder, _ = played
    before = contents(folder)
    result = invoke("demo", folder)
    assert result.exit_code == 0
    assert "already holds the demo" in result.stdout
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["notes.txt", "liftwatch.toml"])
def test_someone_elses_folder_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    result = invoke("demo", tmp_path)
    assert result.exit_code == 2
    assert "Name a new folder" in result.stderr
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_an_interrupted_demo_goes_on_with_the_batch_that_no_run_read(tmp_path):
    first, second, *_ = claim(tmp_path)
    files.Batch(first.day, {name: rows.head(9) for name, rows in first.rows.items()}).write(
        tmp_path
    )
    Project(tmp_path).run()
    second.write(tmp_path)
    assert tuple(batch.day for batch in claim(tmp_path)) == files.BATCH_DAYS[1:]
