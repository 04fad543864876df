"""`liftwatch prior learn`: a prior from the team's own past experiments."""

import json
from pathlib import Path

import click

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.commands._options import json_option, project_option
from liftwatch.terminal import progress


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise click.BadParameter("name a text encoding, such as cp1251 or utf-16-le.") from None
    return name


@click.group()
def prior() -> None:
    """Learn a prior from past experiments.

    \b
    Examples:
      liftwatch prior learn            from the project's concluded experiments
      liftwatch prior learn past.csv   from a catalogue
    """


@prior.command()
@click.argument(
    "catalogue", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.option("--sheet", help="The catalogue's worksheet, if several have the columns.")
@click.option(
    "--encoding", type=_encoding, help="The catalogue's text encoding, if it is a rare one."
)
@project_option
@json_option
def learn(
    catalogue: Path | None, sheet: str | None, encoding: str | None, folder: Path, as_json: bool
) -> None:
    """Fit a prior to past experiments, and print the lines to paste.

    Learns from the project's concluded experiments, or from CATALOGUE: a file with one row for
    each arm and the columns experiment, arm, units and converters. An optional column, split,
    holds each arm's planned share. Include the experiments that lost or showed nothing.
    No project file is changed.

    \b
    Examples:
      liftwatch prior learn
      liftwatch prior learn past.csv
      liftwatch prior learn past.xlsx --json
    """
    from liftwatch.analysis.priors import learning
    from liftwatch.analysis.priors.past import screen
    from liftwatch.commands import _prior_text
    from liftwatch.storage.inspection.catalogue import read_catalogue
    from liftwatch.storage.results.concluded import read_concluded

    with progress("Reading experiments"):
        past = read_catalogue(catalogue, sheet, encoding) if catalogue else read_concluded(folder)
    screening = screen(past)
    remarks = _prior_text.remarks(screening)
    if not screening.kept:
        raise LiftwatchError("\n".join(["no experiment is fit to learn from.", *remarks]))
    with progress("Weighing experiments") as report:
        learned = learning.learn(screening.kept, report)
    if as_json:
        click.echo(json.dumps(_prior_text.prior_table(learned.prior)))
        for remark in remarks:
            click.echo(remark, err=True)
    else:
        click.echo(_prior_text.account(learned, screening))
