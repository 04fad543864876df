"""Brings the sources' tables of events up to date. docs/files.md has the rules."""

import itertools
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from liftwatch.storage import layout
from liftwatch.storage.database import Connection, transaction
from liftwatch.storage.events.source_load import SourceLoad
from liftwatch.storage.formats import spelling
from liftwatch.storage.settings.project_file import refusal
from liftwatch.storage.sources import records
from liftwatch.storage.sources.contract import Reader

_STAGING_SHARE = 0.2  # of the time that a file takes

Progress = Callable[[float, float], None]


@dataclass(frozen=True)
class Ingested:
    files: int
    rows: int
    problems: list[str]
    """One message for each refused file."""


def ingest(
    con: Connection,
    folder: Path,
    readers: Sequence[Reader],
    progress: Progress = lambda done, total: None,
    scratch: Path | None = None,
) -> Ingested:
    """Loads what is new. `progress` gets the bytes done and their total."""
    loads = [load for load in map(SourceLoad, readers) if load.has_work]
    if loads:
        within = (scratch or layout.scratch_folder(folder)).resolve()
        with tempfile.TemporaryDirectory(dir=within) as staging:
            _carry_out(con, folder, loads, Path(staging), progress)
    for reader in readers:
        reader.finish()
    return Ingested(
        files=sum(load.files for load in loads),
        rows=sum(load.rows for load in loads),
        problems=[problem for load in loads for problem in load.problems],
    )


def _carry_out(
    con: Connection, folder: Path, loads: Sequence[SourceLoad], scratch: Path, progress: Progress
) -> None:
    """A mistake in the project file is raised before any source has changed.

    Only the columns of a source that comes in portions are checked once it has loaded.
    """
    spelling.define_readers(con)
    done, total = 0.0, sum(load.reader.size for load in loads)
    if mistakes := [mistake for load in loads for mistake in load.unusable_settings()]:
        raise refusal(folder, mistakes)
    ids = itertools.count(records.next_id(con, "files"))
    for load in loads:
        load.stage(Path(tempfile.mkdtemp(dir=scratch)), ids)
        progress(done := done + _STAGING_SHARE * load.reader.size, total)
    if mistakes := [mistake for load in loads for mistake in load.unknown_columns()]:
        raise refusal(folder, mistakes)
    unchecked = [load for load in loads if load.reader.is_partial]
    with transaction(con):
        if mistakes := [mistake for load in loads for mistake in load.adopt_rules()]:
            raise refusal(folder, mistakes)
    for load in loads:
        load.load()
        progress(done := min(total, done + (1 - _STAGING_SHARE) * load.reader.size), total)
    if mistakes := [mistake for load in unchecked for mistake in load.unknown_columns()]:
        raise refusal(folder, mistakes)
