import shutil
import tomllib

import duckdb
import polars as pl
import pytest
from projects import Sandbox

from liftwatch.flows import verify
from liftwatch.storage import layout
from liftwatch.storage.state.verification import disagreements


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    project = Sandbox(tmp_path_factory.mktemp("first"))
    metrics = {"bought": {"type": "conversion", "source": "orders"}}
    project.shop(look_every=200, metrics=metrics, prior={"family": "normal", "sd": 0.3})
    project.enrol({"A": (50, 500), "B": (80, 500)})
    project.run_ok()
    return project.folder


@pytest.fixture
def stored(first_run, tmp_path):
    return Sandbox(shutil.copytree(first_run, tmp_path / "project"))


def tamper(path, statement):
    path.chmod(0o644)
    with duckdb.connect(path) as con:
        con.execute(statement).fetchall()


@pytest.mark.drill
def test_sound_looks_agree_even_after_the_sources_moved_on(stored):
    stored.conclude("e")
    stored.enrol({"A": (5, 50), "B": (8, 50)}, name="2", start=9)
    stored.run_ok()
    result = stored.command("verify", "e")
    assert result.exit_code == 0, result.output
    assert "agrees at all 6 looks" in result.stdout and "R-hat" in result.stdout


@pytest.mark.drill
def test_a_concluded_experiment_that_has_left_the_project_file_is_rebuilt(project, monkeypatch):
    monkeypatch.setattr(verify, "audit_look", lambda *_, seed: None)
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    project.shop().enrol({"A": (5, 50), "B": (8, 50)})
    project.run_ok()
    project.conclude("e")
    document = tomllib.loads(layout.project_file(project.folder).read_text())
    other = document["experiments"]["e"] | {"metrics": {"m": {"type": "mean", "source": "orders"}}}
    for left in ({"sources": document["sources"], "experiments": {"f": other}}, {"sources": {}}):
        project.configure(**left).run_ok()
        assert verify.verify(project.folder, "e", [1], 0).disagreements == []


@pytest.mark.drill
def test_a_tampered_estimate_is_caught_twice_and_a_rerun_mends_it(stored):
    statement = "update stored.trajectory set shrunk_prob = 0.5 where look = 6"
    tamper(layout.results_file(stored.folder), statement)
    result = stored.command("verify", "e", "--look", "6")
    assert result.exit_code == 1
    assert "trajectory.shrunk_prob differs in 1 of 6 rows" in result.stdout
    assert "look 6, arm B: shrunk_prob is 0.5; NUTS gives" in result.stdout
    stored.rerun("e")
    assert stored.command("verify", "e", "--look", "6").exit_code == 0


@pytest.mark.drill
def test_a_tampered_total_in_the_private_state_is_caught(stored):
    path = layout.store_file(stored.folder)
    tamper(path, "update totals set total = total + 1 where look = 2 and arm = 0")
    result = stored.command("verify", "e", "--look", "6")
    assert result.exit_code == 1 and "totals.total differs" in result.stdout


def test_a_look_that_does_not_exist(stored):
    result = stored.command("verify", "e", "--look", "7")
    assert result.exit_code == 2 and "1 to 6" in result.stderr


@pytest.mark.parametrize(("total", "lines"), [(0.1 + 0.2, 0), (0.3001, 1), (None, 1)])
def test_adjusted_sums_may_differ_by_rounding_alone(total, lines):
    def tables(total):
        adjusted = [None, {"n": 2.0, "total": total}]
        return {"totals": pl.DataFrame({"look": [1, 2], "adjusted": adjusted})}

    found = list(disagreements(tables(total), tables(0.3)))
    assert len(found) == lines
    assert all(line.startswith("totals.adjusted.total differs in 1 of 2") for line in found)
