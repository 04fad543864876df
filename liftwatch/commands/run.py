from pathlib import Path

import click

import liftwatch
from liftwatch.commands._options import project_option
from liftwatch.commands._outcome import finish


@click.command()
@click.argument("experiments", nargs=-1, metavar="[EXPERIMENT]...")
@click.option(
    "--reread",
    multiple=True,
    metavar="SOURCE",
    help="Read this source's database from the start, which notices deleted rows.",
)
@project_option
def run(experiments: tuple[str, ...], reread: tuple[str, ...], folder: Path) -> None:
    """Take in new rows, update the looks, raise alerts and publish.

    \b
    Examples:
      liftwatch run
      liftwatch run checkout --project experiments/
      liftwatch run --reread orders
    """
    finish(liftwatch.Project(folder).run(*experiments, reread=reread))
