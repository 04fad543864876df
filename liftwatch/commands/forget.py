from pathlib import Path

import click

import liftwatch
from liftwatch.commands._options import project_option
from liftwatch.terminal import plain


@click.command()
@click.argument("what_if", metavar="EXPERIMENT@NAME")
@project_option
def forget(what_if: str, folder: Path) -> None:
    """Remove a what-if.

    \b
    Example:
      liftwatch forget checkout@strict
    """
    liftwatch.Project(folder).forget(what_if)
    click.echo(plain(f"{what_if} is removed."))
