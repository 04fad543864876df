from pathlib import Path
from typing import Literal

import click

import liftwatch
from liftwatch.analysis import wording
from liftwatch.commands._options import project_option
from liftwatch.commands._outcome import finish
from liftwatch.terminal import plain

_NAMED = 20


@click.command()
@click.argument("units", nargs=-1, required=True, metavar="UNIT...")
@click.option(
    "--as",
    "kind",
    type=click.Choice(["unit", "alias"]),
    help="What the ids are, where a number could be either.",
)
@project_option
def erase(units: tuple[str, ...], kind: Literal["unit", "alias"] | None, folder: Path) -> None:
    """Remove these units' rows for good, under their aliases too, and run without them.

    They stay out when their rows come again. This cannot be undone.

    \b
    Examples:
      liftwatch erase u1042 u2311
      xargs liftwatch erase < requests.txt
    """
    from liftwatch.flows import manage

    project = liftwatch.Project(folder)
    erased = manage.erase(project.folder, units, kind)
    counts = [f'{rows:,} row{"s" * (rows > 1)} of "{name}"' for name, rows in erased.rows.items()]
    if counts:
        click.echo(plain(f"Erased {wording.listed(counts)}."))
    for ids, sentence in (
        (erased.linked, "Erased with them, as linked ids: {}."),
        (erased.staying, "Not erased: {}, linked to an erased alias. Erase them too if need be."),
        (erased.unseen, "No stored row has {}. Any that comes later is kept out."),
    ):
        if ids:
            some = ids[:_NAMED] + [f"{len(ids) - _NAMED:,} more"] * (len(ids) > _NAMED)
            click.echo(plain(sentence.format(wording.listed(some))))
    finish(manage.with_leftovers(project.run(), erased))
