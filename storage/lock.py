"""One run at a time in a project. The kernel frees the lock if its holder is killed."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from liftwatch.storage import layout
from liftwatch.storage.database import Connection, open_store
from liftwatch.storage.settings.project_file import read_document

log = logging.getLogger("liftwatch")


@contextmanager
def project_lock(folder: Path) -> Iterator[None]:
    read_document(folder)  # so as to leave nothing behind in a folder that is no project
    layout.private_folder(folder).mkdir(exist_ok=True)
    lock = FileLock(layout.private_folder(folder) / "lock")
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
