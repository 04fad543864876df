"""Copies a file's rows to scratch files in one pass, and takes the digest of what it copied.

DuckDB then reads only the copy, which is plain UTF-8 and cannot change. The digest is of the text,
so a file is the same file under another packing, encoding or line end.
"""

import hashlib
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

from liftwatch.storage.database import Connection
from liftwatch.storage.formats import delimited, json_lines, typed, unloads
from liftwatch.storage.formats.content import Chunks, Kind, open_content
from liftwatch.storage.formats.limits import MB, Refused, Unavailable
from liftwatch.storage.formats.shape import Piece, Shape
from liftwatch.storage.settings.tables import Source
from liftwatch.storage.sources.listing import Found, is_url, look_at
from liftwatch.storage.sources.partitions import name_columns, partition_of


class Bookmark(NamedTuple):
    """How far a file has been read. Offsets are into its text."""

    length: int
    digest: str
    resume: int
    """Where the next reading starts: at the end, or at a provisional last line."""
    shape: Shape


@dataclass
class Staged:
    shape: Shape
    pieces: list[Piece]
    length: int
    resume: int
    digests: dict[int, str]
    """Of the text up to each offset that was asked for, and up to its end."""
    partition: tuple[tuple[str, str], ...] = ()
    is_western: bool = False

    @property
    def columns(self) -> list[str]:
        """Those in the file, then those in its path."""
        own = self.shape.columns
        return own and list(dict.fromkeys([*own, *dict(self.partition)]))

    @property
    def digest(self) -> str:
        return self.digests[self.length]

    @property
    def bookmark(self) -> Bookmark:
        shape = self.shape if self.shape.format == "csv" else Shape(self.shape.format, True)
        return Bookmark(self.length, self.digest, self.resume, shape)

    def continues(self, earlier: Bookmark) -> bool:
        can_grow = self.shape.format != "parquet" or self.length == earlier.length
        return can_grow and self.digests.get(earlier.length) == earlier.digest


@dataclass
class Stager:
    """Stages the files of one source."""

    scratch: Path
    source: Source
    named: Collection[str]
    """Columns that the header should have."""
    _copies: Iterator[int] = field(default_factory=count, init=False)
    _headers: dict[bytes, Shape] = field(default_factory=dict, init=False)

    def stage(
        self,
        file: Found,
        after: Bookmark | None = None,
        offsets: Sequence[int] = (),
        most_lines: int | None = None,
    ) -> Staged:
        """The rows past `after`, or all of them. `offsets` are sorted.

        With `most_lines`, the copy of a text may stop once it has that many.
        """
        if file.problem:
            raise Unavailable(file.problem)
        with open_content(file.path, self.source, self.named) as content:
            kind, chunks = content.kind, content.chunks
            head = next(chunks, b"")
            if after:
                shape, start, offsets = after.shape, after.resume, [after.length]
            else:
                shape, start = self._shape(kind, head, file.name)
            if most_lines and kind != "parquet":
                chunks = _first_lines(chunks, most_lines - head.count(b"\n"))
            staged = _copy(
                chain([head], chunks), shape, start, offsets, self.scratch / str(next(self._copies))
            )
            staged.is_western = content.is_western
        now = None if is_url(file.name) else look_at(file.path, file.name)
        if now and now.stamp != file.stamp:
            self._check_only_grew(file, staged)
        in_path = partition_of(file.name) | name_columns(file.name, self.named)
        if partition := tuple(in_path.items()):
            staged.partition = partition
            staged.pieces = [piece._replace(partition=partition) for piece in staged.pieces]
        return staged

    def digest_up_to(self, file: Found, length: int, source: Source) -> str | None:
        if file.problem:
            raise Unavailable(file.problem)
        digests = _Digests([length])
        with open_content(file.path, source, self.named) as content:
            for chunk in content.chunks:
                digests.update(chunk)
                if digests.length >= length:
                    break
        return digests.finish().get(length)

    def _check_only_grew(self, file: Found, staged: Staged) -> None:
        if staged.length and self.digest_up_to(file, staged.length, self.source) != staged.digest:
            raise Refused("it changed while it was being read. A later run will load it.")

    def _shape(self, kind: Kind, head: bytes, name: str) -> tuple[Shape, int]:
        if kind == "parquet":
            return Shape("parquet", True), 0
        if kind == "text" and json_lines.is_json(head, name):
            return Shape("json", True), 0
        delimiter = "," if kind == "cells" else self.source.delimiter
        start = head.find(b"\n") + 1
        if kind == "cells" or (shape := self._headers.get(head[:start])) is None:
            shape, start = delimited.find_header(head, delimiter, self.named)
            if head.endswith(b"\n"):
                unloads.check_header(head[:start], shape.names, self.named)
            if kind == "text" and delimited.count_named(shape.names, self.named):
                self._headers[head[:start]] = shape  # most files begin like the one before
        if not (head.endswith(b"\n") and shape.columns):
            return Shape("csv"), 0  # not even the header is there yet
        return shape._replace(typed=kind == "cells"), start


