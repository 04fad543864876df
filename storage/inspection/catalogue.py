"""Reads a catalogue of past experiments: one row for each arm, with its final counts."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb

from liftwatch.analysis.design import MAX_ARMS, MAX_UNITS
from liftwatch.analysis.errors import LiftwatchError
from liftwatch.analysis.priors.past import PastExperiment
from liftwatch.storage.database import Connection, memory_database, run
from liftwatch.storage.events.columns import means_no_value, text_column
from liftwatch.storage.formats import delimited, scanning
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.shape import Piece, Shape
from liftwatch.storage.formats.spelling import define_readers
from liftwatch.storage.formats.staging import Stager, stage_alone
from liftwatch.storage.settings.tables import Source
from liftwatch.storage.sources.listing import look_at

COLUMNS = ("experiment", "arm", "units", "converters")
MAX_ROWS = 1_000_000
_TOTALS = ("total", "totals", "grand total", "sum")

_ROWS = rf"""
    select regexp_replace(experiment, '[\s\pZ]+', ' ', 'g'), arm, units, converters,
        if({means_no_value("split")}, null, split),
        read_number(units, false, true)::double, read_number(converters, false, true)::double,
        read_number(units, true, true)::double, read_number(converters, true, true)::double,
        read_number(rtrim(split, ' %' || chr(160)), contains(split, ','), false)::double
    from cells
