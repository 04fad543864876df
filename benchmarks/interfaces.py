"""Times a project that uses every feature, through each interface, small and large.

    python benchmarks/interfaces.py [UNITS ...]

Its visitors come back, and pay under a login. It has event ids, links, an ignored column, a ramp,
segments, history, and a metric of each kind. Python's times are of a process that is warm.
"""

import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import duckdb
from run import LIFTWATCH, duration, heading, process, row

from liftwatch import Project
from liftwatch.flows.dispatch.prefect_api import new_login
from liftwatch.flows.orchestration.server import LOOPBACK, local_server

PROJECT = """
[sources]
seen = { path = "seen", unit = "visitor_id", arm = "variant", time = "at", ignore = ["email"] }
logins = { path = "logins", unit = "visitor_id", alias = "user_id" }
orders = { path = "orders", unit = "user_id", time = "at", id = "order_id", through = "logins" }

[experiments.shop]
source = "seen"
arms = ["old", "new"]
phases = [{ from = 2026-03-01, split = [9, 1] }, { from = 2026-03-06, split = [1, 1] }]
segments = ["browser", "country"]

[experiments.shop.metrics]
bought = { type = "conversion", source = "orders" }
revenue = { type = "revenue", source = "orders", value = "amount", cap = "p99.9" }
per_buyer = { type = "ratio", numerator = "revenue", denominator = "bought" }
median = { type = "quantile", source = "orders", value = "amount", q = 0.5 }
week = { type = "conversion", source = "orders", window = ["1d", "7d"] }
"""
BATCH = 5000


def add(folder: Path, units: int, first: int, last: int) -> None:
    """The visits of that span of time, as numbers of new visitors. Half are of earlier ones."""
    visits = f"""
        with visits as (
            select i, k, if(k = 0, i, (i * random())::bigint) as who,
                timestamp '2026-03-01' + to_seconds((i * 30 * 86400 / {units})::bigint) as at
            from range({first}, {last}) as numbers(i), range(2) as turns(k)
        )
        select *, 'v' || hash(who, 1) as visitor_id, 'u' || hash(who, 2) as user_id from visits
    """
    is_new = f"hash(who, 3) % 10 < if(who < {units} / 6, 1, 5)"
    columns = {
        "seen": f"""
            visitor_id, if({is_new}, 'new', 'old') as variant, "at", user_id || '@a.test' as email,
            'b' || hash(who, 4) % 5 as browser, 'c' || hash(who, 5) % 40 as country from ({visits})
        """,
        "logins": f"visitor_id, user_id from ({visits}) where k = 0 and hash(who, 6) % 3 = 0",
        "orders": f"""
            'o' || i || '-' || k as order_id, user_id, round(exp(2 + 3 * random()), 2) as amount,
            "at" - to_days(if(i < {units} and random() < 0.2, 40, 0)) as "at"
            from ({visits}) where hash(who, 6) % 3 = 0 and random() < 0.2
        """,
    }
    for source, query in columns.items():
        (folder / source).mkdir(exist_ok=True)
        path = folder / source / f"{first:09}.csv"
        copy = (
            f"""copy (select {query} order by {'"at"' if source != "logins" else 1}) to '{path}'"""
        )
        duckdb.execute(f"set enable_progress_bar = false; {copy}").fetchall()


def measure(folder: Path, units: int, api: dict[str, str]) -> dict[str, float]:
    taken, project, added = {}, Project(folder), units
    ids = [f"v{id}" for (id,) in duckdb.sql("select hash(i, 1) from range(3) t(i)").fetchall()]

    def command(work, *arguments, env=None):
        taken[work] = process(LIFTWATCH, *arguments, "--project", folder, env=env)[0]

    def python(work, call, *arguments):
        started = time.perf_counter()
        call(*arguments)
        taken[f"{work}, from Python"] = time.perf_counter() - started

    def more():
        nonlocal added
        add(folder, units, added, added := added + min(BATCH, units // 20))

    add(folder, units, 0, units)
    command("`init`", "init", *(folder / source for source in ("seen", "logins", "orders")))
    (folder / "liftwatch.toml").write_text(PROJECT)
    command("`check`", "check")
    command("first `run`", "run")
    more()
    project.run()
    more()
    command("`run` with new rows", "run")
    more()
    python("`run` with new rows", project.run)
    more()
    command("`run` with new rows, as a flow", "run", env=api)
    command("`run` with nothing new", "run")
    command("`rerun`", "rerun", "shop")
    python("`rerun`", project.rerun, "shop")
    command("`rerun`, as a flow", "rerun", "shop", env=api)
    command("`status`", "status", "shop")
    python("`status`", project.status)
    command("`report`", "report", "--output", folder / "report.html")
    for view in ("trajectory", "segments"):
        command(f"`sql`, all of `{view}`", "sql", f"from {view}", "--format=csv")
        python(f"`sql`, all of `{view}`", project.sql, f"from {view}")
    command("`explain`", "explain", "shop", ids[0])
    python("`explain`", project.explain, "shop", ids[0])
    command("`verify`", "verify", "shop")
    command("`erase`", "erase", ids[1])
    python("`erase`", project.erase, ids[2])
    command("`conclude`", "conclude", "shop", "--shipped", "new")
    command("`impact`", "impact")
    return taken


def main(sizes: list[int]) -> None:
    table = defaultdict(list)
    with (
        tempfile.TemporaryDirectory() as root,
        local_server(Path(root, "prefect"), LOOPBACK, [0], new_login(), os.environ) as server,
    ):
        server.wait_until_ready()
        api = {"PREFECT_API_URL": server.api.url, "PREFECT_API_AUTH_STRING": server.api.login}
        for units in sizes:
            (folder := Path(root, str(units))).mkdir()
            for work, seconds in measure(folder, units, api).items():
                table[work].append(duration(seconds))
            shutil.rmtree(folder)
    heading("work", *(f"{units:,} units" for units in sizes))
    for work, cells in table.items():
        row(work, *cells)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [20_000, 2_000_000])