def stage_table(con: Connection, rows: Any, name: str) -> Staged:
    """Copies a frame or an Arrow stream to the temporary table `name`."""
    shape, lines = typed.copy_table(con, rows, name)
    digests = _Digests(())
    for text in typed.as_csv(con, shape, name, lines):
        digests.update(text.encode())
    pieces = [Piece(Path(name), 1, lines)] if lines else []
    return Staged(shape, pieces, digests.length, digests.length, digests.finish())


def find_columns(con: Connection, files: Sequence[Staged]) -> dict[int, Refused]:
    """Completes the shapes that take DuckDB to tell. Gives the refusals by index."""
    refusals = {}
    pieces = [piece for file in files if file.shape.format == "json" for piece in file.pieces]
    fields = iter(json_lines.find_fields(con, pieces) if pieces else [])
    for index, file in enumerate(files):
        if file.shape.format == "json":
            found = [next(fields) for _ in file.pieces]
            file.shape = json_lines.shape_of({k: v for part in found for k, v in part.items()})
        elif file.shape.format == "parquet" and file.pieces:
            try:
                file.shape = typed.parquet_shape(con, file.pieces[0])
            except Refused as refusal:
                refusals[index] = refusal
    return refusals


def stage_alone(
    con: Connection, stager: Stager, file: Found, most_lines: int | None = None
) -> Staged:
    """One file with its columns found, for readers that keep no record of it."""
    staged = stager.stage(file, most_lines=most_lines)
    for refusal in find_columns(con, [staged]).values():
        raise refusal
    return staged


class _Digests:
    """Digests of a stream up to several offsets."""

    def __init__(self, offsets: Sequence[int]) -> None:
        self.length = 0
        self._offsets, self._hash = offsets, hashlib.sha256()
        self._found: dict[int, str] = {}
        self._pending: Thread | None = None

    def update(self, chunk: bytes) -> None:
        self._wait()
        start, self.length = self.length, self.length + len(chunk)
        if len(chunk) > MB // 2:  # hashed while the next chunk is being copied
            self._pending = Thread(target=self._add, args=(memoryview(chunk), start))
            self._pending.start()
        else:
            self._add(memoryview(chunk), start)

    def finish(self) -> dict[int, str]:
        self._wait()
        return self._found | {self.length: self._hash.hexdigest()[:32]}

    def _add(self, rest: memoryview, at: int) -> None:
        within = slice(*(bisect_right(self._offsets, end) for end in (at, at + len(rest))))
        for offset in self._offsets[within]:
            self._hash.update(rest[: offset - at])
            rest, at = rest[offset - at :], offset
            self._found[offset] = self._hash.hexdigest()[:32]
        self._hash.update(rest)

    def _wait(self) -> None:
        if self._pending:
            self._pending.join()


def _first_lines(chunks: Chunks, lines: int) -> Chunks:
    while lines >= 0 and (chunk := next(chunks, None)):
        lines -= chunk.count(b"\n")
        yield chunk


def _copy(chunks: Chunks, shape: Shape, start: int, offsets: Sequence[int], path: Path) -> Staged:
    digests, skipped, lines = _Digests(offsets), 0, 0
    previous = last = b""
    spans_lines = False
    with path.open("wb") as body:
        for chunk in chunks:
            skip = max(0, start - digests.length)
            digests.update(chunk)
            skipped += chunk.count(b"\n", 0, skip)
            if rows := chunk[skip:]:
                body.write(rows)
                lines += rows.count(b"\n")
                previous, last = last, rows
                spans_lines = spans_lines or (
                    shape.format == "csv" and delimited.has_open_quote(rows)
                )
        serial = spans_lines and body.tell() > MB
        unended = b"" if shape.format == "parquet" else _unended(previous, last, shape)
        if unended:
            body.truncate(body.tell() - len(unended))
            lines -= unended.count(b"\n")
    pieces = []
    if lines or shape.format == "parquet":
        pieces.append(Piece(path, skipped + 1, lines, serial=serial))
    if unended:
        path.with_suffix(".end").write_bytes(unended)
        pieces.append(
            Piece(path.with_suffix(".end"), skipped + lines + 1, unended.count(b"\n") + 1, True)
        )
    if shape.format == "csv" and not shape.names:
        pieces = []
    return Staged(shape, pieces, digests.length, digests.length - len(unended), digests.finish())


def _unended(previous: bytes, last: bytes, shape: Shape) -> bytes:
    """The last record, if no line end follows it."""
    if last.endswith(b"\n"):
        return b""
    if shape.format == "csv" and last.count(b'"') % 2:
        lines = previous.splitlines(keepends=True)
        for index in reversed(range(len(lines))):
            if lines[index].count(b'"') % 2:  # opens the quote that the last line closes
                return b"".join([*lines[index:], last])
    return last
