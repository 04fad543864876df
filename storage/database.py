"""Opens DuckDB files with safe settings, and brings their format up to date."""

import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.storage import layout

Connection = duckdb.DuckDBPyConnection
Parameters = Sequence[Any] | Mapping[str, Any] | None
Row = dict[str, Any]

_MIGRATIONS = Path(__file__).parent / "migrations"


def literal(text: object) -> str:
    """`text` as an SQL string, for the places where a parameter cannot stand."""
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def run(con: Connection, query: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
    """Executes `query` to its end; DuckDB refuses the next statement while a result is open."""
    return con.execute(query, parameters).fetchall()


def scalar(con: Connection, query: str, parameters: Parameters = None) -> Any:
    [(value,)] = run(con, query, parameters)
    return value


def rows(con: Connection, query: str, parameters: Parameters = None) -> list[Row]:
    result = con.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


@contextmanager
def transaction(con: Connection) -> Iterator[None]:
    con.begin()
    try:
        yield
    except BaseException:
        con.rollback()
        raise
    con.commit()


@contextmanager
def connect(folder: Path) -> Iterator[Connection]:
    """A private in-memory database to attach files to. Large work spills to the project's disk."""
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "memory_limit": os.environ.get("LIFTWATCH_MEMORY", "2GB"),
        "temp_directory": str(layout.scratch_folder(folder) / uuid.uuid4().hex),
    }
    try:
        with duckdb.connect(config=config) as con:
            run(con, "set TimeZone = 'UTC'; set enable_progress_bar = false")
            yield con
    except duckdb.Error as error:
        raise LiftwatchError(
            f"the store in {folder.resolve()} could not be used: {error}"
        ) from error


def attach(con: Connection, path: Path, name: str, options: str = "read_only") -> None:
    run(con, f"attach {literal(path.resolve())} as {name} (type duckdb, {options})")


def attach_current(con: Connection, path: Path, kind: str, options: str = "read_write") -> None:
    """Attaches a "store" or an "experiment" file under that name, creating or migrating it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    attach(con, path, kind, options)
    run(con, f"use {kind}")
    steps = sorted((_MIGRATIONS / kind).glob("*.sql"))
    version = _format_version(con)
    if version > len(steps):
        raise LiftwatchError(
            f"{path} was written by a newer liftwatch (format {version}; this one reads up to "
            f"{len(steps)}). Upgrade liftwatch; nothing was changed."
        )
    for number, step in enumerate(steps[version:], start=version + 1):
        with transaction(con):
            run(con, step.read_text(encoding="utf-8"))
            run(con, f"create or replace table format as select {number} as version")


@contextmanager
def open_store(folder: Path) -> Iterator[Connection]:
    """The store, for writing. The caller holds the project's lock."""
    layout.scratch_folder(folder).mkdir(parents=True, exist_ok=True)
    with connect(folder) as con:
        attach_current(con, layout.store_file(folder), "store")
        yield con


def _format_version(con: Connection) -> int:
    try:
        return int(scalar(con, "select version from format"))
    except duckdb.CatalogException:
        return 0
