"""Opens DuckDB files with safe settings, and brings their format up to date."""

import errno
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

SMALL_BLOCKS = "block_size 16384"
"""For files of many small tables, where the default blocks would be mostly padding."""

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
    """A few rows, all with the same columns, in one statement."""
    if records:
        slots = ", ".join([f"({', '.join('?' * len(records[0]))})"] * len(records))
        values = [value for record in records for value in record.values()]
        run(con, f"insert into {table} ({', '.join(records[0])}) values {slots}", values)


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
        for full in map(os.strerror, _FULL):
            if full in str(error):
                raise LiftwatchError(
                    f"cannot write to {folder.resolve()}: {full}. Nothing is lost: make room, "
                    "and the next run carries on."
                ) from error
        if isinstance(error, OSError):
            raise
        if isinstance(error, duckdb.SerializationException) or any(
            sign in str(error) for sign in _DAMAGE
        ):
            raise LiftwatchError(
                f"a file in {layout.private_folder(folder.resolve())} is damaged. Restore that "
                "folder from a backup. Without one: `liftwatch rerun EXPERIMENT` mends a file in "
                "experiments/; for store.duckdb, move the folder and results.duckdb away to start "
                f"afresh from the source files. The cause: {str(error).splitlines()[0]}"
            ) from error
        passing = isinstance(error, duckdb.IOException) and any(
            sign in str(error) for sign in ("Could not set lock", *map(os.strerror, _PASSING))
        )
        raise (PassingError if passing else LiftwatchError)(
            f"the store in {folder.resolve()} could not be used: {error}"
        ) from error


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


def attach_current(con: Connection, path: Path, kind: str, options: str = "read_write") -> None:
    """Attaches a "store" or an "experiment" file under that name, creating or migrating it."""
    if not path.exists():
        _create(con, path, kind, options)
    attach(con, path, kind, options)
    run(con, f"use {kind}")
    _migrate(con, path, kind)


def attach_empty(con: Connection, kind: str) -> None:
    """Attaches the tables of such a file, with no rows and no file."""
    current = scalar(con, "select current_database()")
    run(con, f"attach ':memory:' as {kind}; use {kind}")
    _migrate(con, Path(), kind)
    run(con, f"use {current}")


def attach_for_reading(con: Connection, path: Path, kind: str) -> None:
    """Attaches a file read-only, once any migration that it needs has been run."""
    attach(con, path, kind)
    if _format_version(con, kind) != len(_migrations(kind)):
        run(con, f"detach {kind}")
        with memory_database(spill_to="") as writer:
            attach_current(writer, path, kind)
        attach(con, path, kind)


@contextmanager
def open_store(folder: Path) -> Iterator[Connection]:
    """The store, for writing. The caller holds the project's lock."""
    layout.scratch_folder(folder).mkdir(parents=True, exist_ok=True)
    with connect(folder) as con:
        attach_current(con, layout.store_file(folder), "store")
        yield con


def rewrite_store(con: Connection, folder: Path) -> None:
    """DuckDB leaves deleted bytes in its file and never shrinks it, so this makes a fresh copy."""
    path, draft = layout.store_file(folder), layout.scratch_folder(folder) / "store.duckdb"
    remove_database(draft)
    attach(con, draft, "draft", "read_write")
    run(con, "copy from database store to draft; checkpoint draft; checkpoint store")
    run(con, "use memory; detach draft; detach store")
    draft.replace(path)
    attach_current(con, path, "store")


def _create(con: Connection, path: Path, kind: str, options: str) -> None:
    """Under another name first: a file cut off within its header would never open again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".new")
    for leftover in (draft, path):
        remove_database(leftover)
    attach(con, draft, kind, options)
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
    return sorted((Path(__file__).parent / "migrations" / kind).glob("*.sql"))


def _format_version(con: Connection, kind: str) -> int:
    try:
        return int(scalar(con, f"select version from {kind}.main.format"))
    except duckdb.CatalogException:
        return 0
