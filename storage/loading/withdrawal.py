"""Takes back all the rows of a loaded file."""

from collections.abc import Sequence
from pathlib import Path

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.storage.database import Connection
from liftwatch.storage.loading import events, records
from liftwatch.storage.loading.records import File


def retire(con: Connection, file: File, status: str) -> None:
    """Within the caller's transaction. A withdrawn file keeps its stamp, and so stays out."""
    if parts := [part.id for part in records.live_parts(con, [file.id])]:
        batch = events.next_batch(con, file.source)
        events.take_back(con, file.source, parts, batch)
        events.close_batch(con, file.source, batch)
    stamp = file.stamp if status == "withdrawn" else None
    records.save_files(con, file.source, [file._replace(status=status, stamp=stamp)])
    records.doubt_duplicates(con, file.source)


def files_named(con: Connection, folder: Path, path_or_id: str) -> list[File]:
    """The loaded files meant by a path, from the project or from here, or by an id."""
    known = records.files_where(con, "true")
    root, given = folder.resolve(), Path(path_or_id)
    named: Sequence[File] = []
    for path in (root / given, given.parent.resolve() / given.name):
        named = named or [file for file in known if root / file.path == path]
    named = named or [file for file in known if str(file.id) == path_or_id]
    loaded = [file for file in named if file.status == "loaded"]
    if not named:
        paths = [file.path for file in known if file.status == "loaded"]
        raise UsageError(f'no file "{path_or_id}" has been loaded. {nearest(path_or_id, paths)}')
    if not loaded:
        last = named[-1]
        state = last.problem if last.status == "duplicate" else last.status
        raise UsageError(f"{last.path} has no rows to take back: it is {state}.")
    if len({file.source for file in loaded}) < len(loaded):
        versions = ", ".join(f"{file.id} (run {file.run})" for file in loaded[-10:])
        raise UsageError(
            f"{path_or_id} has been loaded {len(loaded)} times, with other rows each time. "
            f"Name one by its number in `files`: {versions}."
        )
    return loaded
