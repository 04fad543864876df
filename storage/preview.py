"""Looks into files without a store, and changes nothing in the project."""

import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.storage.columns import column_key
from liftwatch.storage.database import Row, connect, open_store, rows, run
from liftwatch.storage.ingest import take_in
from liftwatch.storage.loading.intake import Intake
from liftwatch.storage.loading.rules import Rules
from liftwatch.storage.reading import scanning
from liftwatch.storage.reading.limits import Refused
from liftwatch.storage.reading.listing import find_files, look_at, natural_order
from liftwatch.storage.reading.staging import Stager, find_columns
from liftwatch.storage.settings import Experiment, Source


@dataclass(frozen=True)
class Sample:
    format: str
    """csv, xlsx, json or parquet."""
    delimiter: str | None
    columns: list[str]
    """As the file spells them."""
    rows: list[tuple[str | None, ...]]
    """Trimmed text, None where blank. Lines that do not fit the header are left out."""


@dataclass(frozen=True)
class Validated:
    files: int
    rows: int
    problems: list[str]
    """The messages that a run would give for the files that it would refuse."""
    set_aside: list[Row]
    """For each file and reason: `path`, `reason`, `rows`, and the first `line` and `detail`."""


def list_files(folder: Path, source: Source) -> list[Path]:
    """The source's files, in the order in which a run would read them."""
    return [Path(file.path) for file in sorted(find_files(folder, source.path), key=natural_order)]


def sample(
    path: Path, source: Source | None = None, columns: Collection[str] = (), limit: int = 10_000
) -> Sample:
    """The header and the first rows. `columns`, if known, help to find the header."""
    if (file := look_at(str(path), path.name)) is None:
        raise LiftwatchError(f"{path}: there is no such file.")
    with tempfile.TemporaryDirectory() as scratch, connect(Path(scratch)) as con:
        named = list(dict.fromkeys(map(column_key, columns)))
        try:
            staged = Stager(Path(scratch), source or Source(), named).stage(file, most_lines=limit)
            for refusal in find_columns(con, [staged]).values():
                raise refusal
        except Refused as refusal:
            raise LiftwatchError(f"{path}: {refusal}") from None
        shape, found = staged.shape, []
        if staged.pieces and shape.columns:
            texts = scanning.texts(shape, staged.pieces)
            found = run(con, f"select * exclude (piece) from ({texts}) limit {limit}")
    spelled = {column_key(name): name for name in reversed(shape.names)}
    kind = "xlsx" if shape.format == "csv" and shape.typed else shape.format
    delimiter = shape.delimiter or None if kind == "csv" else None
    return Sample(kind, delimiter, [spelled[column] for column in shape.columns], found)


def validate(
    folder: Path,
    name: str,
    source: Source,
    experiments: Sequence[Experiment],
    paths: Sequence[Path] | None = None,
    *,
    now: datetime,
) -> Validated:
    """Loads `paths`, by default all the source's files, into a store that is then thrown away.

    Raises the UsageError that a first run would.
    """
    patterns = source.path if paths is None else [str(path.absolute()) for path in paths]
    with tempfile.TemporaryDirectory() as scratch, open_store(Path(scratch)) as con:
        intake = Intake(con, Rules(name, source, experiments, now), find_files(folder, patterns), 0)
        loaded = take_in(con, folder, [intake], Path(scratch))
        set_aside = rows(
            con,
            """
            select path, reason, count(*) as rows, min(line) as line,
                first(detail order by line) as detail
            from set_aside join files on file = id group by id, path, reason order by id, reason
            """,
        )
    return Validated(loaded.files, loaded.rows, loaded.problems, set_aside)
