from pathlib import Path

import click

from liftwatch.commands._options import project_option
from liftwatch.commands._outcome import finish


@click.command()
@click.argument("file")
@project_option
def withdraw(file: str, folder: Path) -> None:
    """Take back a file that was loaded by mistake, and run without it.

    FILE is its path or its number in the `files` view.

    \b
    Example:
      liftwatch withdraw data/orders/staging.csv
    """
    from liftwatch.project import Project

    finish(Project(folder).withdraw(file))
