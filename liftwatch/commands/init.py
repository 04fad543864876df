from pathlib import Path

import click

from liftwatch.analysis.errors import UsageError
from liftwatch.commands._options import project_option
from liftwatch.terminal import plain, progress


@click.command()
@click.argument("given", nargs=-1, required=True, metavar="FILE_OR_URL...")
@click.option("--unit", multiple=True, metavar="COLUMN", help="The id that arms were assigned by.")
@click.option("--arm", multiple=True, metavar="COLUMN", help="The arm that each unit saw.")
@click.option("--time", multiple=True, metavar="COLUMN", help="When each row happened.")
@click.option("--table", multiple=True, metavar="NAME", help="Only these tables of the database.")
@project_option
def init(
    given: tuple[str, ...],
    unit: tuple[str, ...],
    arm: tuple[str, ...],
    time: tuple[str, ...],
    table: tuple[str, ...],
    folder: Path,
) -> None:
    """Draft liftwatch.toml from your own files or database.

    Give the file that says who saw which arm, any files of outcomes, and any that links two kinds
    of id. Folders, globs and a database's URL work too. Where it cannot tell a column's meaning,
    it asks for an option; repeat one where files differ in their names. An existing project file
    is never overwritten.

    \b
    Examples:
      liftwatch init results.csv
      liftwatch init assignments/ orders.parquet --unit account_id
      liftwatch init '${WAREHOUSE_URL}' --table assignments --table orders
    """
    from liftwatch.init.columns import Chosen
    from liftwatch.init.draft import draft
    from liftwatch.init.keys.writing import as_toml
    from liftwatch.init.origins import profiles_of
    from liftwatch.storage import layout

    target = layout.project_file(folder)
    if target.exists():
        raise UsageError(
            f"{target} exists already. Edit it, or name another folder with --project."
        )
    notes: list[str] = []
    with progress("Reading"):
        drafted = draft(profiles_of(folder, given, table, notes), Chosen(unit, arm, time))
    folder.mkdir(parents=True, exist_ok=True)
    with target.open("x", encoding="utf-8") as out:
        out.write(as_toml(drafted.tables))

    click.echo(f"Wrote {target}.")
    for heading, items in {
        "Guessed:": drafted.guessed,
        "Check that:": notes + drafted.to_check,
    }.items():
        click.echo(f"\n{heading}")
        click.echo("\n".join(f"  - {plain(item)}" for item in dict.fromkeys(items)))
    click.echo("\nThen: liftwatch check, liftwatch run, liftwatch status, liftwatch report")