"""

Counts = tuple[float, float]


class _Row(NamedTuple):
    line: int
    experiment: str | None
    arm: str | None
    written: tuple[str | None, str | None]
    """Units and converters, as the file spells them."""
    readings: tuple[Counts | None, Counts | None]
    """With a decimal point and with a decimal comma; None where they are not valid counts."""
    written_split: str | None
    split: float | None


def read_catalogue(
    path: Path, sheet: str | None = None, encoding: str | None = None
) -> list[PastExperiment]:
    try:
        with TemporaryDirectory() as scratch, memory_database(scratch) as con:
            source = Source(sheet=sheet, encoding=encoding)
            rows = _read(con, path, Stager(Path(scratch), source, COLUMNS))
        return _experiments(rows, _counts(rows))
    except (Refused, duckdb.Error) as error:
        # The readers word their remedies for a project's sources.
        reason = re.sub(r"the source's `(sheet|encoding)`", r"--\1", str(error))
        reason = reason.replace("a later run will load it", "try again later")
        raise LiftwatchError(f"{path}: {reason}") from None


def _read(con: Connection, path: Path, stager: Stager) -> list[_Row]:
    if not (file := look_at(str(path), path.name)):
        raise Refused("it is not a file that can be read.")
    staged = stage_alone(con, stager, file)
    shape = staged.shape
    if missing := [name for name in COLUMNS if name not in shape.columns]:
        raise Refused(
            f'it has no column "{missing[0]}". A catalogue needs {", ".join(COLUMNS)}, '
            f"and this one has {', '.join(map(repr, shape.names[:20])) or 'none'}."
        )
    define_readers(con)
    rows = [row for piece in staged.pieces for row in _rows(con, shape, piece)]
    if not rows:
        raise Refused("it has no rows below its header.")
    return rows


def _rows(con: Connection, shape: Shape, piece: Piece) -> list[_Row]:
    wanted = ", ".join(
        f"{text_column(name) if name in shape.columns else 'null::varchar'} as {name}"
        for name in (*COLUMNS, "split")
    )
    texts = scanning.texts(shape, [piece])
    [(count,)] = run(
        con, f"create or replace table cells as select {wanted} from ({texts}) limit {MAX_ROWS + 1}"
    )
    if count > MAX_ROWS:
        raise Refused(f"it has over {MAX_ROWS:,} rows, which is the limit. Give one for each arm.")
    misfits = delimited.take_misfits(con).get(piece.path.name, []) if shape.format == "csv" else []
    anchors, lines = scanning.locate(shape, piece, count, misfits)
    for line, misfit in zip(lines, misfits, strict=True):
        if misfit.text.strip(f" \t\n{shape.delimiter}"):
            raise Refused(
                f"line {line} does not have the header's {len(shape.names)} fields: "
                f"{misfit.text[:80]!r}. Mend it or remove it."
            )
    rows, line = [], 0
    for position, found in enumerate(run(con, _ROWS)):
        line = anchors.get(position, line + 1)
        experiment, arm, units, converters, written_split = found[:5]
        if shape.format == "json" and not any(found[:4]):
            raise Refused(f"line {line} is not a JSON object with the columns. Mend or remove it.")
        is_total = not arm and str(experiment).lower().rstrip(":") in _TOTALS
        if any(found[:4]) and not is_total:
            readings = _valid(*found[5:7]), _valid(*found[7:9])
            rows.append(
                _Row(line, experiment, arm, (units, converters), readings, written_split, found[9])
            )
    return rows


def _valid(units: float | None, converters: float | None) -> Counts | None:
    if units is None or converters is None or units % 1 or converters % 1:
        return None
    return (units, converters) if 0 <= converters <= units <= MAX_UNITS else None


def _counts(rows: Sequence[_Row]) -> list[Counts]:
    """Counts are whole, which tells the decimal mark: 2.551 units are 2551."""
    readings = [[row.readings[mark] for row in rows] for mark in (0, 1)]
    whole = [[counts for counts in each if counts] for each in readings if all(each)]
    if not whole:
        row = rows[min(readings, key=lambda each: each.count(None)).index(None)]
        units, converters = map(_quoted, row.written)
        raise Refused(
            f"on line {row.line}, units is {units} and converters is {converters}. Both must be "
            f"whole numbers up to {MAX_UNITS:,.0f}, with no more converters than units."
        )
    # Beside a count such as 39, 10.000 is ten thousand. With none, all may have three decimals.
    if whole[0] != whole[-1] and not any(str(t).isdigit() for row in rows for t in row.written):
        raise Refused(
            f"in {rows[0].written[0]!r} the mark may be a decimal mark or a thousands separator. "
            "Save the counts without either."
        )
    return max(whole)


def _experiments(rows: Sequence[_Row], counts: Sequence[Counts]) -> list[PastExperiment]:
    by_name: dict[str, dict[str, tuple[_Row, Counts]]] = defaultdict(dict)
    for row, of_row in zip(rows, counts, strict=True):
        if not (row.experiment and row.arm):
            raise Refused(
                f"line {row.line} has no {'arm' if row.experiment else 'experiment'}. "
                "Fill it in, or remove the row if it is a total."
            )
        arms = by_name[row.experiment]
        if row.arm in arms:
            raise Refused(
                f"lines {arms[row.arm][0].line} and {row.line} are both arm {row.arm!r} of "
                f"{row.experiment!r}. Give each arm one row, with its final counts on one metric."
            )
        arms[row.arm] = row, of_row
        if len(arms) > MAX_ARMS:
            raise Refused(f"{row.experiment!r} has over {MAX_ARMS} arms, which is the limit.")
    return [_experiment(name, list(arms.values())) for name, arms in by_name.items()]


def _experiment(name: str, arms: Sequence[tuple[_Row, Counts]]) -> PastExperiment:
    units, converters = zip(*(counts for _, counts in arms), strict=True)
    return PastExperiment.from_counts(name, units, converters, _shares([row for row, _ in arms]))


def _shares(arms: Sequence[_Row]) -> list[float] | None:
    if not any(row.written_split for row in arms):
        return None
    parts = []
    for row in arms:
        if not row.split or row.split < 0:
            raise Refused(
                f"on line {row.line}, split is {_quoted(row.written_split)}. Give every arm of "
                f"{row.experiment!r} its planned share, such as 50% or 0.5, or leave all blank."
            )
        parts.append(row.split)
    return [part / sum(parts) for part in parts]


def _quoted(cell: str | None) -> str:
    return repr(cell[:40]) if cell else "blank"
