"""Takes back all the rows of a loaded file, and lets it in again."""

from collections.abc import Sequence
from pathlib import Path

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.storage.database import Connection, transaction
from liftwatch.storage.events import table
from liftwatch.storage.removal.purging import purge_pending
from liftwatch.storage.sources import records
from liftwatch.storage.sources.records import File


def withdraw(con: Connection, folder: Path, path_or_id: str, *, undo: bool = False) -> list[str]:
    """Deletes a file's rows, or has the next run take it for new. Gives the sources that had it."""
    files = _files_named(con, folder, path_or_id, "withdrawn" if undo else "loaded")
    with transaction(con):
        for file in files:
            table.retire(con, file, "replaced" if undo else "withdrawn")
        if not undo:
            table.note_erasure(con)
    purge_pending(con, folder)
    return [file.source for file in files]


def _files_named(con: Connection, folder: Path, path_or_id: str, status: str) -> list[File]:
    """The files of that status meant by a path, from the project or from here, or by an id."""
    known = records.files_where(con, "true")
    root, given = folder.resolve(), Path(path_or_id)
    named: Sequence[File] = []
    for path in (root / given, given.parent.resolve() / given.name):
        named = named or [file for file in known if root / file.path == path]
    named = named or [file for file in known if str(file.id) == path_or_id]
    loaded = [file for file in named if file.status == status]
    if not named:
        paths = [file.path for file in known if file.status == status]
        raise UsageError(f'no file "{path_or_id}" has been {status}. {nearest(path_or_id, paths)}')
    if not loaded:
        last = named[-1]
        state = last.problem if last.status == "duplicate" else last.status
        raise UsageError(f"{last.path} is not {status}: it is {state}.")
    if len({file.source for file in loaded}) < len(loaded):
        versions = ", ".join(f"{file.id} (run {file.run})" for file in loaded[-10:])
        raise UsageError(
            f"{path_or_id} has been {status} {len(loaded)} times, with other rows each time. "
            f"Name one by its number in `files`: {versions}."
        )
    return loaded
