from pathlib import Path

import click

import liftwatch
from liftwatch.commands._options import project_option
from liftwatch.commands._outcome import finish


@click.command()
@click.argument("experiments", nargs=-1, metavar="[EXPERIMENT]...")
@project_option
def run(experiments: tuple[str, ...], folder: Path) -> None:
    """Take in new files, update the looks, raise alerts and publish.

    \b
    Examples:
      liftwatch run
      liftwatch run checkout --project experiments/
    """
    finish(liftwatch.Project(folder).run(*experiments))
