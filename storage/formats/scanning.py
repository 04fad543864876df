"""SQL that reads staged pieces as trimmed text, and the way back from a row to its line."""

import csv
import re
from collections.abc import Iterator, Sequence
from operator import countOf
from typing import NamedTuple

from liftwatch.storage.database import literal
from liftwatch.storage.events.columns import text_column
from liftwatch.storage.formats import delimited, json_lines, typed
from liftwatch.storage.formats.delimited import Misfit
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.shape import Piece, Shape, all_columns

_SCANS = {
    "csv": delimited.scan,
    "json": json_lines.scan,
    "parquet": typed.scan,
    "table": typed.scan_table,
}
_NUMERIC_DATE = re.compile(rb"[^\w./-]([0-3]?\d)([-/.])([0-3]?\d)\2(?:20)?\d\d(?![\d./-])")
_SAMPLES = 8
_PADDING = r"[\s\pZ\x00\x{200b}\x{feff}]+"


def texts(shape: Shape, pieces: Sequence[Piece]) -> str:
    """A query for `piece`, the index into `pieces`, and the text column of each named column."""
    relation, values = _SCANS[shape.format](shape, pieces)
    by_column: dict[str, list[str]] = {}
    for name, value in zip(shape.names, values, strict=True):
        if name:
            by_column.setdefault(text_column(name), []).append(value)
    raw = "".join(f", coalesce({', '.join(found)}) as {name}" for name, found in by_column.items())
    clean = "".join(f", {trimmed(name)} as {name}" for name in by_column)
    own = f"select piece {clean} from (select file_index::integer as piece {raw} from {relation})"
    return _with_partitions(own, shape, pieces) if any(p.partition for p in pieces) else own


def _with_partitions(texts: str, shape: Shape, pieces: Sequence[Piece]) -> str:
    """A value in the file goes before the one in its path, and a blank row stays blank."""
    is_filled = f"coalesce({', '.join(map(text_column, shape.columns)) or 'null'}) is not null"
    partitions = [dict(piece.partition) for piece in pieces]
    selected = []
    for column in all_columns(shape, pieces):
        values = [f"own.{text_column(column)}"] if column in shape.columns else []
        if any(column in partition for partition in partitions):
            listed = ", ".join(literal(each.get(column, "").strip()) for each in partitions)
            values.append(f"if({is_filled}, nullif([{listed}][piece + 1], ''), null)")
        selected.append(f"coalesce({', '.join(values)}) as {text_column(column)}")
    return f"select piece, {', '.join(selected)} from ({texts}) as own"


def trimmed(text: str) -> str:
    """The tests cost a tenth of the trimming, which clean text is spared."""
    return f"""if(
        {text} < '!' or strlen({text}) <> length({text}) or suffix({text}, ' ')
            or suffix({text}, chr(9)) or suffix({text}, chr(10)) or suffix({text}, chr(0)),
        nullif(nfc_normalize(regexp_replace({text}, '^{_PADDING}|{_PADDING}$', '', 'g')), ''),
        {text})"""


def sampled_clues(pieces: Sequence[Piece]) -> dict[str, str]:
    """A guess at the order of day and month in text. If it is wrong, the rows are read twice."""
    dates = []
    for piece in pieces[:: len(pieces) // _SAMPLES + 1]:
        with piece.path.open("rb") as file:
            for step in range(_SAMPLES):
                file.seek(piece.path.stat().st_size * step // _SAMPLES)
                dates += _NUMERIC_DATE.findall(file.read(1024))
    if any(int(second) > 12 for _, _, second in dates):
        return {"month first": ""}
    is_day_first = any(int(first) > 12 or mark == b"." for first, mark, _ in dates)
    return {"day first": ""} if is_day_first else {}


class Lines(NamedTuple):
    anchors: dict[int, int]
    """The line of a row by its position from 0, wherever it does not follow on from the last."""
    misfits: list[int]


def is_regular(shape: Shape, piece: Piece, records: int) -> bool:
    """Whether each record is one line. In typed tables, lines are numbered as rows."""
    return piece.lines == records or (shape.typed and shape.format != "json")


def is_accounted_for(shape: Shape, piece: Piece, records: int) -> bool:
    """Whether `records` and the empty lines make up the piece. Much quicker than `locate`."""
    if is_regular(shape, piece, records) or shape.format == "json":
        return True
    with piece.path.open("rb") as file:
        return piece.lines == records + countOf(file, b"\n")


def locate(shape: Shape, piece: Piece, rows: int, misfits: Sequence[Misfit]) -> Lines:
    """Finds the lines of what DuckDB read, and refuses the piece if some have gone missing."""
    first = piece.first_line
    if not is_regular(shape, piece, rows + len(misfits)):
        found = _walk(shape, piece, rows, misfits)
    else:
        after = {m.record - count: first + m.record for count, m in enumerate(misfits, start=1)}
        found = Lines({0: first} | after, [first + misfit.record - 1 for misfit in misfits])
    for misfit, line in zip(misfits, found.misfits, strict=True):
        if misfit.runs_on:
            raise _open_quote(line)
    return found


def _walk(shape: Shape, piece: Piece, rows: int, misfits: Sequence[Misfit]) -> Lines:
    found, left_out = Lines({}, []), {misfit.record for misfit in misfits}
    position, expected, line = 0, None, piece.first_line
    longest = (0, line)
    for record, (span, is_row) in enumerate(_records(shape, piece), start=1):
        if record in left_out:
            found.misfits.append(line)
        elif is_row:
            if line != expected:
                found.anchors[position] = line
            position, expected = position + 1, line + 1
        if span > longest[0]:
            longest = span, line
        line += span
    if shape.format == "csv" and (position, len(found.misfits)) != (rows, len(misfits)):
        raise _open_quote(longest[1] if longest[0] > 1 else line - 1)
    return found


def _records(shape: Shape, piece: Piece) -> Iterator[tuple[int, bool]]:
    """For each, its number of lines and whether DuckDB makes a row of it."""
    with piece.path.open("rb") as file:
        if shape.format == "json":
            yield from ((1, not line.isspace()) for line in file)
            return
        before = 0
        try:
            for cells, last_line in delimited.records(file, shape.delimiter):
                yield last_line - before, bool(cells) or len(shape.names) == 1
                before = last_line
        except csv.Error:  # past the limit for a field
            raise _open_quote(piece.first_line + before) from None


def _open_quote(line: int) -> Refused:
    return Refused(
        f"line {line} opens a quote that does not close properly, so the rows after it cannot be "
        "told apart. Mend that line; or, if the file is still being written, a later run will "
        "load it."
    )
