"""Whole runs on sources that are queries."""

import logging
import random
import signal
import subprocess
import sys
from datetime import datetime, timedelta

import pytest
from endpoints import winning
from polars.testing import assert_frame_equal
from projects import Sandbox
from servers.postgres import PASSWORD
from warehouses import InDuckDB, InPostgres, InSQLite, postgres  # noqa: F401

from liftwatch.analysis.errors import UsageError

KILLED_BEFORE_THE_COMMIT = """
import os, signal, liftwatch
from liftwatch.storage.events import table
table.close_batch = lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL)
liftwatch.Project().run()
"""


def from_query(url, table, **keys):
    return {"path": None, "database": url, "query": f"select * from {table}"} | keys


def test_a_revised_row_wins_even_if_its_time_goes_back(project):
    shop = InSQLite(project.folder)
    shop.run(
        """create table orders (id, user, at, amount, changed);
        insert into orders values (1, 'u1', '2026-03-03 10:00:00', 10, '2026-03-03 10:00:00')"""
    )
    project.shop(orders=from_query(shop.url, "orders", id="id", cursor="changed"))
    project.seen(("u1", "A", "2026-03-01 10:00:00"), ("u2", "B", "2026-03-04 10:00:00"))
    project.run_ok()
    shop.run("update orders set at = '2026-03-02 10:00:00', amount = 4, changed = '2026-03-04'")
    project.run_ok()
    assert project.final("spent")["A"] == (1, 1, 4)
    quiet = project.run_ok()
    assert (quiet.files, quiet.rows, quiet.updated) == (0, 0, {})
    with pytest.raises(UsageError, match='Did you mean "orders"'):
        project.run(reread="order")


def test_a_query_of_totals(project):
    shop = InDuckDB(project.folder)
    shop.run("create table users as select ['A', 'B'][i % 2 + 1] as arm, i from range(100) t(i)")
    query = "select arm, count(*) as n, sum((i < 15)::int) as bought from users group by arm"
    source = {"database": shop.url, "query": query, "arm": "arm", "count": "n"}
    metrics = {"bought": {"type": "conversion", "value": "bought"}}
    experiment = {"source": "s", "arms": ["A", "B"], "metrics": metrics}
    project.configure(sources={"s": source}, experiments={"e": experiment}).run_ok()
    shop.run("insert into users values ('B', 0)")
    assert "Rows of e by arm" in project.command("check").output
    project.run_ok()
    assert project.final("bought") == {"A": (50, 8, 8), "B": (51, 8, 8)}

    empty = Sandbox(project.folder / "empty")
    source |= {"database": f"duckdb:///{shop.file}", "query": f"{query} limit 0"}
    empty.configure(sources={"s": source}, experiments={"e": experiment})
    assert "sources.s.query: this gives no rows" in empty.command("check").output


@pytest.mark.drill
def test_postgres_gives_the_trajectory_of_files_through_a_kill_and_a_reread(postgres, tmp_path):  # noqa: F811
    draw, shop = random.Random(1), InPostgres(postgres)
    files, served = Sandbox(tmp_path / "files"), Sandbox(tmp_path / "served")
    files.shop(seen={"id": "id"}, orders={"id": "id"}, look_every=100)
    served.shop(
        seen=from_query(shop.url, "seen", id="id", cursor="id"),
        orders=from_query(shop.url, "orders", id="id", cursor="changed"),
        look_every=100,
    )
    shop.run(
        """create table seen (id int primary key, "user" text, arm text, at timestamptz);
        create table orders (id int primary key, "user" text, at timestamp, amount numeric,
            changed timestamptz default now())"""
    )

    def write(table, header, rows, name):
        files.write(f"{table}/{name}.csv", header, rows)
        revise = "do update set amount = excluded.amount, changed = now()"
        values = ", ".join(map(str, rows))
        conflict = revise if table == "orders" else "do nothing"
        shop.run(f"insert into {table} values {values} on conflict (id) {conflict}")

    def at(id, minutes=0):
        return str(datetime(2026, 3, 1) + timedelta(minutes=7 * id + minutes, microseconds=id))

    def assert_same():
        for view in ("trajectory", "arms"):
            assert_frame_equal(served.sql(f"from {view}"), files.sql(f"from {view}"), rel_tol=1e-9)

    for half in (0, 1):  # the second fills gaps in the first, and revises some of its orders
        ids = range(half, 600, 2)
        seen = [(id, f"u{id}", draw.choice("AB"), at(id) + "Z") for id in ids]
        buyers = draw.sample(range(0, 600, 2 - half), 90)
        orders = [(id, f"u{id}", at(id, 30), draw.randrange(9999) / 100) for id in buyers]
        write("seen", "id,user,arm,at", seen, half)
        write("orders", "id,user,at,amount", orders, half)
        if half:
            killed = subprocess.run(
                [sys.executable, "-c", KILLED_BEFORE_THE_COMMIT], cwd=served.folder
            )
            assert killed.returncode == -signal.SIGKILL
        assert served.run_ok().rows == 390
    files.run_ok()
    assert_same()
    assert served.health() == files.health()
    assert served.command("run", "--reread", "orders").exit_code == 0
    assert_same()

    shop.run(
        "delete from orders where id >= 0; insert into orders values (1, 'u1', '2026-03-02', 5)"
    )
    served.run(reread="orders")
    assert sum(total for *_, total in served.final("spent").values()) == 5


@pytest.mark.drill
def test_a_database_that_is_down_holds_the_decision_and_gives_no_password_away(
    postgres,  # noqa: F811
    project,
    caplog,
):
    caplog.set_level(logging.DEBUG)
    shop = InPostgres(postgres)
    winning(project)
    orders = project.folder / "orders" / "1.csv"
    shop.run('create table orders ("user" text, at timestamp, amount int)')
    shop.run(f"\\copy orders from '{orders}' csv header")
    project.shop(orders=from_query(shop.url, "orders"))
    postgres.stop()
    try:
        said = [project.command("check").output, project.command("run").output]
    finally:
        postgres.start()
    assert all("Connection refused" in text for text in said)
    assert project.rows("select units from experiments") == [(2000,)]
    assert project.rows("select distinct doubt from doubts") == [("feed",)]

    project.run_ok()
    assert project.rows("select verdict from experiments") == [("ship",)]
    assert project.rows("from doubts") == []

    for mistaken in (f"{shop.url}?{PASSWORD}", shop.url.replace(shop.name, PASSWORD)):
        project.shop(orders=from_query(mistaken, "orders"))
        said += project.run().problems
    assert len(said) == 4
    project.report(project.folder / "report.html")
    said += [caplog.text, project.command("status", "--json").output]
    assert not any(PASSWORD in text for text in said)
    holding = [
        path.name
        for path in project.folder.rglob("*")
        if path.is_file() and PASSWORD.encode() in path.read_bytes()
    ]
    assert holding == ["liftwatch.toml"]
    for view in ("experiments", "runs", "files", "alerts", "health"):  # DuckDB packs some text
        assert PASSWORD not in str(project.rows(f"from {view}"))
