from pathlib import Path
from typing import TYPE_CHECKING

import click

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.commands._options import project_option
from liftwatch.terminal import plain, progress, table

if TYPE_CHECKING:
    from liftwatch.storage.inspection.rehearsal import Rehearsal

_ARMS_SHOWN = 12


@click.command()
@project_option
def check(folder: Path) -> None:
    """Check the project file against the sources, changing nothing.

    Lists every mistake with its place and remedy, and shows what a run would read.

    \b
    Example:
      liftwatch check
    """
    from liftwatch.flows.check import check_project
    from liftwatch.storage.settings.project_file import refusal

    with progress("Checking"):
        found, unset = check_project(folder)
    _print_reading(found)
    for name, variables in unset.items():
        click.echo(plain(f'Channel "{name}" needs {" and ".join(variables)} in the environment.'))
    for problem in found.refused:
        click.echo(f"Error: {plain(problem)}", err=True)
    if found.mistakes:
        raise refusal(folder, found.mistakes)
    if found.refused:
        raise LiftwatchError("a run would refuse what is named above, and load the rest.")
    click.echo("\nNo mistakes found.")


def _print_reading(found: "Rehearsal") -> None:
    if found.sources:
        header = ["source", "files", "to read", "rows to read", "rows in all", "from", "to"]
        rows = [
            [
                row["source"],
                *(f"{row[key]:,}" for key in ("files", "new_files", "new_rows", "rows")),
                *(f"{row[key]:%Y-%m-%d %H:%M}" if row[key] else "" for key in ("first", "last")),
            ]
            for row in found.sources
        ]
        click.echo(table(header, rows) + "\n")
    for row in found.sources:
        if row["rows"] and row["has_path"] and not row["files"]:
            click.echo(plain(f"The `path` of {row['source']} matches no file now; is it right?"))
    if found.skipped:
        path, why = min(found.skipped.items())
        click.echo(plain(f"Skipped: {len(found.skipped):,}, such as {path} ({why})"))
    for name, labels in found.exposures.items():
        sizes = ", ".join(f"{arm} {n:,}" for arm, n in sorted(labels.items())[:_ARMS_SHOWN])
        click.echo(plain(f"Rows of {name} by arm: {sizes or 'none'}"))
    for row in found.set_aside:
        first = f"{row['path']}:{row['line']}" + (f": {row['detail']}" if row["detail"] else "")
        count = f"{row['rows']:,} {row['reason']}"
        click.echo(plain(f"Set aside from {row['source']}: {count}, the first at {first}"))
