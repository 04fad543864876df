"""What a file holds, however it is packed and encoded: Parquet bytes, or lines of UTF-8."""

import codecs
import gzip
import os
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Literal

from liftwatch.storage.formats import workbook
from liftwatch.storage.formats.limits import LINE_BYTES, MB, Refused, check_unpacked
from liftwatch.storage.settings.tables import Source
from liftwatch.storage.sources.skipping import why_skipped

Chunks = Iterator[bytes]
Kind = Literal["text", "cells", "parquet"]
"""Cells come from a workbook or a frame, and are handed on as CSV."""

# Given a free choice, the detector takes Western text for one of many rare code pages.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HIGH_BYTES = bytes(range(0x80, 0x100))
_DAMAGED = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, RuntimeError, UnicodeError)


@contextmanager
def open_content(
    path: str, source: Source, named: Collection[str], sought: Collection[str] = ()
) -> Iterator[tuple[Kind, Chunks]]:
    """Text comes in whole lines that end in LF. An unended last line is a chunk of its own.

    `named` are the columns that the settings name, and `sought` the values.
    """
    try:
        with ExitStack() as stack:
            file = stack.enter_context(Path(path).open("rb"))
            start = file.read(4)
            file.seek(0)
            stream: IO[bytes] | gzip.GzipFile = file
            if start.startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.GzipFile(fileobj=file))
            elif start == b"PK\x03\x04":
                archive = stack.enter_context(zipfile.ZipFile(file))
                if workbook.is_workbook(archive):
                    yield "cells", _lines(workbook.as_csv(archive, path, source, named))
                    return
                stream = stack.enter_context(archive.open(_only_member(archive)))
            chunks = _read(stream, file)
            first = next(chunks, b"")
            if first.startswith(b"PAR1"):
                yield "parquet", chain([first], chunks)
            else:
                text = _utf8(chain([first], chunks), source.encoding, [*named, *sought])
                yield "text", _lines(text)
    except _DAMAGED as error:
        raise Refused(
            f"it is cut short or damaged ({error}). If it is still being written, "
            "a later run will load it."
        ) from None
    except OSError as error:
        raise Refused(f"it could not be read: {error.strerror or error}.") from None


def _only_member(archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        for *folders, name in [member.filename.split("/")]
        if name and not why_skipped(name, is_folder=False)
        if not any(why_skipped(folder, is_folder=True) for folder in folders)
    ]
    if len(members) != 1:
        raise Refused(f"it holds {len(members)} data files. Unpack it, or zip each file alone.")
    if members[0].flag_bits & 1:
        raise Refused("it needs a password. Unpack it first.")
    return members[0]


def _read(stream: IO[bytes] | gzip.GzipFile, file: IO[bytes]) -> Chunks:
    # Asking for a megabyte is most of the cost of a small file.
    size = min(MB, os.fstat(file.fileno()).st_size + 4096) if stream is file else MB
    unpacked = 0
    while chunk := stream.read(size):
        unpacked += len(chunk)
        check_unpacked(unpacked, file.tell())
        yield chunk


def _utf8(chunks: Chunks, given: str | None, expected: Collection[str]) -> Chunks:
    """The first chunk that is not ASCII settles the encoding."""
    encoding = given or "ascii"
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chunks:
            if not chunk.isascii():
                break
            yield decoder.decode(chunk).encode() if given else chunk
        else:
            chunk = b""
        if chunk and (not given or _is_utf8(chunk)):
            encoding = "utf_8" if given else _encoding_of(chunk)
            decoder = codecs.getincrementaldecoder(encoding)()
        if encoding == "cp1252" and not given:
            _check_western(expected)
        yield decoder.decode(chunk).removeprefix("\ufeff").encode()
        yield from (decoder.decode(chunk).encode() for chunk in chunks)
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        raise Refused(
            f"it is not text in {encoding} ({error}). Set the source's `encoding`; or, if it is "
            "still being written, a later run will load it."
        ) from None


def _is_utf8(chunk: bytes) -> bool:
    """Other encodings hardly ever pass, so a source may mix such files with its `encoding`."""
    try:
        return b"\0" not in chunk and not codecs.utf_8_decode(chunk)[0].isascii()
    except UnicodeError:
        return False


def _check_western(expected: Collection[str]) -> None:
    """Any bytes pass for Windows-1252, but then text in another script could match nothing."""
    for text in expected:
        if text.encode("cp1252", "ignore").decode("cp1252") != text:
            raise Refused(
                f'it is not UTF-8, and as Windows-1252 it could not hold "{text}". Set the '
                'source\'s `encoding`, such as "cp1251" or "shift_jis".'
            )


def _encoding_of(chunk: bytes) -> str:
    from charset_normalizer import from_bytes

    # A chunk may stop in the middle of a character. Only validity counts, so any mess passes.
    sample = chunk.rstrip(_HIGH_BYTES) if b"\0" not in chunk else chunk[: len(chunk) // 2 * 2 - 2]
    matches = from_bytes(
        sample, steps=1, chunk_size=32, threshold=100, cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    )  # fmt: skip
    fitting = {name for match in matches for name in match.could_be_from_charset}
    return next((name for name in _ENCODINGS if name in fitting), "utf_8")


def _lines(chunks: Chunks) -> Chunks:
    rest, after_return = b"", False
    for chunk in filter(None, chunks):
        if after_return:
            chunk = chunk.removeprefix(b"\n")
        after_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = chunk.rfind(b"\n") + 1
        if len(rest) + (chunk.find(b"\n") if end else len(chunk)) > LINE_BYTES:
            raise Refused(
                f"a line is longer than {LINE_BYTES // MB} MB, which is the limit. "
                "Save it as CSV or JSON Lines, one row a line."
            )
        if end:
            yield rest + memoryview(chunk)[:end]
            rest = chunk[end:]
        else:
            rest += chunk
    if rest:
        yield rest
