"""Makes a small project with the installed liftwatch, and packs it without its source files.

    python tests/released/make.py NAME.tar.xz

Run it once with each release that changes a stored format, and commit the archive beside it.
"""

import os
import random
import shutil
import sys
import tarfile
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from endpoints import Webhook
from projects import Sandbox

FIRST = datetime(2026, 3, 2)
BOUGHT = {"type": "conversion", "source": "orders"}
SPENT = {"type": "revenue", "source": "orders", "value": "amount"}
SETTINGS = {
    "sources": {
        "seen": {"path": "data/seen", "unit": "user", "arm": "arm", "time": "at"},
        "orders": {"path": "data/orders", "unit": "user", "time": "at", "id": "id"},
        "daily": {"path": "data/daily", "arm": "arm", "time": "day", "count": "users"},
    },
    "defaults": {"arms": ["A", "B"], "look_every": 500, "stale_after": "5000w"},
    "experiments": {
        "checkout": {
            "source": "seen",
            "where": {"test": "checkout"},
            "metrics": {"bought": BOUGHT, "spent": SPENT},
        },
        "popup": {"source": "seen", "where": {"test": "popup"}, "metrics": {"bought": BOUGHT}},
        "banner": {
            "source": "daily",
            "metrics": {"clicked": {"type": "conversion", "value": "clickers"}},
        },
    },
    "alerts": {"team": {"webhook": "${TEAM_WEBHOOK}"}},
}
RATES = {"checkout": {"A": 0.1, "B": 0.18}, "popup": {"A": 0.2, "B": 0.1}}


def write_days(project, days, rng):
    seen, orders = [], []
    for test, rates in RATES.items():
        for index in range(300 * days.start, 300 * days.stop):
            user, arm = f"{test}{index}", rng.choice("AB")
            at = FIRST + timedelta(seconds=288 * index)
            seen.append((user, test, arm, at))
            if rng.random() < rates[arm]:
                orders.append((user, at + timedelta(minutes=2), rng.randrange(5, 90), f"o-{user}"))
            if test == "popup" and index % 100 == 0:
                seen.append((user, test, "B" if arm == "A" else "A", at + timedelta(minutes=3)))
    orders.append(("someone", "not a time", 5, f"bad{days.start}"))
    project.write(f"data/seen/{days.start}.csv", "user,test,arm,at", seen)
    project.write(f"data/orders/{days.start}.csv", "user,at,amount,id", orders)
    totals = [
        ((FIRST + timedelta(days=day)).date(), arm, 1000 - 40 * (day % 3), rng.randrange(45, 55))
        for day in days
        for arm in "AB"
    ]
    project.write(f"data/daily/{days.start}.csv", "day,arm,users,clickers", totals)


def make(project):
    rng = random.Random(1)
    write_days(project.configure(**SETTINGS), range(5), rng)
    with Webhook() as team:
        os.environ["TEAM_WEBHOOK"] = team.url
        project.run_ok()
    project.conclude("popup")
    project.rerun("checkout", set={"rule.min_duration": "30d"}, name="patient")
    del os.environ["TEAM_WEBHOOK"]  # so that the next alert waits
    write_days(project, range(5, 10), rng)
    project.run()
    shutil.rmtree(project.folder / "data")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, tarfile.open(sys.argv[1], "w:xz") as archive:
        make(Sandbox(Path(temporary)))
        archive.add(temporary, ".")
