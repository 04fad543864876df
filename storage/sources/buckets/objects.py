"""Finds the objects that a URL names: one object, all below a prefix, or a glob."""

import glob
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import takewhile
from posixpath import commonpath

from liftwatch.storage.formats.limits import Unavailable
from liftwatch.storage.sources.buckets.client import Bucket, Denied, key_of, root_of
from liftwatch.storage.sources.lakes import kinds
from liftwatch.storage.sources.listing import Found, Listing, delta_table, unread
from liftwatch.storage.sources.skipping import why_skipped

Parts = tuple[str, ...]


def list_objects(pattern: str) -> Listing:
    """With one listing. If that fails, the pattern stands for its objects, with the `problem`."""
    wanted = _parts(pattern)
    try:
        bucket, fixed = Bucket(pattern), _fixed(wanted)
        objects = bucket.list("/".join(fixed))
        if not objects and wanted and fixed == wanted and not pattern.endswith("/"):
            objects = list(filter(None, [bucket.look_at("/".join(fixed))]))
    except Unavailable as failure:
        return Listing([unread(pattern, pattern, str(failure))], {})
    # Consoles and Hadoop make empty objects to stand for folders.
    return _select(bucket.url, wanted, {_parts(each.name): each for each in objects if each.size})


def covers(pattern: str, name: str) -> bool:
    return root_of(pattern) == root_of(name) and _matches(_parts(pattern), _parts(name))


def table_around(pattern: str) -> Found | None:
    """Refuses the table that the pattern is part of. Its records lie outside of the listing."""
    fixed = _fixed(_parts(pattern))
    try:
        bucket = Bucket(pattern)
        for folder in (fixed[:depth] for depth in range(len(fixed))):

            def names_in(inner: str, folder: Parts = folder) -> list[str]:
                with suppress(Denied):
                    objects = bucket.list("/".join([*folder, inner]), most=100)
                    return [each.name.rpartition("/")[2] for each in objects]
                return []

            if kind := kinds.by_records(names_in):
                url = "/".join([bucket.url, *folder])
                return unread(url, pattern, kinds.refusal(kind))
    except Unavailable as failure:
        return unread(pattern, pattern, str(failure))
    return None


def still_there(names: Iterable[str]) -> set[str]:
    """With one listing for each bucket. What cannot be listed is taken to be gone."""
    keys = defaultdict(list)
    for name in names:
        keys[root_of(name)].append(key_of(name))
    patterns = [f"{root}/{glob.escape(commonpath(own))}" for root, own in keys.items()]
    return {file.name for each in patterns for file in list_objects(each).files if not file.problem}


def _select(root: str, wanted: Parts, objects: dict[Parts, Found]) -> Listing:
    files: dict[str, Found] = {}
    skipped: dict[str, str] = {}
    tables = _tables(objects)
    members = defaultdict(list)
    for parts, file in objects.items():
        if not _matches(wanted, parts):
            continue
        table = next((parts[:n] for n in range(len(parts)) if parts[:n] in tables), None)
        is_whole = table is not None and tables[table] == kinds.DELTA and _matches(wanted, table)
        if passed := _passed_over(wanted, parts, len(table or ()) if is_whole else len(parts)):
            skipped["/".join([root, *parts[: passed[0]]])] = passed[1]
        elif is_whole:
            members[table or ()].append(file)
        elif table is not None or kinds.by_path(file.name):
            url = "/".join([root, *(parts[:-1] if table is None else table)])
            kind = kinds.by_path(file.name) if table is None else tables[table]
            files[url] = unread(url, url, kinds.refusal(kind or ""))
        else:
            files[file.name] = file
    for folder, own in members.items():
        url = "/".join([root, *folder])
        files[url] = delta_table(url, url, [f for f in own if kinds.is_delta_record(f.name)])
    return Listing(list(files.values()), skipped)


def _tables(keys: Collection[Parts]) -> dict[Parts, str]:
    """The kind of each table, by its folder."""
    records: dict[Parts, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for parts in keys:
        for depth, part in enumerate(parts[:-1]):
            if part in kinds.RECORD_FOLDERS:
                records[parts[:depth]][part].append(parts[-1])
    found = {folder: kinds.by_records(own.__getitem__) for folder, own in records.items()}
    return {folder: kind for folder, kind in found.items() if kind}


def _passed_over(wanted: Parts, parts: Parts, depth: int) -> tuple[int, str] | None:
    """How many parts name the first folder or file, up to `depth`, that is skipped; and why."""
    for count, part in enumerate(parts[:depth], start=1):
        if part not in wanted and (why := why_skipped(part, is_folder=count < len(parts))):
            return count, why
    return None


def _matches(wanted: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether the pattern names the key, or a folder that holds it."""
    if not wanted:
        return True
    if wanted[0] == "**":
        return any(_matches(wanted[1:], parts[skip:]) for skip in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], wanted[0]) and _matches(wanted[1:], parts[1:])


def _parts(url: str) -> Parts:
    return tuple(filter(None, key_of(url).split("/")))


def _fixed(wanted: Parts) -> Parts:
    return tuple(takewhile(lambda part: not glob.has_magic(part), wanted))
