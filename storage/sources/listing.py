"""Finds the files, objects and tables that a source's `path` names, without opening any."""

# Every run lists thousands of files, and pathlib takes several times as long over them.
# ruff: noqa: PTH112, PTH113, PTH114, PTH116, PTH117, PTH118, PTH120, PTH208

import glob
import os
import re
import stat
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from liftwatch.storage import layout
from liftwatch.storage.sources.lakes import kinds
from liftwatch.storage.sources.skipping import why_skipped

_COMMIT = re.compile(rf"{kinds.DELTA_LOG}/\d{{20}}\.json$")


class Found(NamedTuple):
    name: str
    """As stored and shown: relative to the project, unless named from outside it; or a URL."""
    path: str
    size: int
    stamp: str
    """Changes whenever the file does."""
    problem: str | None = None
    """Why it cannot be read, where that shows without opening it. It may then be a folder."""
    records: "tuple[Found, ...] | None" = None
    """If it is a Delta table, the files of its log and its deletion vectors that were listed."""


class Listing(NamedTuple):
    files: list[Found]
    """In no particular order; see `natural_order`."""
    skipped: dict[str, str]
    """Why, by name. A skipped folder stands for all that it holds."""


def list_files(folder: Path, patterns: Iterable[str]) -> Listing:
    root = os.path.join(folder.resolve(), "")
    search = _Search(root)
    for pattern in map(os.path.expanduser, patterns):
        if is_url(pattern):
            from liftwatch.storage.sources.buckets.objects import list_objects

            objects, skipped = list_objects(pattern)
            search.files |= {file.name: file for file in objects}
            search.skipped |= skipped
        else:
            search.add(pattern)
    files = list(search.files.values())
    taken = {file.name for file in files}
    return Listing(files, {name: why for name, why in search.skipped.items() if name not in taken})


def find_files(folder: Path, patterns: Iterable[str]) -> list[Found]:
    return list_files(folder, patterns).files


def is_url(path: str) -> bool:
    return path.startswith(("s3://", "gs://", "az://"))


def unread(name: str, path: str, problem: str) -> Found:
    return Found(name, path, 0, "unread", problem)


def delta_table(name: str, path: str, records: Sequence[Found]) -> Found:
    """Its stamp is that of its last commit."""
    commits = [(f.name[-25:], f.stamp) for f in records if _COMMIT.search(f.name)]
    return Found(name, path, 0, " ".join(max(commits, default=["no commit"])), None, tuple(records))


def look_at(path: str, name: str) -> Found | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return _found(path, name, status) if stat.S_ISREG(status.st_mode) else None


def natural_order(file: Found) -> list[str | int]:
    """A sort key that puts part-2 before part-10."""
    pieces = re.split(r"([0-9]+)", file.name)
    return [*(int(piece) if index % 2 else piece for index, piece in enumerate(pieces)), -1]


