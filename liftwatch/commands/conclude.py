from pathlib import Path

import click

import liftwatch
from liftwatch.commands._options import project_option
from liftwatch.terminal import plain


@click.command()
@click.argument("experiment")
@click.option("--shipped", metavar="ARM", help="The arm that everyone now gets, for `impact`.")
@click.option("--note", help="Why, for the `decisions` view.")
@click.option("--undo", is_flag=True, help="Reopen it; the next run catches up.")
@project_option
def conclude(
    experiment: str, shipped: str | None, note: str | None, undo: bool, folder: Path
) -> None:
    """Freeze a finished experiment, and end its alerts.

    Its results stay, even once it is taken out of the project file.

    \b
    Example:
      liftwatch conclude checkout --shipped new --note "Live from Monday"
    """
    liftwatch.Project(folder).conclude(experiment, shipped=shipped, note=note, undo=undo)
    click.echo(plain(f"{experiment} is {'open again' if undo else 'concluded'}."))
