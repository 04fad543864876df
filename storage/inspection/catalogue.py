"""Reads a catalogue of past experiments: the final counts of each arm."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb

from liftwatch.analysis.design import MAX_ARMS, MAX_UNITS
from liftwatch.analysis.errors import LiftwatchError, nearest
from liftwatch.analysis.keys import Test
from liftwatch.analysis.priors.past import PastExperiment
from liftwatch.storage.database import Connection, memory_database, run
from liftwatch.storage.events.columns import column_key, matches, means_no_value, text_column
from liftwatch.storage.formats import delimited, scanning, times
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.shape import Piece, Shape
from liftwatch.storage.formats.spelling import define_readers
from liftwatch.storage.formats.staging import Stager, stage_alone
from liftwatch.storage.settings.tables import Source
from liftwatch.storage.sources.listing import look_at

MAX_ROWS = 1_000_000
_TOTALS = ("total", "totals", "grand total", "sum")

Counts = tuple[float, float]


@dataclass(frozen=True)
class Layout:
    """Which column is which. Several `units` are the arms of one row, the control first."""

    experiment: str = "experiment"
    arm: str | None = "arm"
    units: Sequence[str] = ("units",)
    converters: Sequence[str] = ("converters",)
    are_rates: bool = False
    """Whether `converters` hold shares of the units."""
    split: Sequence[str] = ()
    time: str | None = None
    """Of running totals, whose last row counts."""
    where: Mapping[str, str] = field(default_factory=dict)

    @property
    def named(self) -> list[tuple[str, str]]:
        """Each column, after the option that names it."""
        by_option: dict[str, Sequence[str | None]] = {
            "--experiment": [self.experiment],
            "--arm": [self.arm],
            "--units": self.units,
            "--rate" if self.are_rates else "--converters": self.converters,
            "--split": self.split,
            "--time": [self.time],
            "--where": list(self.where),
        }
        return [(option, name) for option, names in by_option.items() for name in names if name]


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
    time: float | None


def read_catalogue(
    path: Path, sheet: str | None = None, encoding: str | None = None, layout: Layout | None = None
) -> list[PastExperiment]:
    layout = layout or Layout()
    try:
        with TemporaryDirectory() as scratch, memory_database(scratch) as con:
            source = Source(sheet=sheet, encoding=encoding)
            stager = Stager(Path(scratch), source, [name for _, name in layout.named])
            rows = _read(con, path, stager, layout)
        rows = _latest(rows, layout.time) if layout.time else rows
        rows = list(_with_one_control(rows, layout.units[0])) if layout.units[1:] else rows
        return _experiments(rows, _counts(rows, layout.are_rates))
    except (Refused, duckdb.Error) as error:
        # The readers word their remedies for a project's sources.
        reason = re.sub(r"the source's `(sheet|encoding)`", r"--\1", str(error))
        reason = reason.replace("a later run will load it", "try again later")
        raise LiftwatchError(f"{path}: {reason}") from None


def _read(con: Connection, path: Path, stager: Stager, layout: Layout) -> list[_Row]:
    if not (file := look_at(str(path), path.name)):
        raise Refused("it is not a file that can be read.")
    staged = stage_alone(con, stager, file)
    shape = staged.shape
    if missing := [pair for pair in layout.named if column_key(pair[1]) not in shape.columns]:
        options = ", ".join(dict.fromkeys(option for option, _ in missing))
        raise Refused(
            f'it has no column "{missing[0][1]}". Name its own columns with {options}. '
            + nearest(missing[0][1], filter(None, shape.names))
        )
    define_readers(con)
    rows = [row for piece in staged.pieces for row in _rows(con, shape, piece, layout)]
    if not rows:
        raise Refused(f"it has no rows {'that pass --where' if layout.where else 'of counts'}.")
    return rows


def _rows(con: Connection, shape: Shape, piece: Piece, layout: Layout) -> Iterator[_Row]:
    texts = scanning.texts(shape, [piece])
    [(count,)] = run(con, f"create or replace table cells as from ({texts}) limit {MAX_ROWS + 1}")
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
    sides = [run(con, _cells(shape, layout, side)) for side in range(len(layout.units))]
    line = 0
    for position, arms in enumerate(zip(*sides, strict=True)):
        line = anchors.get(position, line + 1)
        for column, found in zip(layout.units, arms, strict=True):
            experiment, arm, units, converters, written_split, split, time, is_wanted = found[:8]
            if shape.format == "json" and not any(found[:4]):
                raise Refused(
                    f"line {line} is not a JSON object with the columns. Mend or remove it."
                )
            is_total = not arm and str(experiment).lower().rstrip(":") in _TOTALS
            if is_wanted and any(found[:4]) and not is_total:
                if len(arms) > 1:
                    arm = f"{column} of {arm}" if arm and column != layout.units[0] else column
                readings = _valid(*found[8:10]), _valid(*found[10:12])
                written = units, converters
                yield _Row(line, experiment, arm, written, readings, written_split, split, time)


def _cells(shape: Shape, layout: Layout, side: int) -> str:
    """A query for one arm of each row."""
    own_split = "split" if "split" in shape.columns and len(layout.units) == 1 else None
    names = [layout.experiment, layout.arm, layout.units[side], layout.converters[side]]
    names += [layout.split[side] if layout.split else own_split, layout.time]
    experiment, arm, units, converters, split, time = (
        text_column(name) if name else "null::varchar" for name in names
    )

    def counts(comma: bool) -> str:
        n = f"read_number({units}, {comma}, true)::double"
        if not layout.are_rates:
            return f"{n}, read_number({converters}, {comma}, true)::double"
        share = f"{_percentless(converters)} / if(suffix({converters}, '%'), 100, 1)"
        return f"{n}, if({share} between 0 and 1, round({n} * {share}), null)"

    # Only a date that begins with its year is in the same order wherever it was written.
    iso = f"if({time} glob '[0-9][0-9][0-9][0-9]*', iso_time({time}, true, false), null)"
    order = f"coalesce(try_cast({time} as double), epoch({times.instant(iso, Source())}))"
    where = {column: Test.model_validate({"in": [value]}) for column, value in layout.where.items()}
    return rf"""
        select regexp_replace({experiment}, '[\s\pZ]+', ' ', 'g'), {arm}, {units}, {converters},
            if({means_no_value(split)}, null, {split}), {_percentless(split)},
            {order if layout.time else "null"},
            {matches(where)},
            {counts(comma=False)}, {counts(comma=True)}
        from cells
    """


def _percentless(text: str) -> str:
    return f"read_number(rtrim({text}, ' %' || chr(160)), contains({text}, ','), false)::double"


def _latest(rows: Sequence[_Row], column: str) -> list[_Row]:
    last: dict[tuple[str | None, str | None], float] = {}
    for row in rows:
        if row.time is None:
            raise Refused(
                f"on line {row.line}, {column} is neither a number nor a date such as 2026-03-13."
            )
        last[row.experiment, row.arm] = max(row.time, last.get((row.experiment, row.arm), row.time))
    return [row for row in rows if row.time == last[row.experiment, row.arm]]


def _with_one_control(rows: Sequence[_Row], control: str) -> Iterator[_Row]:
    """Side by side, each treatment's row repeats the control."""
    seen = set()
    for row in rows:
        if row.arm != control or (row.experiment, row.written) not in seen:
            yield row
        if row.arm == control:
            seen.add((row.experiment, row.written))


def _valid(units: float | None, converters: float | None) -> Counts | None:
    if units is None or converters is None or units % 1 or converters % 1:
        return None
    return (units, converters) if 0 <= converters <= units <= MAX_UNITS else None


def _counts(rows: Sequence[_Row], are_rates: bool) -> list[Counts]:
    """Counts are whole, which tells the decimal mark: 2.551 units are 2551."""
    readings = [[row.readings[mark] for row in rows] for mark in (0, 1)]
    whole = [[counts for counts in each if counts] for each in readings if all(each)]
    if not whole:
        row = rows[min(readings, key=lambda each: each.count(None)).index(None)]
        units, converters = map(_quoted, row.written)
        if are_rates:
            raise Refused(
                f"on line {row.line}, units is {units} and the rate is {converters}. Units must "
                "be whole, and a rate from 0 to 1 or with a %. If the file has other metrics "
                "too, pick a conversion with --where."
            )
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
                f"{row.experiment!r}. Give each arm one row. Of several metrics, pick one with "
                "--where; of running totals, the last with --time."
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
