"""SQL that reads staged pieces as trimmed text, and the way back from a row to its line."""

from collections.abc import Iterator, Sequence

from liftwatch.storage.columns import text_column
from liftwatch.storage.reading import delimited, json_lines, typed
from liftwatch.storage.reading.shape import Piece, Shape

_SCANS = {"csv": delimited.scan, "json": json_lines.scan, "parquet": typed.scan}
_PADDING = r"[\s\pZ\x00\x{200b}\x{feff}]+"


def texts(shape: Shape, pieces: Sequence[Piece]) -> str:
    """A query for `piece`, the index into `pieces`, and the text column of each named column."""
    relation, values = _SCANS[shape.format](shape, pieces)
    by_column: dict[str, list[str]] = {}
    for name, value in zip(shape.names, values, strict=True):
        if name:
            by_column.setdefault(text_column(name), []).append(value)
    raw = "".join(f", coalesce({', '.join(found)}) as {name}" for name, found in by_column.items())
    clean = "".join(f", {_trimmed(name)} as {name}" for name in by_column)
    return f"select piece {clean} from (select file_index::integer as piece {raw} from {relation})"


def _trimmed(text: str) -> str:
    """The tests cost a tenth of the trimming, which clean text is spared."""
    return f"""if(
        {text} < '!' or strlen({text}) <> length({text}) or suffix({text}, ' ')
            or suffix({text}, chr(9)) or suffix({text}, chr(10)) or suffix({text}, chr(0)),
        nullif(nfc_normalize(regexp_replace({text}, '^{_PADDING}|{_PADDING}$', '', 'g')), ''),
        {text})"""


def is_regular(shape: Shape, piece: Piece, records: int) -> bool:
    """Whether each record is one line. In typed tables, lines are numbered as rows."""
    return piece.lines == records or (shape.typed and shape.format != "json")


def locate(
    shape: Shape, piece: Piece, rows: int, misfits: Sequence[int]
) -> tuple[dict[int, int], list[int]]:
    """The lines of a piece's `rows`, and those of its `misfits`, which are record numbers.

    The first gives the line of a row by its position from 0, wherever that line does not follow
    on from the row before.
    """
    first = piece.first_line
    if is_regular(shape, piece, rows + len(misfits)):
        after = {record - count: first + record for count, record in enumerate(misfits, start=1)}
        return {0: first} | after, [first + record - 1 for record in misfits]
    anchors, lines, left_out = {}, [], set(misfits)
    position, expected = 0, None
    for record, (line, is_row) in enumerate(_record_starts(shape, piece), start=1):
        if record in left_out:
            lines.append(line)
        elif is_row:
            if line != expected:
                anchors[position] = line
            position, expected = position + 1, line + 1
    return anchors, lines


def _record_starts(shape: Shape, piece: Piece) -> Iterator[tuple[int, bool]]:
    with piece.path.open("rb") as file:
        if shape.format == "json":
            yield from enumerate((not line.isspace() for line in file), start=piece.first_line)
            return
        before = 0
        for cells, last_line in delimited.records(file, shape.delimiter):
            yield piece.first_line + before, bool(cells) or len(shape.names) == 1
            before = last_line
