"""What a file holds, however it is packed and encoded: Parquet bytes, or lines of UTF-8."""

import bz2
import codecs
import gzip
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any, Literal

from liftwatch.storage.formats import json_arrays, unloads, workbook
from liftwatch.storage.formats.limits import LINE_BYTES, MB, Refused, Unavailable, check_unpacked
from liftwatch.storage.settings.tables import Source
from liftwatch.storage.sources.skipping import why_skipped

Chunks = Iterator[bytes]
Kind = Literal["text", "cells", "parquet"]
"""Cells come from a workbook, and are handed on as CSV."""

_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError, UnicodeError)


def _unpack_zstd(file: IO[bytes]) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(file, "zstd")


_PACKINGS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18": _unpack_zstd,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
"""By how a file begins."""


@dataclass
class Content:
    kind: Kind
    chunks: Chunks
    """Text comes in whole lines that end in LF. An unended last line is a chunk of its own."""
    is_western: bool = False
    """Whether the text so far was taken for Windows-1252, which nearly any bytes pass for."""


@contextmanager
def open_content(path: str, source: Source, named: Collection[str]) -> Iterator[Content]:
    """`named` are the columns that the source's settings name."""
    try:
        with ExitStack() as stack:
            file = stack.enter_context(Path(path).open("rb"))
            start = file.read(10)
            file.seek(0)
            stream: IO[bytes] = file
            if packing := next((each for each in _PACKINGS if re.match(each, start)), None):
                stream = stack.enter_context(_PACKINGS[packing](file))
            elif start.startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(file))
                if workbook.is_workbook(archive):
                    yield Content("cells", _lines(workbook.as_csv(archive, path, source, named)))
                    return
                stream = stack.enter_context(archive.open(_only_member(archive)))
            chunks = _read(stream, file)
            unloads.check_start(first := next(chunks, b""))
            content = Content(
                "parquet" if first.startswith(b"PAR1") else "text", chain([first], chunks)
            )
            if content.kind == "text":
                text = _utf8(content.chunks, source.encoding, content)
                content.chunks = _lines(json_arrays.as_lines(text))
            yield content
    except (*_DAMAGED, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # without one, it comes from unpacking
            raise Unavailable(f"it could not be read: {error.strerror}.") from None
        raise Refused(
            f"it is cut short or damaged ({error}). If it is still being written, "
            "a later run will load it."
        ) from None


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


def _read(stream: IO[bytes], file: IO[bytes]) -> Chunks:
    # Asking for a megabyte is most of the cost of a small file.
    size = min(MB, os.fstat(file.fileno()).st_size + 4096) if stream is file else MB
    unpacked = 0
    while chunk := stream.read(size):
        unpacked += len(chunk)
        check_unpacked(unpacked, file.tell())
        yield chunk


def _utf8(chunks: Chunks, given: str | None, content: Content) -> Chunks:
    """The first chunk that is not plain ASCII settles the encoding."""
    for chunk in chunks:
        if not chunk.isascii() or (given and chunk.decode(given, "replace").encode() != chunk):
            break
        yield chunk
    else:
        return
    encoding = _encoding_of(chunk, given)
    content.is_western = encoding == "cp1252" and not given
    try:
        for index, text in enumerate(codecs.iterdecode(chain([chunk], chunks), encoding)):
            yield (text if index else text.removeprefix("\ufeff")).encode()
    except UnicodeError as error:
        raise Refused(
            f"it is not text in {encoding} ({error}). Set the source's `encoding`; or, if it is "
            "still being written, a later run will load it."
        ) from None


def _encoding_of(chunk: bytes, given: str | None) -> str:
    """Other encodings hardly ever pass for UTF-8, so a source may mix it with its `encoding`."""
    with suppress(UnicodeError):
        text, _ = codecs.utf_8_decode(chunk)  # but for a character that the chunk cuts short
        if not given or not (text.isascii() or "\0" in text):
            return "utf_8"
    has_mark = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return given or ("utf_16" if has_mark else "cp1252")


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
