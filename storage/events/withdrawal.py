"""Takes back all the rows of a loaded file, and lets it in again."""

from collections.abc import Sequence
from pathlib import Path

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.storage.database import Connection, run, scalar, transaction
from liftwatch.storage.events import table
from liftwatch.storage.sources import records
from liftwatch.storage.sources.records import File
from liftwatch.storage.state import experiments
from liftwatch.storage.store import rewrite_store


def withdraw(con: Connection, folder: Path, path_or_id: str, *, undo: bool = False) -> list[str]:
    """Deletes a file's rows, or has the next run take it for new. Gives the sources that had it."""
    files = _files_named(con, folder, path_or_id, "withdrawn" if undo else "loaded")
    with transaction(con):
        for file in files:
            retire(con, file, "replaced" if undo else "withdrawn")
        if not undo:
            run(con, "update erasures set erasures = erasures + 1, pending = true")
    erase_pending(con, folder)
    return [file.source for file in files]


def erase_pending(con: Connection, folder: Path) -> None:
    """Leaves no byte of withdrawn rows. After a kill, the next run comes back to it."""
    if not scalar(con, "select pending from erasures"):
        return
    sources = "select source from parts where rows > 0 and removed >= 0"
    running = f"""
        select experiment from experiments
        where coalesce(what_if_of, experiment) in (
                select experiment from experiments where concluded_at is null)
            and json_keys(definition, '$.sources') && (select list(source) from ({sources}))
    """
    with transaction(con):
        # Their results quote values, and the next run makes them anew.
        experiments.discard_results(con, [name for (name,) in run(con, running)])
        for (source,) in set(run(con, sources)):
            table.purge(con, source, least=0)
    rewrite_store(con, folder)
    run(con, "update erasures set pending = false")


def retire(con: Connection, file: File, status: str) -> None:
    """Within the caller's transaction. A withdrawn file keeps its stamp, and so stays out."""
    if parts := [part.id for part in records.live_parts(con, [file.id])]:
        table.take_back(con, file.source, parts)
        table.close_batch(con, file.source)
        # The file's values may have settled the decimal mark of others.
        run(con, "update sources set numbers = null where source = ?", [file.source])
    stamp = file.stamp if status == "withdrawn" else None
    records.save_files(con, file.source, [file._replace(status=status, stamp=stamp)])
    records.doubt_duplicates(con, file.source)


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
