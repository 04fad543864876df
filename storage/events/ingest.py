"""Brings the sources' tables of events up to date with their files. docs/files.md has the rules."""

import itertools
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from liftwatch.storage import layout
from liftwatch.storage.database import Connection, transaction
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.events.source_load import SourceLoad
from liftwatch.storage.formats import spelling, typed
from liftwatch.storage.settings.project_file import refusal
from liftwatch.storage.settings.tables import Experiment, Source
from liftwatch.storage.sources import records, withdrawal
from liftwatch.storage.sources.changes import FRAME
from liftwatch.storage.sources.listing import Found, list_files

_STAGING_SHARE = 0.2  # of the time that a file takes


@dataclass(frozen=True)
class Ingested:
    files: int
    rows: int
    problems: list[str]
    """One message for each refused file."""


def ingest(
    con: Connection,
    folder: Path,
    sources: Mapping[str, Source],
    experiments: Sequence[Experiment],
    *,
    run: int,
    now: datetime,
    progress: Callable[[float, float], None],
) -> Ingested:
    """Loads what is new. `now` is in UTC; `progress` gets the bytes done and their total."""
    found = {name: list_files(folder, source.path) for name, source in sources.items()}
    loads = [
        SourceLoad(con, Rules(name, source, experiments, now), found[name].files, run)
        for name, source in sources.items()
    ]
    ingested = Ingested(0, 0, [])
    if busy := [load for load in loads if load.has_work]:
        with _scratch(folder) as scratch:
            ingested = carry_out(con, folder, busy, scratch, progress)
    for name, source in sources.items():
        if source.path:
            withdrawal.mark_strays(con, folder, name, {file.name for file in found[name].files})
            records.note_skipped(con, name, found[name].skipped, run)
    return ingested


def ingest_frame(
    con: Connection,
    folder: Path,
    name: str,
    source: Source,
    experiments: Sequence[Experiment],
    frame: Any,
    *,
    run: int,
    now: datetime,
) -> Ingested:
    """Loads a polars, pandas or Arrow frame as if it were a file."""
    rules = Rules(name, source.model_copy(update={"path": []}), experiments, now)
    with _scratch(folder) as scratch:
        typed.write_frame(con, frame, scratch / "frame")
        found = Found(f"frame {records.next_id(con, 'files')}", str(scratch / "frame"), 0, FRAME)
        return carry_out(con, folder, [SourceLoad(con, rules, [], run, frame=found)], scratch)


def withdraw(con: Connection, folder: Path, path_or_id: str, *, undo: bool = False) -> list[str]:
    """Takes back a loaded file's rows, or lets the file in again. Gives the sources that had it."""
    files = withdrawal.files_named(con, folder, path_or_id, "withdrawn" if undo else "loaded")
    with transaction(con):
        for file in files:
            if undo:
                withdrawal.readmit(con, file)
            else:
                withdrawal.retire(con, file, "withdrawn")
    return [file.source for file in files]


def carry_out(
    con: Connection,
    folder: Path,
    loads: Sequence[SourceLoad],
    scratch: Path,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> Ingested:
    """A mistake in the project file is raised before any source has changed."""
    spelling.define_readers(con)
    done, total = 0.0, sum(load.size for load in loads)
    if mistakes := [mistake for load in loads for mistake in load.unusable_settings()]:
        raise refusal(folder, mistakes)
    ids = itertools.count(records.next_id(con, "files"))
    for load in loads:
        load.stage(Path(tempfile.mkdtemp(dir=scratch)), ids)
        progress(done := done + _STAGING_SHARE * load.size, total)
    if mistakes := [mistake for load in loads for mistake in load.unknown_columns(folder)]:
        raise refusal(folder, mistakes)
    with transaction(con):
        if mistakes := [mistake for load in loads for mistake in load.adopt_rules()]:
            raise refusal(folder, mistakes)
    for load in loads:
        load.load()
        progress(done := min(total, done + (1 - _STAGING_SHARE) * load.size), total)
    return Ingested(
        files=sum(load.files for load in loads),
        rows=sum(load.rows for load in loads),
        problems=[problem for load in loads for problem in load.problems.values()],
    )


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=layout.scratch_folder(folder).resolve()) as scratch:
        yield Path(scratch)
