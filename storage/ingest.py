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
from liftwatch.storage.loading import records, withdrawal
from liftwatch.storage.loading.changes import FRAME
from liftwatch.storage.loading.intake import Intake
from liftwatch.storage.loading.rules import Rules
from liftwatch.storage.project_file import refusal
from liftwatch.storage.reading import spelling, typed
from liftwatch.storage.reading.listing import Found, find_files
from liftwatch.storage.settings import Experiment, Source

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
    intakes = [
        Intake(con, Rules(name, source, experiments, now), find_files(folder, source.path), run)
        for name, source in sources.items()
    ]
    if not (busy := [intake for intake in intakes if intake.has_work]):
        return Ingested(0, 0, [])
    with _scratch(folder) as scratch:
        return take_in(con, folder, busy, scratch, progress)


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
        return take_in(con, folder, [Intake(con, rules, [], run, frame=found)], scratch)


def withdraw(con: Connection, folder: Path, path_or_id: str) -> list[str]:
    """Takes back a loaded file's rows for good. Gives the sources that had it."""
    files = withdrawal.files_named(con, folder, path_or_id)
    with transaction(con):
        for file in files:
            withdrawal.retire(con, file, "withdrawn")
    return [file.source for file in files]


def take_in(
    con: Connection,
    folder: Path,
    intakes: Sequence[Intake],
    scratch: Path,
    progress: Callable[[float, float], None] = lambda done, total: None,
) -> Ingested:
    """A mistake in the project file is raised before any source has changed."""
    spelling.define_readers(con)
    done, total = 0.0, sum(intake.size for intake in intakes)
    if mistakes := [mistake for intake in intakes for mistake in intake.unusable_settings()]:
        raise refusal(folder, mistakes)
    ids = itertools.count(records.next_id(con, "files"))
    for intake in intakes:
        intake.stage(Path(tempfile.mkdtemp(dir=scratch)), ids)
        progress(done := done + _STAGING_SHARE * intake.size, total)
    if mistakes := [mistake for intake in intakes for mistake in intake.unknown_columns(folder)]:
        raise refusal(folder, mistakes)
    with transaction(con):
        if mistakes := [mistake for intake in intakes for mistake in intake.adopt_rules()]:
            raise refusal(folder, mistakes)
    for intake in intakes:
        intake.load()
        progress(done := min(total, done + (1 - _STAGING_SHARE) * intake.size), total)
    return Ingested(
        files=sum(intake.files for intake in intakes),
        rows=sum(intake.rows for intake in intakes),
        problems=[problem for intake in intakes for problem in intake.problems.values()],
    )


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=layout.scratch_folder(folder).resolve()) as scratch:
        yield Path(scratch)
