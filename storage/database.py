"""Opens DuckDB files with safe settings, and brings their format up to date."""

import errno
import json
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from liftwatch.analysis.errors import LiftwatchError, PassingError
from liftwatch.storage import layout
from liftwatch.storage.interrupts import interruptible

Connection = duckdb.DuckDBPyConnection
Parameters = Sequence[Any] | Mapping[str, Any] | None
Row = dict[str, Any]

MIGRATIONS = Path(__file__).parent / "migrations"

SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    # Else DuckDB answers Ctrl-C by waiting for its own threads to finish the query.
    "scheduler_process_partial": True,
}

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PASSING = (errno.EAGAIN, errno.EBUSY, errno.EIO, errno.ESTALE, errno.ETIMEDOUT)
_DAMAGE = (
    "not a valid DuckDB",
    "Corrupt database",
    "checksum",
    "Could not read enough",
    "replaying WAL",
)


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


def insert(con: Connection, table: str, records: Sequence[Mapping[str, object]]) -> None:
    """All have the same columns. As one JSON text, since binding many parameters is slow."""
    if records:
        run(
            con,
            f"insert into {table} by name from {_listed(con, table, records)}",
            [_json(records)],
        )


def update(con: Connection, table: str, key: str, records: Sequence[Mapping[str, object]]) -> None:
    """Likewise for the rows that have their `key`."""
    if records:
        columns = ", ".join(f"{name} = new.{name}" for name in records[0] if name != key)
        new = f"{_listed(con, table, records)} as new where old.{key} = new.{key}"
        run(con, f"update {table} as old set {columns} from {new}", [_json(records)])


def _listed(con: Connection, table: str, records: Sequence[Mapping[str, object]]) -> str:
    stored = con.sql(f"from {table}")
    types = dict(zip(stored.columns, map(str, stored.types), strict=True))
    shape = literal(json.dumps([{name: types[name] for name in records[0]}]))
    return f"(select listed.* from (select unnest(from_json_strict(?, {shape})) as listed))"


def _json(records: Sequence[Mapping[str, object]]) -> str:
    return json.dumps(records, default=str)


@contextmanager
def lent(con: Connection, columns: Any) -> Iterator[str]:
    """A name under which SQL can read arrays by name, or an Arrow table. NaN is null in arrays."""
    con.register(name := f"lent_{uuid.uuid4().hex}", columns)
    yield name
    con.unregister(name)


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
def memory_database(spill_to: str) -> Iterator[Connection]:
    """A private database to attach files to. It fetches no extension, and its times are UTC."""
    memory = os.environ.get("LIFTWATCH_MEMORY", "2GB")
    config = SETTINGS | {"memory_limit": memory, "temp_directory": spill_to}
    with duckdb.connect(config=config) as con, interruptible(con):
        run(con, "set TimeZone = 'UTC'; set enable_progress_bar = false")
        yield con


@contextmanager
def connect(folder: Path) -> Iterator[Connection]:
    """A `memory_database` that spills to the project's disk, and whose errors are for users."""
    try:
        with memory_database(str(layout.scratch_folder(folder) / uuid.uuid4().hex)) as con:
            yield con
    except (duckdb.Error, OSError) as error:
        if (reworded := in_plain_words(error, folder)) is error:
            raise
        raise reworded from error


def in_plain_words(error: Exception, folder: Path) -> Exception:
    """An error of DuckDB or of the disk, with its remedy. Any other stays as it is."""
    if not isinstance(error, duckdb.Error | OSError):
        return error
    for full in map(os.strerror, _FULL):
        if full in str(error):
            return LiftwatchError(
                f"cannot write to {folder.resolve()}: {full}. Nothing is lost: make room, "
                "and the next run carries on."
            )
    if isinstance(error, OSError):
        return error
    if isinstance(error, duckdb.SerializationException) or any(s in str(error) for s in _DAMAGE):
        return LiftwatchError(
            f"a file in {layout.private_folder(folder.resolve())} is damaged. Restore that folder "
            "from a backup. Without one, move it and results.duckdb away to start afresh from the "
            f"source files. The cause: {str(error).splitlines()[0]}"
        )
    passing = isinstance(error, duckdb.IOException) and any(
        sign in str(error) for sign in ("Could not set lock", *map(os.strerror, _PASSING))
    )
    return (PassingError if passing else LiftwatchError)(
        f"the store in {folder.resolve()} could not be used: {error}"
    )


def is_passing(error: object) -> bool:
    """Whether a moment may cure it, as with a held lock or a network disk. A full disk stays so."""
    return isinstance(error, PassingError) or (
        isinstance(error, OSError) and error.errno in _PASSING
    )


def attach(con: Connection, path: Path, name: str, options: str = "read_only") -> None:
    if options != "read_only":
        _make_private(log_of(path).parent)
    run(con, f"attach {literal(path.resolve())} as {name} (type duckdb, {options})")


def log_of(path: Path) -> Path:
    """Where DuckDB keeps a file's log. It takes a `?`, even a folder's, to start a URL's query."""
    before, mark, after = str(path.resolve()).partition("?")
    return Path(f"{before}.wal{mark}{after}")


def remove_database(path: Path) -> None:
    for file in (log_of(path), path):
        file.unlink(missing_ok=True)


def _make_private(folder: Path) -> None:
    for each in (*reversed(folder.parents), folder):
        if not each.exists():
            each.mkdir(0o700, exist_ok=True)


def attach_current(con: Connection, path: Path, kind: str) -> None:
    """Attaches a "store" or an "experiment" file under that name, creating or migrating it."""
    if not path.exists():
        _create(con, path, kind)
    attach(con, path, kind, "read_write")
    run(con, f"use {kind}")
    _migrate(con, path, kind)


def _create(con: Connection, path: Path, kind: str) -> None:
    """Under another name first: a file cut off within its header would never open again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    for leftover in (draft, path):
        remove_database(leftover)
    attach(con, draft, kind, "read_write")
    run(con, f"detach {kind}")
    draft.replace(path)


def _migrate(con: Connection, path: Path, kind: str) -> None:
    steps, version = _migrations(kind), _format_version(con, kind)
    if version > len(steps):
        raise LiftwatchError(
            f"{path} was written by a newer liftwatch (format {version}; this one reads up to "
            f"{len(steps)}). Upgrade liftwatch; nothing was changed."
        )
    if version < len(steps):
        with transaction(con):
            for step in steps[version:]:
                run(con, step.read_text(encoding="utf-8"))
            run(con, f"create or replace table format as select {len(steps)} as version")


def format_text(kind: str) -> str:
    """The SQL that gives such a file its tables."""
    return "".join(step.read_text(encoding="utf-8") for step in _migrations(kind))


def _migrations(kind: str) -> list[Path]:
    return sorted((MIGRATIONS / kind).glob("*.sql"))


def _format_version(con: Connection, kind: str) -> int:
    try:
        return int(scalar(con, f"select version from {kind}.main.format"))
    except duckdb.CatalogException:
        return 0
