"""An xlsx workbook's sheet as CSV, one record for each row of the sheet."""

import re
import zipfile
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from liftwatch.analysis.errors import nearest
from liftwatch.storage.events.columns import column_key
from liftwatch.storage.formats import limits
from liftwatch.storage.formats.delimited import count_named
from liftwatch.storage.formats.limits import MB, Refused
from liftwatch.storage.settings.tables import Source

if TYPE_CHECKING:
    import polars as pl
    from fastexcel import ExcelReader


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()


def as_csv(
    archive: zipfile.ZipFile, path: str, source: Source, named: Collection[str]
) -> Iterator[bytes]:
    import fastexcel

    _check_size(archive)
    sheet = source.sheet
    try:
        book = fastexcel.read_excel(path)
        cells = _cells(book, _sheet_named(book, sheet) if sheet else _sheet_with(book, named))
    except fastexcel.FastExcelError as error:
        raise Refused(f"it is a damaged workbook ({str(error).splitlines()[0]}).") from None
    if source.time and re.search(rb"date1904=[\"'](1|true)", archive.read("xl/workbook.xml")):
        _check_no_serials(cells, source.time)
    text = cells.write_csv(include_header=False).encode() if cells.width else b""
    return (text[start : start + MB] for start in range(0, len(text), MB))


def _check_size(archive: zipfile.ZipFile) -> None:
    """The reader takes memory for every cell up to the farthest, so measure before it starts."""
    members = archive.infolist()
    unpacked = sum(member.file_size for member in members)
    limits.check_unpacked(unpacked, sum(member.compress_size for member in members))
    if unpacked > limits.WORKBOOK_BYTES or any(
        _cells_spanned(archive, member) > limits.WORKBOOK_CELLS for member in members
    ):
        raise Refused(
            f"it is over the limit for a workbook, {limits.WORKBOOK_BYTES // MB:,} MB unpacked or "
            f"{limits.WORKBOOK_CELLS:,} cells up to a sheet's farthest. Save the table as CSV."
        )


def _cells_spanned(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    """Reading to the end also proves the size that the archive declares."""
    width, height, overlap = 26, 1000, b""
    with archive.open(member) as stream:
        while chunk := stream.read(MB):
            text, overlap = overlap + chunk, chunk[-32:]
            for letters in set(re.findall(rb" r=[\"']([A-Za-z]{2,7})\d", text)):
                column = sum((c - 64) * 26**place for place, c in enumerate(letters.upper()[::-1]))
                width = max(width, column)
            rows = set(re.findall(rb" r=[\"'][A-Za-z]*(\d{4,10})", text))
            height = max(height, *map(int, rows), 0)
    return width * height


def _check_no_serials(cells: "pl.DataFrame", time: str) -> None:
    for column in cells.get_columns():
        serials = column.filter(column.str.contains(r"^\d{5}([.,]\d+)?$"))
        if len(serials) and count_named(column.head(100).to_list(), [column_key(time)]):
            raise Refused(
                f'its {time} "{serials[0]}" is a bare count of days, and this workbook counts them '
                "from 1904, not from 1900 as most do. Format the column as dates."
            )


def _sheet_named(book: "ExcelReader", sheet: str) -> str:
    for name in book.sheet_names:
        if name.strip().lower() == sheet.lower():
            return name
    raise Refused(f'it has no sheet "{sheet}". {nearest(sheet, book.sheet_names)}')


def _sheet_with(book: "ExcelReader", named: Collection[str]) -> str:
    """The one sheet with the most of the named columns; with none named, the fullest."""
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    scores = {}
    for name in book.sheet_names:
        top = book.load_sheet(name, header_row=None, n_rows=100, dtypes="string")
        matches = max((count_named(row, named) for row in top.to_polars().rows()), default=0)
        scores[name] = matches, top.visible == "visible", top.width * top.total_height
    best = max(scores, key=lambda name: scores[name])
    alike = [name for name, score in scores.items() if score[:2] == scores[best][:2]]
    if scores[best][0] and len(alike) > 1:
        raise Refused(
            f'the sheets "{alike[0]}" and "{alike[1]}" both have the columns. '
            "Name one with the source's `sheet`."
        )
    return best


def _cells(book: "ExcelReader", sheet: str) -> "pl.DataFrame":
    import polars as pl

    loaded = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
    limits.check_columns(loaded.width)
    batch, errors = loaded.to_arrow_with_errors()
    failed: dict[int, list[int]] = {}
    for error in errors.errors if errors else []:
        if "Error(NA)" not in error.detail:  # #N/A says that there is no value
            failed.setdefault(error.offset_position[1], []).append(error.offset_position[0])
    columns = pl.DataFrame(batch).get_columns()
    for place, column in enumerate(columns):
        if place in failed:
            column = column.scatter(failed[place], "#ERROR")
        # A date cell comes as a time at midnight, and only its column tells it from one.
        times = column.filter(column.str.contains(r"^\d{4}-\d\d-\d\d \d\d:"))
        if len(times) and times.str.ends_with(" 00:00:00").all():
            column = column.str.strip_suffix(" 00:00:00")
        columns[place] = column
    return pl.DataFrame(columns)
