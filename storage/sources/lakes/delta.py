"""Keeps a source's rows equal to those of a Delta table.

The whole table is one entry in `files`, and each of its data files is a part. So the rules between
files never see how the table happens to be cut up, and a compaction changes no count.
"""

import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from liftwatch.storage.database import Connection
from liftwatch.storage.formats import typed
from liftwatch.storage.formats.limits import Refused, Unavailable
from liftwatch.storage.formats.shape import Piece
from liftwatch.storage.formats.staging import Staged, Stager
from liftwatch.storage.sources import records
from liftwatch.storage.sources.buckets.fetching import fetch, portion_of
from liftwatch.storage.sources.contract import Batch, Delivery, Reader
from liftwatch.storage.sources.lakes import delta_rows
from liftwatch.storage.sources.lakes.delta_log import DataFile, Snapshot
from liftwatch.storage.sources.listing import Found
from liftwatch.storage.sources.partitions import name_columns, partition_of
from liftwatch.storage.sources.records import File

_MARK = "delta:"
"""With the table's id, it stands for the digest in a table's bookmark."""
_UNFINISHED = "in part"


def follow(
    reader: Reader, table: Found, present: Collection[str], scratch: Path, ids: Iterator[int]
) -> Iterator[Delivery]:
    """`present` are the names of all the source's files and tables."""
    con, source = reader.con, reader.rules.name
    known = records.files_where(con, "source = ? and path = ?", source, table.name)
    restamp = {"path": table.name, "stamp": table.stamp, "opened_with": reader.rules.opened_with}
    if withdrawn := [file for file in known if file.status == "withdrawn" and file.stamp]:
        yield Delivery(noted=[withdrawn[0]._replace(**restamp)])  # type: ignore[arg-type]
        return
    free = {table.name: next((file.id for file in known if file.status == "refused"), next(ids))}
    try:
        snapshot = Snapshot(table, scratch)
        # As after CONVERT TO DELTA, or a run that came before the table's first commit.
        inside = "source = ? and status = 'loaded' and starts_with(path, ?)"
        if loose := records.files_where(con, inside, source, f"{table.name}/"):
            yield Delivery(superseded=loose)
        while True:
            earlier = _earlier(con, source, table, snapshot, present)
            folder = Path(tempfile.mkdtemp(dir=scratch))
            id = earlier.id if earlier else free[table.name]
            if not (batch := _next_batch(reader, table, snapshot, earlier, id, folder)):
                yield Delivery(noted=[earlier._replace(**restamp)] if earlier else [])  # type: ignore[arg-type]
                return
            yield (delivery := Delivery([batch], ids=free))
            shutil.rmtree(folder)
            if delivery.refused or batch.cursor != _UNFINISHED:
                return
            free = {table.name: next(ids)}
    except Refused as refusal:
        yield Delivery(refused={table.name: refusal}, ids=free)


def stage_whole(con: Connection, stager: Stager, table: Found, most_files: int | None) -> Staged:
    folder = Path(tempfile.mkdtemp(dir=stager.scratch))
    snapshot = Snapshot(table, folder)
    return _stage(con, table, snapshot, snapshot.files[:most_files], stager.named, folder)


def _stage(
    con: Connection,
    table: Found,
    snapshot: Snapshot,
    files: Sequence[DataFile],
    named: Collection[str],
    folder: Path,
) -> Staged:
    in_path = partition_of(f"{table.name}/") | name_columns(table.name, named)
    partition, pieces = tuple(in_path.items()), list[Piece]()
    while files:
        count = portion_of([file.size for file in files])
        portion, files = files[:count], files[count:]
        # A data file never changes, and may be newer than the listing. So it needs no version.
        stored = [Found(file.path, f"{table.path}/{file.path}", file.size, "") for file in portion]
        downloads = Path(tempfile.mkdtemp(dir=folder))
        for file, copy in zip(portion, fetch(stored, downloads)[0], strict=False):
            if copy.problem:
                raise Unavailable(f"its file {file.path}{copy.problem.removeprefix('it')}")
            path = folder / str(len(pieces))
            rows = delta_rows.write_rows(snapshot, file, copy.path, path)
            pieces.append(Piece(path, 1, rows, partition=partition, digest=file.digest))
        shutil.rmtree(downloads)
    delta_rows.write_columns(snapshot, folder / "columns")
    shape = typed.parquet_shape(con, Piece(folder / "columns", 1, 0))
    return Staged(shape, pieces, 0, 0, {0: _MARK + snapshot.id}, partition)


def _earlier(
    con: Connection, source: str, table: Found, snapshot: Snapshot, present: Collection[str]
) -> File | None:
    """What is loaded at the table's path, or else the same table where it was before."""
    loaded = "source = ? and status = 'loaded' and (path = ? or (bookmark ->> 1) = ?)"
    found = records.files_where(con, loaded, source, table.name, _MARK + snapshot.id)
    earlier = min(found, key=lambda file: file.path != table.name, default=None)
    if earlier and earlier.path != table.name and earlier.path in present:
        raise Refused(f"it is a copy of the table {earlier.path}. Leave one out of `path`.")
    return earlier


def _next_batch(
    reader: Reader, table: Found, snapshot: Snapshot, earlier: File | None, id: int, folder: Path
) -> Batch | None:
    parts = records.live_parts(reader.con, [id] if earlier else [])
    loaded, wanted = {part.digest for part in parts}, {file.digest for file in snapshot.files}
    gone = [part.id for part in parts if part.digest not in wanted]
    new = [file for file in snapshot.files if file.digest not in loaded]
    if earlier and not (gone or new):
        return None
    # Rows that were moved or changed come in one step with the removal of their old files.
    count = len(new) if gone else portion_of([file.size for file in new])
    named = reader.rules.required.values()
    staged = _stage(reader.con, table, snapshot, new[:count], named, folder)
    cursor = _UNFINISHED if new[count:] else table.stamp
    replaces = bool(earlier) and len(gone) == len(parts)
    return Batch(id, table.name, cursor, staged, earlier, replaces, gone)
