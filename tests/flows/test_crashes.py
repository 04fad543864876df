"""Kills, full disks, and several processes at one project."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from endpoints import HANG, Webhook, eventually, reverse, start, winning
from polars.testing import assert_frame_equal
from projects import Sandbox

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.storage import layout
from liftwatch.storage.database import is_passing
from liftwatch.storage.results.views import VIEWS
from liftwatch.storage.store import open_store

pytestmark = pytest.mark.drill

KILL_ANYWHERE = Path(__file__).parents[2] / "benchmarks" / "kill_anywhere.py"

# Holds one session open, opens new ones until told to stop, and prints the runs that it saw.
READER = """
import duckdb, select, sys

def session():
    con = duckdb.connect()
    try:
        con.execute("attach 'results.duckdb' (read_only); use results")
    except duckdb.Error:  # it was being replaced at that instant
        con.execute("attach 'results.duckdb' (read_only); use results")
    return con

def read(con):
    for view in sys.argv[1:]:
        con.execute(f"select columns(*)::varchar from {view}").fetchall()
    [(run, *units)] = con.execute('''
        select (select max(run) from runs), (select max(units) from looks),
            (select max(units) from latest), (select max(units) from history)
    ''').fetchall()
    assert set(units) == {2000 * run}, (run, units)
    return run

held = session()
print(duckdb.__version__, read(held), flush=True)
while not select.select([sys.stdin], [], [], 0.02)[0]:
    read(session())
print(read(held), read(session()))
"""


def test_a_kill_in_any_step_loses_nothing():
    command = [sys.executable, KILL_ANYWHERE, "--kills", "5"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "5 recovered exactly" in done.stdout, done.stdout + done.stderr


def test_a_full_disk_loses_nothing(tmp_path):
    """A limit on the size of files fails a write as a full disk does, later as it is raised."""
    roomy = winning(Sandbox(tmp_path / "roomy"))
    roomy.run_ok()
    _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    with Webhook() as team:
        cramped = winning(Sandbox(tmp_path / "cramped"), alerts={"team": {"webhook": team.url}})
        for size in (4_000, 60_000, layout.results_file(roomy.folder).stat().st_size - 1):
            limit = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, ({size}, {hard}))"
            command = [sys.executable, "-c", f"{limit}; import liftwatch.cli as c; c.main(['run'])"]
            done = subprocess.run(command, cwd=cramped.folder, capture_output=True, text=True)
            assert done.returncode == 1
            assert "Nothing is lost: make room" in done.stderr
            assert not list(cramped.folder.glob("*results*"))
        assert team.ids == ["e-1"]  # although the results could not be published
        cramped.run_ok()
    assert set(team.ids) == {"e-1"}
    for query in ("from trajectory", "from arms", "select id, message from alerts"):
        assert_frame_equal(cramped.sql(query), roomy.sql(query), rel_tol=1e-9)


def test_overlapping_runs_wait_their_turn_and_say_so(project):
    with Webhook(HANG) as team:
        winning(project, alerts={"team": {"webhook": team.url}})
        with start(project, "run") as first:
            eventually(lambda: team.requests)
            first.send_signal(signal.SIGSTOP)
            with start(project, "run") as second:
                try:
                    said = second.stdout.readline()
                    reverse(project)
                finally:
                    team.released.set()
                    first.send_signal(signal.SIGCONT)
                second.communicate()
            first.communicate()
    assert "waiting for it to finish" in said
    assert second.returncode == 0
    assert team.ids == ["e-1", "e-2"]
    assert project.rows("select run, files from runs") == [(1, 2), (2, 2)]


def test_a_store_that_another_program_holds_is_worth_retrying(project):
    winning(project).run_ok()
    holder = "import duckdb, sys; c = duckdb.connect(sys.argv[1], read_only=True); print(); input()"
    command = [sys.executable, "-uc", holder, layout.store_file(project.folder)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(LiftwatchError) as refusal, open_store(project.folder):
            pass
        other.communicate(b"\n")
    assert is_passing(refusal.value)
    assert not is_passing(LiftwatchError("a file is unreadable"))


@pytest.mark.parametrize("version", ["2.", "1.4."])
def test_a_client_reads_every_view_while_runs_proceed(project, version):
    python = sys.executable if version == "2." else os.environ.get("LIFTWATCH_OLD_DUCKDB_PYTHON")
    if not python:
        pytest.skip("LIFTWATCH_OLD_DUCKDB_PYTHON does not name a Python with DuckDB 1.4")
    winning(project).run_ok()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([python, "-c", READER, *VIEWS], cwd=project.folder, **pipes) as reader:
        assert reader.stdout.readline().startswith(version)
        for batch in "23":
            project.enrol({"A": (50, 1000), "B": (150, 1000)}, name=batch)
            project.run_ok()
        assert reader.communicate("stop")[0].split() == ["1", "3"]
