"""One run at a time in a project. The kernel frees the lock if its holder is killed."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.storage import layout
from liftwatch.storage.database import Connection
from liftwatch.storage.settings.project_file import read_document
from liftwatch.storage.store import open_store

log = logging.getLogger("liftwatch")


@contextmanager
def project_lock(folder: Path) -> Iterator[None]:
    private = layout.private_folder(folder)
    if not private.exists():
        read_document(folder)  # so as to leave nothing behind in a folder that is no project
    _check_store(folder)
    private.mkdir(0o700, exist_ok=True)
    if private.stat().st_mode & 0o077:
        private.chmod(0o700)
    lock = FileLock(private / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.warning("Another run is at work in this project; waiting for it to finish.")
        lock.acquire()
    try:
        shutil.rmtree(layout.scratch_folder(folder), ignore_errors=True)
        yield
    finally:
        lock.release()


@contextmanager
def locked_store(folder: Path) -> Iterator[Connection]:
    """The store for writing, for work outside a run."""
    with project_lock(folder), open_store(folder) as con:
        yield con


def _check_store(folder: Path) -> None:
    store, results = layout.store_file(folder), layout.results_file(folder)
    if results.exists() and not store.exists():
        raise LiftwatchError(
            f"{store} is missing, though this project has run before. It held the events, the "
            "history and the alerts. Restore it from a backup; or, to start afresh from the "
            f"source files, move {results} away. Nothing was changed."
        )
