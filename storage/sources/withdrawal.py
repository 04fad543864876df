"""Takes back all the rows of a loaded file, and lets it in again."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.storage.database import Connection, run
from liftwatch.storage.events import table
from liftwatch.storage.sources import records
from liftwatch.storage.sources.listing import look_at
from liftwatch.storage.sources.records import File

log = logging.getLogger("liftwatch")

_STRAY = (
    '{} still counts, though the `path` of source "{}" no longer names it. Take it back with '
    "`liftwatch withdraw`; or, to keep its rows, add it to `path` or move the file away."
)


def retire(con: Connection, file: File, status: str) -> None:
    """Within the caller's transaction. A withdrawn file keeps its stamp, and so stays out."""
    if parts := [part.id for part in records.live_parts(con, [file.id])]:
        batch = table.next_batch(con, file.source)
        table.take_back(con, file.source, parts, batch)
        table.close_batch(con, file.source, batch)
    stamp = file.stamp if status == "withdrawn" else None
    records.save_files(con, file.source, [file._replace(status=status, stamp=stamp)])
    records.doubt_duplicates(con, file.source)


def readmit(con: Connection, file: File) -> None:
    """Within the caller's transaction. The next run then takes the file on disk for a new one."""
    records.save_files(con, file.source, [file._replace(status="replaced", stamp=None)])
    records.doubt_duplicates(con, file.source)


def mark_strays(con: Connection, folder: Path, source: str, found: Collection[str]) -> None:
    """Notes the files that still count though `path` has moved on, as to a corrected export."""
    query = "select id, path, problem from files where source = ? and status = 'loaded'"
    for id, path, problem in run(con, query, [source]):
        is_stray = path not in found and look_at(str(folder / path), path)
        wanted = _STRAY.format(path, source) if is_stray else None
        if wanted != problem:
            run(con, "update files set problem = ? where id = ?", [wanted, id])
        if wanted:
            log.warning("%s", wanted)


def files_named(con: Connection, folder: Path, path_or_id: str, status: str) -> list[File]:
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
