"""Databases for tests to write to. Each has a table `events`, which the `store` fixture reads."""

import os
import sqlite3
from contextlib import closing
from itertools import count

import duckdb
import pytest
from servers import postgres as postgres_server
from stores import NOW

from liftwatch.storage.events.ingest import ingest
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.sources.kinds import kind_of

_numbers = count()


class Warehouse:
    def watch(self, store, **keys):
        self.store = store
        self.run(
            'create table events (id bigint, "user" text, arm text, seen timestamp, '
            "amount numeric(10, 2), changed timestamp)"
        )
        return self.configure(**keys)

    def configure(self, **keys):
        usual = {"path": None, "database": self.url, "query": "select * from events;"}
        columns = {"unit": "user", "time": "seen", "id": "id", "cursor": "changed"}
        self.store.configure(**usual | columns | keys)
        return self

    def insert(self, id, changed="12:00", amount=1):
        self.run(insertion(id, changed, amount))
        return self

    def ingest(self, now=NOW, reread=False):
        store = self.store

        def read(run):
            rules = Rules("s", store.source, store.experiments, now)
            reader = kind_of(store.source)(store.con, store.folder, rules, run, reread=reread)
            return ingest(store.con, store.folder, [reader])

        return store._checked(read)

    def load(self, **options):
        """Gives the number of rows that it stored."""
        result = self.ingest(**options)
        assert result.problems == []
        return result.rows

    def problem(self):
        [problem] = self.ingest().problems
        return problem


def insertion(id, changed="12:00", amount=1):
    """`changed` is a time of 1 March, a date and a time, or None."""
    changed = f"'{('2026-03-01 ' + changed)[-16:]}:00'" if changed else "null"
    values = f"{id}, 'u{id}', 'A', '2026-03-01 10:00:00', {amount}, {changed}"
    return f'insert into events (id, "user", arm, seen, amount, changed) values ({values})'


class InDuckDB(Warehouse):
    url = "duckdb:///shop.duckdb"

    def __init__(self, folder):
        self.file = folder / "shop.duckdb"

    def run(self, statement):
        with duckdb.connect(self.file) as con:
            con.execute(statement).fetchall()


class InSQLite(Warehouse):
    url = "sqlite:///shop.db"

    def __init__(self, folder):
        self.file = folder / "shop.db"

    def run(self, statement):
        with closing(sqlite3.connect(self.file)) as con:
            con.executescript(f"pragma synchronous = off; {statement}")


class InPostgres(Warehouse):
    def __init__(self, server):
        self.server, self.name = server, "postgres"
        self.run(f"create database {(name := f'shop{next(_numbers)}')}")
        self.name, self.url = name, server.url(name)

    def run(self, statement):
        self.server.run(statement, self.name)


@pytest.fixture(scope="session")
def postgres():
    if not (postgres_server.programs() or os.environ.get("LIFTWATCH_SERVERS")):
        pytest.skip("Postgres is not installed")
    with postgres_server.running() as server:
        yield server


@pytest.fixture(params=["duckdb", "sqlite", pytest.param("postgres", marks=pytest.mark.drill)])
def warehouse(request, store):
    if request.param == "postgres":
        return InPostgres(request.getfixturevalue("postgres")).watch(store)
    return {"duckdb": InDuckDB, "sqlite": InSQLite}[request.param](store.folder).watch(store)


@pytest.fixture
def sqlite(store):
    return InSQLite(store.folder).watch(store)
