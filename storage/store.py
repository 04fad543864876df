"""Opens a project's store. The caller holds the project's lock."""

import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from liftwatch.storage import layout
from liftwatch.storage.database import (
    MIGRATIONS,
    Connection,
    attach,
    attach_current,
    connect,
    remove_database,
    run,
    transaction,
)


@dataclass
class _Kept:
    con: Connection | None = None
    closing: ExitStack = field(default_factory=ExitStack)


_kept: ContextVar[_Kept | None] = ContextVar("kept", default=None)


@contextmanager
def open_store(folder: Path) -> Iterator[Connection]:
    """For writing."""
    if not (kept := _kept.get()):
        with _opened(folder) as con:
            yield con
        return
    with ExitStack() as on_error:
        # A step that fails closes it, so that a second try starts afresh.
        on_error.callback(setattr, kept, "con", None)
        on_error.push(kept.closing)
        kept.con = kept.con or kept.closing.enter_context(_opened(folder))
        yield kept.con
        on_error.pop_all()


@contextmanager
def keeping_open() -> Iterator[None]:
    """The steps within share one connection: each closing would write the store out."""
    token = _kept.set(kept := _Kept())
    try:
        with kept.closing:
            yield
    finally:
        _kept.reset(token)


def let_go() -> None:
    """Closes the shared connection, so that other processes can read."""
    if kept := _kept.get():
        kept.con = None
        kept.closing.close()


@contextmanager
def read_store(folder: Path) -> Iterator[Connection]:
    """As any number of processes can at once, while none writes."""
    with connect(folder) as con:
        attach(con, layout.store_file(folder), "store")
        run(con, "use store")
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


@contextmanager
def _opened(folder: Path) -> Iterator[Connection]:
    layout.scratch_folder(folder).mkdir(parents=True, exist_ok=True)
    with connect(folder) as con:
        attach_current(con, layout.store_file(folder), "store")
        if (own_files := layout.private_folder(folder) / "experiments").exists():
            _adopt(con, own_files)
        yield con


def _adopt(con: Connection, own_files: Path) -> None:
    """Up to format 7, each experiment's results had a file of their own."""
    lacking = "from experiments anti join summaries using (experiment) where updated_run > 0"
    for name, concluded in run(con, f"select experiment, concluded_at {lacking}"):
        slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40]
        path = own_files / f"{slug}-{hashlib.sha256(name.encode()).hexdigest()[:12]}.duckdb"
        try:
            attach_current(con, path, "experiment")
            run(con, "use store; set variable name = ?", [name])
            with transaction(con):
                run(con, (MIGRATIONS / "own_file.sql").read_text(encoding="utf-8"))
        except duckdb.Error:
            if concluded:  # any other is about to be counted afresh
                raise
        run(con, "use store; detach database if exists experiment")
    (own_files.parent / "last-run").unlink(missing_ok=True)
    shutil.rmtree(own_files)
