from pathlib import Path

import click

import liftwatch
from liftwatch.commands._options import project_option
from liftwatch.commands._outcome import finish
from liftwatch.terminal import plain


@click.command()
@click.argument("file")
@click.option("--undo", is_flag=True, help="Read it again; it must still be on disk.")
@project_option
def withdraw(file: str, undo: bool, folder: Path) -> None:
    """Take back a file that was loaded by mistake, and run without it.

    FILE is its path or its number in the `files` view.

    \b
    Example:
      liftwatch withdraw data/orders/staging.csv
    """
    result = liftwatch.Project(folder).withdraw(file, undo=undo)
    click.echo(plain(f"{file} is {'let in again' if undo else 'withdrawn'}."))
    finish(result)
