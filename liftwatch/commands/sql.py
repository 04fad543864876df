import csv
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from liftwatch.commands._options import project_option
from liftwatch.terminal import plain, table

Cells = Sequence[str | None]

_NUMERIC = re.compile(r"\w*INT(EGER)?|INTERVAL|DOUBLE|FLOAT|DECIMAL\([\d, ]+\)")
_RAW_IN_JSON = re.compile(r"[\x7f-\x9f]")
"""The control characters that JSON need not escape."""


@click.command()
@click.argument("query")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table")
@project_option
def sql(query: str, form: str, folder: Path) -> None:
    """Run a read-only query on the results.

    \b
    Examples:
      liftwatch sql "select experiment, arm, shrunk_lift, verdict from latest"
      liftwatch sql "from trajectory" --format csv > trajectory.csv
      liftwatch sql "select view_name, comment from duckdb_views() where not internal"
    """
    from liftwatch.storage.interrupts import in_a_thread

    in_a_thread(lambda: _answer(query, form, folder))


def _answer(query: str, form: str, folder: Path) -> None:
    from liftwatch.storage.results.query import open_results

    with open_results(folder) as results:
        if form == "json":
            text = "[" + ",\n ".join(results.json(query)) + "]"
            click.echo(_RAW_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text))
        else:
            (_write_csv if form == "csv" else _write_table)(*results.text(query))


def _write_table(names: list[str], types: list[str], rows: Iterable[Cells]) -> None:
    def shown(cell: str | None, kind: str) -> str:
        if cell is None or kind not in ("DOUBLE", "FLOAT"):
            return cell or ""
        number = float(cell)
        return format(number, ".2f" if 1e4 <= abs(number) < 1e15 else ".6g")

    click.echo(table(names, (list(map(shown, row, types)) for row in rows)))


def _write_csv(names: list[str], types: list[str], rows: Iterable[Cells]) -> None:
    texts = [index for index, kind in enumerate(types) if not _NUMERIC.fullmatch(kind)]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    safe = _for_terminal if sys.stdout.isatty() else _no_formula
    writer.writerow(map(safe, names))
    for row in rows:
        cells = list(row)
        for index in texts:
            cells[index] = safe(cells[index])
        writer.writerow(cells)


def _for_terminal(text: str | None) -> str | None:
    """A file or a pipe gets control characters as they are, since they are data."""
    return _no_formula(text and plain(text))


def _no_formula(text: str | None) -> str | None:
    """A leading apostrophe makes a spreadsheet show as text what it would otherwise run."""
    return f"'{text}" if text and text.lstrip(" ")[:1] in tuple("=+-@\t\r\n") else text
