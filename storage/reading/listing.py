"""Finds the files that a source's `path` names, without opening any."""

# Every run lists thousands of files, and pathlib takes several times as long over them.
# ruff: noqa: PTH110, PTH112, PTH116, PTH117, PTH118, PTH206, PTH207

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from liftwatch.storage import layout

_TEMPORARY = ".tmp .temp .part .partial .filepart .crdownload .download .inprogress ._copying_"
_LEFTOVERS = "~ .swp .bak .lock .crc .duckdb .wal"
_DOCUMENTS = ".md .htm .html .pdf .doc .docx .png .jpg .jpeg .svg .toml .yml .yaml"
_SCRIPTS = ".py .r .sh .sql .ipynb"
_OTHER_ENDINGS = tuple(f"{_TEMPORARY} {_LEFTOVERS} {_DOCUMENTS} {_SCRIPTS}".split())
_OTHER_NAMES = re.compile(
    r"[.~#]|_(started|committed)_|(readme|license)(\.|$)|(thumbs\.db|desktop\.ini)$"
    r"|(_success|_temporary|_delta_log|_(common_|spark_)?metadata|__macosx|__pycache__)$"
)


class Found(NamedTuple):
    name: str
    """As stored and shown: relative to the project, unless named from outside it."""
    path: str
    size: int
    stamp: str
    """Changes whenever the file does."""


def find_files(folder: Path, patterns: Iterable[str]) -> list[Found]:
    """In no particular order; see `natural_order`."""
    root = os.path.join(folder.resolve(), "")
    private = os.path.join(layout.private_folder(Path(root)), "")
    relative = cache(partial(os.path.relpath, start=root))
    found = {}
    for pattern in map(os.path.expanduser, patterns):
        for path in map(os.path.normpath, _expand(root, pattern)):
            name = path.removeprefix(root)
            if name == path and not os.path.isabs(pattern):
                parent, base = os.path.split(path)
                name = os.path.join(relative(parent), base)
            if not path.startswith(private) and (file := look_at(path, name)):
                found[path] = file
    return list(found.values())


def look_at(path: str, name: str) -> Found | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    # The change time catches a copy that keeps the size and sets the modification time back.
    stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    if not name.isascii():
        name = os.fsencode(name).decode("utf-8", "backslashreplace")
    return Found(name.replace(os.sep, "/"), path, status.st_size, stamp)


def natural_order(file: Found) -> list[str | int]:
    """A sort key that puts part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", file.name)
    return [*(int(piece) if index % 2 else piece for index, piece in enumerate(pieces)), -1]


def is_data(name: str) -> bool:
    """Whether a file or folder of this name is taken when nobody has named it outright."""
    name = name.lower()
    return not (name.endswith(_OTHER_ENDINGS) or _OTHER_NAMES.match(name))


def _expand(root: str, pattern: str) -> Iterator[str]:
    named = os.path.join(root, pattern)
    if os.path.exists(named):
        yield from _under(named)
        return
    spelled_out = set(Path(pattern).parts)
    for match in glob.iglob(pattern, root_dir=root, recursive=True):
        if all(part in spelled_out or is_data(part) for part in match.split(os.sep)):
            yield from _under(os.path.join(root, match))


def _under(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    for parent, folders, names in os.walk(path):
        folders[:] = filter(is_data, folders)
        yield from (parent + os.sep + name for name in names if is_data(name))
