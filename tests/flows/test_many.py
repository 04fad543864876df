"""Experiments that are updated together, and in several processes, end as each would alone."""

import os
import random
import signal
import subprocess
import sys
from datetime import datetime, timedelta

import psutil
import pytest
from endpoints import eventually
from polars.testing import assert_frame_equal
from projects import Sandbox

from liftwatch.flows.dispatch.processes import Processes

pytestmark = pytest.mark.drill

SPENT = {"type": "revenue", "source": "orders", "value": "amount"}
KINDS = [
    {"metrics": {"m": {"type": "conversion", "source": "orders"}}},
    {"metrics": {"m": SPENT | {"window": "2d"}}, "segments": ["browser"]},
    {"metrics": {"m": SPENT | {"cap": "p90"}}, "end": "2026-03-08"},
    {"metrics": {"m": SPENT | {"type": "quantile", "q": 0.5}}, "prior": {"sd": 0.1}},
]
VIEWS = ("looks", "arms", "trajectory", "health", "doubts", "segments", "since_exposure")


def shop(folder):
    sources = {
        "seen": {"path": "seen", "unit": "user", "arm": "arm", "time": "at"},
        "orders": {"path": "orders", "unit": "user", "time": "at"},
    }
    experiments = {
        f"e{i}": {"source": "seen", "where": {"test": i}, "arms": ["A", "B"], "look_every": 10 + i}
        | KINDS[i % 4]
        for i in range(16)
    }
    experiments["e12"]["arms"] = ["A", "b2"]
    return Sandbox(folder).configure(sources=sources, experiments=experiments)


def write(project, name, days):
    rng, seen, orders = random.Random(name), [], []
    for _ in range(400 * len(days)):
        user = f"u{rng.randrange(2500)}"
        at = datetime(2026, 3, rng.choice(days)) + timedelta(seconds=rng.randrange(86_400))
        seen.append((user, rng.randrange(16), "AB"[int(user[1:]) % 2], at, rng.choice("xyz")))
        orders += [(user, at + timedelta(hours=1), rng.randrange(1, 90))] * (rng.random() < 0.2)
    project.write(f"seen/{name}.csv", "user,test,arm,at,browser", seen)
    project.orders(*orders, name=name)


def test_each_ends_as_it_would_alone_and_a_broken_one_stops_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    shared, share = [], Processes.share
    monkeypatch.setattr(Processes, "share", lambda *given: shared.append(1) or share(*given))
    together, alone = shop(tmp_path / "together"), shop(tmp_path / "alone")
    for name, days in enumerate([range(1, 11), [11], [10]]):
        write(together, name, days)
        write(alone, name, days)
        if name == 1:  # which leaves them at different batches
            together.run_ok("e1", "e9")
            continue
        [problem] = together.run().problems
        assert problem.startswith('e12: `arms` names "b2"')
    assert len(shared) == 2
    for number in {*range(16)} - {12}:
        alone.run_ok(f"e{number}")
    for view in VIEWS:
        ours, theirs = (project.sql(f"from {view} order by all") for project in (together, alone))
        assert_frame_equal(ours, theirs, rel_tol=1e-7, abs_tol=1e-10)


def test_the_caller_does_the_part_of_a_process_that_has_died(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 3)
    with Processes("json") as processes:
        processes.start_for(3)
        processes.idle[0].kill()
        assert processes.share(dict.fromkeys, "abcdef") == dict.fromkeys("abcdef")


def test_the_processes_end_with_a_killed_run():
    script = (
        "import os; os.cpu_count = lambda: 2; from liftwatch.flows.dispatch.processes import *;"
        "(p := Processes('json')).start_for(2); print(p.idle[0].pid, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as run:
        helper = psutil.Process(int(run.stdout.readline()))
        run.send_signal(signal.SIGKILL)
    eventually(lambda: not helper.is_running() or helper.status() == psutil.STATUS_ZOMBIE)
