import csv
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from liftwatch.commands._options import project_option
from liftwatch.terminal import table

Cells = Sequence[str | None]

_NUMERIC = ("INT", "DOUBLE", "FLOAT", "DECIMAL")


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
            click.echo("[" + ",\n ".join(results.json(query)) + "]")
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
    texts = [index for index, kind in enumerate(types) if not any(n in kind for n in _NUMERIC)]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_no_formula, names))
    for row in rows:
        cells = list(row)
        for index in texts:
            cells[index] = _no_formula(cells[index])
        writer.writerow(cells)


def _no_formula(text: str | None) -> str | None:
    """A leading apostrophe makes a spreadsheet show as text what it would otherwise run."""
    return f"'{text}" if text and text.lstrip(" ")[:1] in tuple("=+-@\t\r\n") else text
