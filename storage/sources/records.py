"""The store's account of files and their parts."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from liftwatch.storage.database import Connection, insert, run, scalar
from liftwatch.storage.formats.shape import Shape
from liftwatch.storage.formats.staging import Bookmark

NO_FILE = "frame"
"""The stamp of rows that came from no file."""


class File(NamedTuple):
    """A row of `files`."""

    id: int
    source: str
    path: str
    status: str
    columns: list[str]
    rows: int
    problem: str | None
    run: int
    stamp: str | None = None
    opened_with: str | None = None
    bookmark: str | None = None
    is_western: bool = False

    @property
    def read_to(self) -> Bookmark:
        length, digest, resume, (kind, typed, delimiter, names, _) = json.loads(self.bookmark or "")
        return Bookmark(length, digest, resume, Shape(kind, typed, delimiter, tuple(names)))


@dataclass
class Part:
    """A row of `parts`."""

    id: int
    source: str
    file: int
    digest: str
    provisional: bool
    day_first: bool
    rows: int = 0
    clues: dict[str, str] = field(default_factory=dict)
    removed: int | None = None


def clues_of(parts: Iterable[Part]) -> dict[str, str]:
    return {clue: value for part in parts for clue, value in part.clues.items()}


def is_typed(files: Iterable[File]) -> str:
    """SQL: whether a program wrote the numbers of a row's file."""
    return among("file", [file.id for file in files if file.read_to.shape.typed])


def among(column: str, ids: Iterable[int]) -> str:
    """SQL for membership. The range lets DuckDB skip the rest of a table."""
    if not (listed := sorted(ids)):
        return "false"
    between = f"{column} between {listed[0]} and {listed[-1]}"
    if listed == list(range(listed[0], listed[-1] + 1)):
        return f"({between})"
    return f"({between} and {column} in ({', '.join(map(str, listed))}))"


def next_id(con: Connection, table: str) -> int:
    return int(scalar(con, f"select coalesce(max(id), 0) + 1 from {table}"))


def files_where(con: Connection, condition: str, *values: object) -> list[File]:
    query = f"select {', '.join(File._fields)} from files where {condition} order by id"
    return list(map(File._make, run(con, query, list(values))))


def loaded_files(con: Connection, source: str) -> list[File]:
    return files_where(con, "source = ? and status = 'loaded'", source)


def file_stamps(con: Connection, source: str) -> list[File]:
    """The source's files, with only what it takes to see that nothing has changed."""
    query = "select id, path, status, problem, stamp, opened_with from files where source = ?"
    return [
        File(id, source, path, status, [], 0, problem, 0, stamp, opened_with)
        for id, path, status, problem, stamp, opened_with in run(con, query, [source])
    ]


def save_files(con: Connection, source: str, files: Sequence[File]) -> None:
    """Each takes over its path, unless it was refused: then what was read there earlier stands."""
    if not files:
        return
    on_paths = "source = ? and path in (select unnest(from_json(?, '[\"varchar\"]')))"
    paths = json.dumps([file.path for file in files])
    taken = json.dumps([file.path for file in files if file.status != "refused" and file.stamp])
    run(
        con,
        f"""delete from files where {among("id", [file.id for file in files])}
        or ({on_paths} and status in ('refused', 'duplicate'))""",
        [source, paths],
    )
    run(con, f"update files set stamp = null where {on_paths}", [source, taken])
    insert(con, "files", [file._asdict() for file in files])


def live_parts(con: Connection, files: Collection[int]) -> list[Part]:
    if not files:
        return []
    query = f"from parts where removed is null and {among('file', files)} order by id"
    return [Part(*row) for row in run(con, query)]


def save_parts(con: Connection, parts: Sequence[Part]) -> None:
    run(con, f"delete from parts where {among('id', [part.id for part in parts])}")
    insert(con, "parts", list(map(vars, parts)))


def source_clues(con: Connection, source: str) -> set[str]:
    query = (
        "select distinct unnest(map_keys(clues)) from parts where source = ? and removed is null"
    )
    return {clue for (clue,) in run(con, query, [source])}


def known_digests(con: Connection, source: str) -> list[tuple[str, int]]:
    """Each content with the file that it belongs to, in any state that it was read in."""
    query = """
        select digest, file from parts where source = $1 and removed is null
        union all
        select digest, file from parts where source = $1
            and file in (select id from files where status = 'withdrawn')
    """
    return run(con, query, [source])


def doubt_duplicates(con: Connection, source: str) -> None:
    """Has the copies of files that have been replaced looked at again."""
    run(
        con,
        """
        update files set stamp = null
        where source = $1 and status = 'duplicate' and bookmark ->> 1 not in (
            select digest from parts where source = $1 and (
                removed is null or file in (select id from files where status = 'withdrawn'))
        )
        """,
        [source],
    )