class _Search:
    """Walks folders itself, since `glob` and `os.walk` pass over what they cannot read."""

    def __init__(self, root: str) -> None:
        self.files: dict[str, Found] = {}
        self.skipped: dict[str, str] = {}
        self._root, self._is_absolute = root, False
        self._private = str(layout.private_folder(Path(root)))
        self._own = tuple(str(f(Path(root))) for f in (layout.project_file, layout.results_file))
        self._entered: set[tuple[int, int, Sequence[str]]] = set()
        self._links: list[tuple[str, Sequence[str]]] = []
        self._relative = cache(partial(os.path.relpath, start=root))
        self._table_around = cache(self._find_table)

    def add(self, pattern: str) -> None:
        self._is_absolute = os.path.isabs(pattern)
        named = os.path.normpath(os.path.join(self._root, pattern))
        if os.path.lexists(named):
            self._visit(named, ())
        else:
            start = Path(pattern).anchor
            self._visit(start or self._root, Path(pattern).parts[bool(start) :])
        # Links come last, so that a folder that is reached both ways keeps its own name.
        while self._links:
            self._visit(*self._links.pop(0))

    def _visit(self, path: str, parts: Sequence[str]) -> None:
        """Takes what the rest of a pattern, `parts`, names below `path`; with none, all of it."""
        if path == self._private:
            return
        try:
            status = os.stat(path)
            if stat.S_ISDIR(status.st_mode):
                self._enter(path, parts, status)
            elif not parts:
                self._take(path, status)
        except (FileNotFoundError, NotADirectoryError):
            if os.path.islink(path):
                self._fail(path, "it is a link to nothing. Mend it or remove it.")
        except OSError as error:
            self._fail(path, f"it could not be read: {error.strerror}.")

    def _enter(self, folder: str, parts: Sequence[str], status: os.stat_result) -> None:
        is_whole = not parts or parts == ("**",)
        if is_whole and self._table_around(folder) == (folder, kinds.DELTA):
            self._take_table(folder)
            return
        wanted, rest = ("*", ()) if is_whole else (parts[0], parts[1:])
        if not glob.has_magic(wanted):
            self._visit(os.path.normpath(os.path.join(folder, wanted)), rest)
            return
        if (key := (status.st_dev, status.st_ino, parts)) in self._entered:
            return
        self._entered.add(key)
        if wanted == "**":
            self._visit(folder, rest)
            wanted, rest = "*", parts
        with os.scandir(folder) as entries:
            matches = [entry for entry in entries if wanted == "*" or fnmatch(entry.name, wanted)]
        for entry in sorted(matches, key=lambda entry: entry.name):
            is_link = entry.is_symlink()
            is_folder = os.path.isdir(entry) if is_link else entry.is_dir()
            if rest and os.path.isfile(entry):
                continue
            if why := why_skipped(entry.name, is_folder=is_folder):
                self._skip(entry.path, why)
            elif not (is_link and is_folder):
                self._visit(entry.path, rest)
            elif Path(folder).resolve().is_relative_to(Path(entry).resolve()):
                self._skip(entry.path, "a link back to a folder that holds it")
            else:
                self._links.append((entry.path, rest))

    def _take(self, path: str, status: os.stat_result) -> None:
        if not stat.S_ISREG(status.st_mode):
            self._skip(path, "not a regular file")
        elif table := self._table_around(os.path.dirname(path)):
            self._fail(table[0], kinds.refusal(table[1]))
        elif kind := kinds.by_path(path):
            self._fail(os.path.dirname(path), kinds.refusal(kind))
        elif not path.startswith(self._private + os.sep):
            self.files[path] = _found(path, self._name(path), status)

    def _take_table(self, folder: str) -> None:
        names = (f"{kinds.DELTA_LOG}/{name}" for name in _names_in(folder, kinds.DELTA_LOG))
        last = max(filter(_COMMIT.search, names), default="")
        commit = look_at(os.path.join(folder, last), last)
        self.files[folder] = delta_table(self._name(folder), folder, [commit] if commit else [])

    def _find_table(self, folder: str) -> tuple[str, str] | None:
        """The table that `folder` is part of, and its kind."""
        if kind := kinds.by_records(partial(_names_in, folder)):
            return folder, kind
        parent = os.path.dirname(folder)
        return self._table_around(parent) if parent != folder else None

    def _fail(self, path: str, problem: str) -> None:
        self.files[path] = unread(self._name(path), path, problem)

    def _skip(self, path: str, why: str) -> None:
        if not path.startswith(self._own):  # they come and go with each run
            self.skipped[self._name(path)] = why

    def _name(self, path: str) -> str:
        name = path.removeprefix(self._root)
        if name == path and not self._is_absolute:
            parent, base = os.path.split(path)
            name = os.path.join(self._relative(parent), base)
        if not name.isascii():
            name = os.fsencode(name).decode("utf-8", "backslashreplace")
        return name.replace(os.sep, "/") or "."


def _names_in(folder: str, inner: str) -> list[str]:
    """A folder that is empty or closed still shows, by a blank name."""
    path = os.path.join(folder, inner)
    try:
        return os.listdir(path) or [""]
    except OSError:
        return [""] if os.path.isdir(path) else []


def _found(path: str, name: str, status: os.stat_result) -> Found:
    # The change time catches a copy that keeps the size and sets the modification time back.
    stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return Found(name, path, status.st_size, stamp)
