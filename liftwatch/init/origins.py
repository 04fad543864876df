"""Sorts the user's files and databases into tables, each with a name and the keys that find it."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from urllib.parse import quote, unquote

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.init import names
from liftwatch.init.names import free, says, slug
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.inspection.profiling import Profile, Profiler, profiler
from liftwatch.storage.sources.databases.addresses import address_of
from liftwatch.storage.sources.databases.sampling import list_tables
from liftwatch.storage.sources.listing import Found, find_files, is_url, natural_order

_VARIABLE = "WAREHOUSE_URL"
_MOST_TABLES = 30
_HEADERS_READ = 10
_SUBJECTS = (names.BAD, names.BUY, names.GOAL, names.ACTION, names.LOGIN, names.ATTRIBUTES)


def profiles_of(
    folder: Path, given: Sequence[str], tables: Sequence[str], notes: list[str]
) -> list[Profile]:
    """`given` holds the files, folders, globs and URLs as the user named them."""
    urls = list(filter(None, map(_url, given)))
    patterns = [name for name in given if not _url(name)]
    if urls[1:] or (tables and not urls):
        raise UsageError("give one database's URL, and any of its tables with --table.")
    if missing := [name for name in patterns if not find_files(Path(), [name])]:
        raise UsageError(f"{missing[0]}: there is no such file, or no data file in it.")
    found: list[Profile] = []
    with profiler() as reader:
        files = sorted(find_files(Path(), patterns), key=natural_order)
        for group in _alike(_headers(reader, files)):
            origin = {"path": _path(folder, patterns, group)}
            found.append(
                reader.of_files(free(_name(group), [p.name for p in found]), origin, group)
            )
        for url in urls:
            try:
                for profile in _of_database(reader, url, folder, tables, found, notes):
                    found.append(profile)
            except Refused as refusal:
                raise UsageError(str(refusal).partition(" Nothing is lost")[0]) from None
    return [profile for profile in found if profile.rows]


def _headers(reader: Profiler, files: Sequence[Found]) -> dict[Found, frozenset[str]]:
    """In a long series of files, the first few speak for the rest."""
    headers: dict[Found, frozenset[str]] = {}
    read: dict[str, list[frozenset[str]]] = {}
    for file in files:
        earlier = read.setdefault(_series(file), [])
        is_known = len(earlier) >= _HEADERS_READ and not file.problem
        headers[file] = earlier[-1] if is_known else reader.header(file)
        earlier += [headers[file]] if headers[file] else []
    return headers


def _series(file: Found) -> str:
    return re.sub(r"[0-9a-f-]{8,}|\d+", "", file.name)


def _alike(headers: dict[Found, frozenset[str]]) -> list[list[Found]]:
    """Files are one table if their columns agree, unless their names are of different events."""
    groups: list[list[Found]] = []
    for file in filter(headers.get, headers):
        fitting = (g for g in groups if _are_one(file, g[0], headers[file], headers[g[0]]))
        if group := next(fitting, None):
            group.append(file)
        else:
            groups.append([file])
    return groups


def _are_one(one: Found, other: Found, own: frozenset[str], its: frozenset[str]) -> bool:
    if one.path.rpartition("://")[0] != other.path.rpartition("://")[0]:
        return False
    if own != its:
        # Exports gain columns, and a JSON file may lack some fields.
        return _series(one) == _series(other) and 2 * len(own & its) > max(len(own), len(its))
    subjects = _subject(one), _subject(other)
    is_arm = any(says(Path(f.name).stem, names.SURE_CONTROL, "treat*") for f in (one, other))
    return subjects[0] == subjects[1] or (is_arm and None in subjects)


def _subject(file: Found) -> str | None:
    parts = [part for part in reversed(Path(file.name).parts[-3:]) if "=" not in part][:2]
    return next((hints for part in parts for hints in _SUBJECTS if says(part, hints)), None)


def _name(files: Sequence[Found]) -> str:
    stem = slug(_common_stem(files))
    folders = Path(os.path.commonpath([Path(file.path).parent for file in files])).parts
    if (len(stem) > 2 or not files[1:]) and stem.partition("_")[0] not in ("part", "data"):
        return stem
    return slug(next((part for part in reversed(folders) if "=" not in part), ""))


def _common_stem(files: Sequence[Found]) -> str:
    """How all their names begin, less any date or number."""
    stems = [Path(file.path).name.partition(".")[0] for file in files]
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*stems, strict=False))
    return "".join(same[0] for same in shared).rstrip("0123456789-")


def _path(folder: Path, given: Sequence[str], files: Sequence[Found]) -> str | list[str]:
    """A folder or a glob where one holds just these files, so that later ones are found too."""
    root, paths = folder.resolve(), [file.path for file in files]
    named = [name if is_url(name) else str(Path(name).expanduser().resolve()) for name in given]
    scheme, mark, _ = paths[0].rpartition("://")
    common = os.path.commonpath([Path(path.rpartition("://")[2]).parent for path in paths])
    own_folder = [scheme + mark + common] if paths[1:] and not root.is_relative_to(common) else []
    stem, suffix = glob.escape(_common_stem(files)), Path(paths[0]).suffix
    alike = f"{paths[0].rpartition('/')[0]}/{stem}*{suffix}"

    def written(path: str) -> str:
        return Path(path).relative_to(root).as_posix() if Path(path).is_relative_to(root) else path

    for pattern in [*named, *(own_folder if common else []), alike]:
        if {file.path for file in find_files(root, [pattern])} == set(paths):
            return written(pattern)
    return list(map(written, paths))


def _url(given: str) -> str | None:
    """The database that an argument names: a URL, a `${VAR}`, or a DuckDB or SQLite file."""
    if re.match(r"[\w+]+://|\$\{\w+\}$", given):
        return None if is_url(given) else given
    if not Path(given).is_file() or not os.access(given, os.R_OK):
        return None
    with Path(given).open("rb") as file:
        head = file.read(16)
    is_duckdb, is_sqlite = head[8:12] == b"DUCK" and b"\0" in head, head == b"SQLite format 3\0"
    return (
        f"{'duckdb' if is_duckdb else 'sqlite'}:///{quote(given)}"
        if is_duckdb or is_sqlite
        else None
    )


def _of_database(
    reader: Profiler,
    url: str,
    folder: Path,
    wanted: Sequence[str],
    found: Collection[Profile],
    notes: list[str],
) -> Iterator[Profile]:
    url = _seen_from(folder, url)
    written = url
    if address_of(re.sub(r":\$\{\w+\}@", "@", url), folder).secrets and not re.fullmatch(
        r"\$\{\w+\}", url
    ):
        written = f"${{{_VARIABLE}}}"
        notes.append(
            f"the URL holds a secret, so it is not in the file: set {_VARIABLE} to it in the "
            "environment, or in a file .env beside liftwatch.toml that stays out of version control"
        )
    tables = {".".join(filter(None, (t.schema, t.name))): t for t in list_tables(url, folder)}
    for name in (name for name in wanted if name not in tables):
        raise UsageError(f'the database has no table "{name}". {nearest(name, tables)}')
    if len(wanted or tables) > _MOST_TABLES:
        raise UsageError(
            f"the database has {len(tables):,} tables. Name those of the exposures, the outcomes "
            "and any links, each with --table."
        )
    for name in wanted or tables:
        table = tables[name]
        origin = {"database": written, "query": table.query}
        try:
            own = free(slug(table.name), [profile.name for profile in found])
            yield reader.of_query(own, origin, url, folder, table.query)
        except Refused as refusal:
            if wanted:
                raise
            notes.append(f"{name} is left out: {str(refusal).partition('. Nothing is lost')[0]}")


def _seen_from(folder: Path, url: str) -> str:
    """The user's path to a file starts at the current folder, and a source's at the project."""
    if not (named := re.fullmatch(r"((?:duckdb|sqlite)[\w+]*:///)([^?$]+)(\?.*)?", url)):
        return url
    root, path = folder.resolve(), Path(unquote(named[2])).expanduser().resolve()
    seen = path.relative_to(root) if path.is_relative_to(root) else path
    return named[1] + quote(seen.as_posix()) + (named[3] or "")
