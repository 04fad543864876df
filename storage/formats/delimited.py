"""CSV and its kin: where the header is, what separates the fields, and which lines do not fit."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from liftwatch.storage.database import Connection, literal, run
from liftwatch.storage.events.columns import column_key
from liftwatch.storage.formats.limits import LINE_BYTES, Refused, check_columns
from liftwatch.storage.formats.shape import Piece, Shape, distinct_names, path_list, tidy_name

_DELIMITERS = ",;\t|"
_PLAIN_BYTES = bytes(set(range(256)) - set(b'"\n'))
_HEADER_WITHIN = 100  # rows
_ROWS_A_BUFFER = 750_000


class Misfit(NamedTuple):
    """A record that does not split into the header's fields."""

    record: int  # from 1, counting empty lines
    text: str
    bad_quote: bool

    @property
    def runs_on(self) -> bool:
        """Whether an open quote has swallowed the end of its line, and perhaps more rows."""
        return self.bad_quote and "\n" in self.text


class _Candidate(NamedTuple):
    matches: int
    agreement: int
    delimiter: str
    cells: list[str]
    end_line: int


def find_header(head: bytes, delimiter: str | None, named: Collection[str]) -> tuple[Shape, int]:
    """The shape of a file that begins with `head`, and the offset of its first row.

    The header is the row with most of the `named` columns, or else the first full row.
    """
    if declared := re.match(rb'"?sep=([ -~\t])"?\n', head):
        delimiter = delimiter or declared[1].decode()
    candidates = []
    for separator in delimiter or _DELIMITERS:
        candidates.append(_best_row(head, separator, named))
        if len(named) > 1 and candidates[-1].matches == len(named):
            break
    best = max(candidates, key=lambda candidate: candidate[:2])
    if "\0" in "".join(best.cells):
        raise Refused(
            "it is not CSV, JSON Lines, Parquet or xlsx. If it is text in UTF-16, "
            'set the source\'s `encoding` to "utf-16-le".'
        )
    check_columns(len(best.cells))
    start = sum(map(len, islice(BytesIO(head), best.end_line)))
    return Shape("csv", False, best.delimiter, distinct_names(best.cells)), start


def has_open_quote(lines: bytes) -> bool:
    """Whether one of `lines` has an odd number of quotes."""
    return b'"' in lines and b'"' in lines.translate(None, _PLAIN_BYTES).replace(b'""', b"")


def count_named(cells: Iterable[str | None], named: Collection[str]) -> int:
    keys = {column_key(tidy_name(cell)) for cell in cells if cell}
    return sum(column in keys for column in named)


def records(lines: Iterable[bytes], delimiter: str) -> Iterator[tuple[list[str], int]]:
    """Each record with the number of its last line. An empty line is a record of no fields."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * LINE_BYTES))
    text = (line.decode() for line in lines)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=delimiter != " ")
    return ((cells, reader.line_num) for cells in reader)


def _best_row(head: bytes, delimiter: str, named: Collection[str]) -> _Candidate:
    found = (record for record in records(BytesIO(head), delimiter) if record[0])
    rows = list(islice(found, 2))
    if not rows:
        return _Candidate(0, 0, delimiter, [], 0)
    if len(named) < 2 or count_named(rows[0][0], named) < len(named):
        rows += islice(found, _HEADER_WITHIN - 2)
    widths = Counter(len(cells) for cells, _ in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    table = [cells for cells, _ in rows if len(cells) == width]
    # The first column may be an index, which has no name.
    in_use = [place for place in range(1, width) if any(cells[place].strip() for cells in table)]

    def rank(index: int) -> tuple[int, int, int]:
        cells = rows[index][0]
        filled = sum(bool(cells[place].strip()) for place in in_use if place < len(cells))
        is_full = len(cells) >= width and filled > 0.8 * len(in_use)
        return count_named(cells[: 2 * width + 1000], named), is_full, -index

    index = max(range(len(rows)), key=rank)
    cells, end_line = rows[index]
    below = len(rows[index + 1][0]) if index + 1 < len(rows) else len(cells)
    while len(cells) > below and not cells[-1].strip():
        cells = cells[:-1]  # only the header ends in a delimiter
    agreement = (widths[width] * 1000 // len(rows)) * 1000 + min(width, 999) if width > 1 else 0
    return _Candidate(count_named(cells, named), agreement, delimiter, cells, end_line)


def scan(shape: Shape, pieces: Sequence[Piece]) -> tuple[str, list[str]]:
    """A table function over `pieces`, and the SQL of each column in it."""
    fields = [f"field{place}" for place in range(len(shape.names))]
    reader = f"""
        read_csv({path_list(pieces)}, auto_detect = false, header = false, compression = 'none',
            delim = {literal(shape.delimiter)}, quote = '"', escape = '"', new_line = '\\n',
            columns = {{{", ".join(f"{field}: 'varchar'" for field in fields)}}},
            max_line_size = {LINE_BYTES + 2}, buffer_size = {_buffer_size(pieces)},
            store_rejects = true, parallel = {not any(piece.serial for piece in pieces)})
    """
    return reader, fields


def _buffer_size(pieces: Sequence[Piece]) -> int:
    """Each thread takes part of a buffer. If that is under a row group, rows are copied twice."""
    longest = max(pieces, key=lambda piece: piece.lines)
    wanted = longest.path.stat().st_size * min(_ROWS_A_BUFFER / max(longest.lines, 1), 1)
    # At sizes that its threads cannot split evenly, DuckDB drops rows.
    sizes = [LINE_BYTES << power for power in range(2, 6)]
    return next((size for size in sizes if size >= wanted), sizes[-1])


def take_misfits(con: Connection) -> dict[str, list[Misfit]]:
    """What the last scan left out, by the name of the piece."""
    found = run(
        con,
        """
        select file_path, line, ltrim(any_value(csv_line), chr(10))[:2000],
            bool_or(error_type not in ('MISSING COLUMNS', 'TOO MANY COLUMNS'))
        from temp.reject_errors join temp.reject_scans using (scan_id, file_id)
        group by all order by all
        """,
    )
    run(con, "drop table temp.reject_errors; drop table temp.reject_scans")
    misfits: dict[str, list[Misfit]] = {}
    for path, *misfit in found:
        misfits.setdefault(Path(path).name, []).append(Misfit(*misfit))
    return misfits
