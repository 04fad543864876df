"""Ctrl-C during queries that would never end. One that is lost meets the tests' time limit."""

import os
import signal
from threading import Timer

import pytest

from liftwatch import Project
from liftwatch.flows import look
from liftwatch.storage.database import memory_database, run, transaction
from liftwatch.storage.interrupts import in_threads

ENDLESS = "select sum(hash(range)) from range(1e15::bigint)"
# No row comes out of this join, so DuckDB never pauses to look for signals.
BARREN = "from range(1e9::bigint) a, range(1e5::bigint) b where hash(a.range + b.range) = 1"


@pytest.fixture
def ctrl_c():
    """Pressed a moment after `start()`. A shell's background jobs would otherwise ignore it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: Timer(0.03, os.kill, [os.getpid(), signal.SIGINT])
    signal.signal(signal.SIGINT, before)


def test_a_query_stops_whichever_of_duckdbs_threads_has_it(ctrl_c):
    for _ in range(10):
        with pytest.raises(KeyboardInterrupt), memory_database("") as con:
            run(con, "set threads = 8")
            ctrl_c().start()
            run(con, ENDLESS)


def test_threads_stop_with_their_caller(ctrl_c):
    begun = []

    def step(query):
        with memory_database("") as con:
            begun.append(query)
            ctrl_c().start()
            run(con, query)

    with pytest.raises(KeyboardInterrupt):
        list(in_threads(step, [BARREN, ENDLESS], threads=1))
    assert begun == [BARREN]


def test_a_run_of_several_experiments_stops_and_the_next_recovers(project, ctrl_c, monkeypatch):
    metrics = {"bought": {"type": "conversion", "source": "orders"}}
    project.configure(
        sources={
            "seen": {"path": "seen", "unit": "user", "arm": "arm", "time": "at"},
            "orders": {"path": "orders", "unit": "user", "time": "at"},
        },
        experiments={e: {"source": "seen", "arms": ["A", "B"], "metrics": metrics} for e in "efg"},
    ).enrol({"A": (1, 10), "B": (2, 10)})
    presses = iter([ctrl_c()])

    def count_for_ever(con, *_, **__):
        with transaction(con):
            for press in presses:
                press.start()
            run(con, f"create table half_done as {ENDLESS}")

    with monkeypatch.context() as patch:
        patch.setattr(look, "bring_up_to_date", count_for_ever)
        result = project.command("run")
    assert (result.exit_code, result.stderr.strip()) == (1, "Aborted!")
    assert set(project.run_ok().updated) == set("efg")
    assert project.final("bought", "g") == {"A": (10, 1, 1), "B": (10, 2, 2)}
    assert project.rows("select status from runs order by run") == [("interrupted",), ("done",)]


def test_a_users_query_stops(project, ctrl_c, monkeypatch):
    def pressing(self, query):
        ctrl_c().start()
        return query

    project.shop().run_ok()
    monkeypatch.setattr("liftwatch.storage.results.query.Results._checked", pressing)
    assert project.command("sql", BARREN).stderr.strip() == "Aborted!"
    with pytest.raises(KeyboardInterrupt):
        Project(project.folder).sql(BARREN)
