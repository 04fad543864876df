"""Times a first load from Postgres beside the same rows in CSV, for docs/databases.md.

    python benchmarks/postgres.py [--rows N] [--repeats N]

It starts a Postgres of its own on loopback. The projects have no experiment, so that a run does
nothing but load. Times are medians of whole processes.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from servers.postgres import running

FILL = """
    create table orders as
    select n as order_id, 'u' || (random() * 1e9)::int as user_id, paid_at,
        round((100 * random())::numeric, 2) as amount,
        (array['de', 'fr', 'jp', 'us'])[n % 4 + 1] as country, paid_at + '2s' as updated_at
    from generate_series(1::bigint, {rows}) as n,
        lateral (select now() - interval '30d' * (1 - n::float / {rows}) as paid_at) as times;
    create index on orders (updated_at)
"""
SOURCE = '[sources.orders]\nunit = "user_id"\ntime = "paid_at"\nid = "order_id"\n'
QUERY = 'database = "${ORDERS_URL}"\nquery = "select * from orders"\ncursor = "updated_at"'


def process(*command):
    """Its seconds and its peak memory in GB."""
    started = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"failed: {command[:4]}")
    return time.perf_counter() - started, usage.ru_maxrss / 1e9 * (sys.platform == "darwin" or 1024)


def liftwatch(*arguments):
    return [sys.executable, "-m", "liftwatch", *arguments]


def measure(server, folder, rows):
    """Each step's seconds and memory, and how often a run with nothing new ran the query."""
    for name, keys in {"files": 'path = "../orders.csv"', "query": QUERY}.items():
        (folder / name).mkdir()
        (folder / name / "liftwatch.toml").write_text(SOURCE + keys)
    copy = "copy orders to stdout (format csv, header)"
    steps = {
        "a bare `COPY` to CSV": process(*server.psql(), "-c", copy, "-o", folder / "orders.csv"),
        "loading that CSV": process(*liftwatch("run", "--project", folder / "files")),
        "loading from Postgres": process(*liftwatch("run", "--project", folder / "query")),
    }
    logged = len(server.log.read_text())
    steps["a run with nothing new"] = process(*liftwatch("run", "--project", folder / "query"))
    for name in ("files", "query"):
        stored = liftwatch("sql", f"select sum(rows) = {rows} from files")
        answer = subprocess.check_output([*stored, "--project", folder / name], text=True)
        assert "true" in answer.lower(), answer
    return steps, server.log.read_text()[logged:].count("from orders")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options, rounds = parser.parse_args(), []
    with running() as server:
        os.environ["ORDERS_URL"] = server.url()
        server.run(FILL.format(rows=options.rows))
        server.run("vacuum analyze orders")
        for _ in range(options.repeats):
            with tempfile.TemporaryDirectory() as folder:
                steps, queries = measure(server, Path(folder), options.rows)
            rounds.append(steps)
    seconds = {step: statistics.median(each[step][0] for each in rounds) for step in steps}
    print("| step | time | peak memory |\n|---|---|---|")
    for step in steps:
        print(
            f"| {step} | {seconds[step]:.1f} s | {max(each[step][1] for each in rounds):.2f} GB |"
        )
    copy, csv, direct, _ = seconds.values()
    print(f"\nFrom Postgres: {direct / (copy + csv):.2f}× the time of `COPY` and CSV together.")
    print(f"Queries in a run with nothing new: {queries}")


if __name__ == "__main__":
    main()
