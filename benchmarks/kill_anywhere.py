"""Kills runs with signal 9 at random moments, and checks that nothing is lost.

    python benchmarks/kill_anywhere.py --kills 100

The kills take turns among the steps of a first run and of a second one with late events. After
each, the results must be those from before the run or after it, never a mixture. After the next
run they must equal an undisturbed project's, with each alert stored once and delivered in order.
"""

import argparse
import functools
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from liftwatch.flows.requests import Request
from liftwatch.flows.run import run_pipeline
from liftwatch.storage.results.query import open_results

STEPS = ("ingest", "update", "record", "publish", "deliver")
UNITS = 6000
PROJECT = """
[sources]
seen = { path = "seen", unit = "user", arm = "arm", time = "at" }
orders = { path = "orders", unit = "user", time = "at" }

[defaults]
source = "seen"
arms = ["A", "B"]
metrics.bought = { type = "conversion", source = "orders" }
metrics.spent = { type = "revenue", source = "orders", value = "amount" }

[experiments]
fine = { look_every = 500 }
coarse = { look_every = 2000, primary = "spent" }

[alerts.team]
webhook = "${KILL_ANYWHERE_WEBHOOK}"
"""
LOOKS = ("from looks", "from arms", "from trajectory", "from health")
RECORD = (
    "select * exclude (run) from history",
    "select id, kind, arm, look, message, standing from alerts",
    "select alert, channel, status from deliveries",
    "select source, path, status, rows from files",
)
received: list[str] = []


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(length := int(self.headers["Content-Length"]))
        if len(body) == length:
            received.append(json.loads(body)["id"])
        time.sleep(0.03)  # so that kills fall between an alert's arrival and its record
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def write_batch(folder, batch):
    """B leads in the first and falls behind in the second, which overlaps it in time."""
    rng = np.random.default_rng(batch)
    seconds = rng.uniform(8 * batch, 8 * batch + 10, UNITS) * 86400 + 1_772_000_000
    in_b = rng.random(UNITS) < 0.5
    seen = pl.DataFrame(
        {
            "user": np.arange(UNITS) + batch * UNITS,
            "arm": np.where(in_b, "B", "A"),
            "at": (seconds * 1e6).astype("datetime64[us]"),
        }
    )
    rates = [(0.05, 0.12), (0.25, 0.03)][batch]
    orders = seen.filter(rng.random(UNITS) < np.where(in_b, rates[1], rates[0])).drop("arm")
    orders = orders.with_columns(amount=rng.gamma(4, 10, len(orders)).round(2))
    for name, frame in (("seen", seen), ("orders", orders)):
        (folder / name).mkdir(exist_ok=True)
        frame.write_csv(folder / name / f"{batch}.csv")


def announced(name, work, problems=None):
    print(name.partition(" ")[0], flush=True)
    return work()


def start_run(folder):
    """A run in its own process, which prints the name of each step as it begins."""
    command = [sys.executable, __file__, "--victim", folder]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def time_steps(folder):
    with start_run(folder) as run:
        marks = [(line.strip(), time.monotonic()) for line in run.stdout]
    assert run.returncode == 0
    return [(step, end - begin) for (step, begin), (_, end) in itertools.pairwise(marks)]


def kill_within(folder, position, delay):
    """The step that the kill fell in; None if the run ended first."""
    with start_run(folder) as run:
        begun = [run.stdout.readline().strip() for _ in range(position + 1)]
        time.sleep(delay)
        run.send_signal(signal.SIGKILL)
        last = [*begun, *run.stdout.read().split()][-1]
    return last if last in STEPS else None


def read(folder):
    if not (folder / "results.duckdb").exists():
        return dict.fromkeys(LOOKS + RECORD, pl.DataFrame())
    with open_results(folder) as results:
        return {query: results.frame(f"{query} order by all") for query in LOOKS + RECORD}


read_once = functools.cache(read)


def differing(ours, theirs, queries):
    for query in queries:
        try:
            assert_frame_equal(ours[query], theirs[query], rel_tol=1e-9, abs_tol=1e-12)
        except AssertionError:
            yield f"`{query}` differs"


def rehearse(root):
    """For each batch: the project before its run and after, the steps' times and the alerts."""
    folder = root / "undisturbed"
    folder.mkdir()
    (folder / "liftwatch.toml").write_text(PROJECT)
    for batch in range(2):
        write_batch(folder, batch)
        before = shutil.copytree(folder, root / f"before-{batch}")
        received.clear()
        steps = time_steps(folder)
        assert len(received) >= 2, "the events should raise an alert in each experiment"
        yield before, shutil.copytree(folder, root / f"after-{batch}"), steps, received[:]


def faults_after_kill(folder, before, after, alerts):
    published = read(folder)
    if all(any(differing(published, read_once(state), LOOKS)) for state in (before, after)):
        yield "half a run was published"
    yield from run_pipeline(folder, Request()).problems
    yield from differing(read(folder), read_once(after), LOOKS + RECORD)
    if list(dict.fromkeys(received)) != alerts:
        yield f"the webhook got {received}, not {alerts}"


def main(kills, seed):
    rng, landed, faulty, repeats = random.Random(seed), Counter(), 0, 0
    with (
        tempfile.TemporaryDirectory() as root,
        ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server,
    ):
        server.handle_error = lambda *_: None  # its clients get killed
        threading.Thread(target=server.serve_forever, daemon=True).start()
        os.environ["KILL_ANYWHERE_WEBHOOK"] = f"http://127.0.0.1:{server.server_port}"
        rehearsals, folder = list(rehearse(Path(root))), Path(root) / "killed"
        while landed.total() < kills:
            before, after, steps, alerts = rng.choice(rehearsals)
            rarest = min(STEPS, key=landed.__getitem__)
            position = rng.choice([at for at, (step, _) in enumerate(steps) if step == rarest])
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(before, folder)
            received.clear()
            if step := kill_within(folder, position, rng.uniform(0, steps[position][1])):
                landed[step] += 1
                faults = list(faults_after_kill(folder, before, after, alerts))
                faulty += bool(faults)
                repeats += len(received) - len(set(received))
                for fault in faults:
                    print(f"killed in {step}, {before.name}: {fault}")
        server.shutdown()
    print(f"{kills} kills: {', '.join(f'{landed[step]} in {step}' for step in STEPS)}")
    print(f"{kills - faulty} recovered exactly; {repeats} deliveries were repeated")
    return bool(faulty)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--victim", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.victim:
        run_pipeline(options.victim, Request(), step=announced)
        print("done", flush=True)
    else:
        sys.exit(main(options.kills, options.seed))
