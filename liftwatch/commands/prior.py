"""`liftwatch prior learn`: a prior from the team's own past experiments."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from liftwatch.analysis.errors import LiftwatchError, UsageError
from liftwatch.commands._options import json_option, project_option
from liftwatch.terminal import progress

if TYPE_CHECKING:
    from liftwatch.storage.inspection.catalogue import Layout


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise click.BadParameter("name a text encoding, such as cp1251 or utf-16-le.") from None
    return name


def _columns(names: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in names.split(","))


def _condition(text: str) -> tuple[str, str]:
    column, equals, value = text.partition("=")
    if not (column and equals):
        raise click.BadParameter("write COLUMN=VALUE, as metric=purchase.")
    return column.strip(), value.strip()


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
@click.option("--experiment", metavar="COLUMN", help="The column that names each experiment.")
@click.option("--arm", metavar="COLUMN", help="The column that names each arm.")
@click.option("--units", type=_columns, metavar="COLUMN,...", help="The counts of units.")
@click.option("--converters", type=_columns, metavar="COLUMN,...", help="Those who converted.")
@click.option("--rate", type=_columns, metavar="COLUMN,...", help="Or their share of the units.")
@click.option("--split", type=_columns, metavar="COLUMN,...", help="Each arm's planned share.")
@click.option("--time", metavar="COLUMN", help="For running totals: the last row by it counts.")
@click.option(
    "--where", type=_condition, multiple=True, metavar="COLUMN=VALUE", help="Only these rows."
)
@click.option("--sheet", help="The catalogue's worksheet, if several have the columns.")
@click.option(
    "--encoding", type=_encoding, help="The catalogue's text encoding, if it is a rare one."
)
@project_option
@json_option
def learn(
    catalogue: Path | None,
    sheet: str | None,
    encoding: str | None,
    folder: Path,
    as_json: bool,
    **columns: Any,
) -> None:
    """Fit a prior to past experiments, and print the lines to paste.

    Learns from the project's concluded experiments, or from CATALOGUE: a file with one row for
    each arm and the columns experiment, arm, units, converters and perhaps split. The options
    name columns that are called otherwise. Where a row has its arms side by side, list a column
    for each, the control first. Include the experiments that lost or showed nothing.
    No project file is changed.

    \b
    Examples:
      liftwatch prior learn
      liftwatch prior learn past.csv
      liftwatch prior learn past.xlsx --experiment test --units views --converters clicks
      liftwatch prior learn wide.csv --units n_a,n_b --rate rate_a,rate_b --json
    """
    from liftwatch.analysis.priors import learning
    from liftwatch.analysis.priors.past import screen
    from liftwatch.commands import _prior_text
    from liftwatch.storage.inspection.catalogue import read_catalogue
    from liftwatch.storage.results.concluded import read_concluded

    given = {option: value for option, value in columns.items() if value}
    if given and not catalogue:
        raise UsageError(f"--{next(iter(given))} is for a catalogue; name its file too.")
    with progress("Reading experiments"):
        if catalogue:
            past = read_catalogue(catalogue, sheet, encoding, _layout(given))
        else:
            past = read_concluded(folder)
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


def _layout(given: dict[str, Any]) -> "Layout":
    from liftwatch.storage.inspection.catalogue import Layout

    keys: dict[str, Any] = given | {"where": dict(given.get("where", ()))}
    if "rate" in keys:
        if "converters" in keys:
            raise UsageError("give --converters or --rate, not both.")
        keys["converters"], keys["are_rates"] = keys.pop("rate"), True
    if len(keys.get("units", ())) > 1:
        keys.setdefault("arm", None)
    layout = Layout(**keys)
    if {len(layout.converters), len(layout.split or layout.units)} != {len(layout.units)}:
        raise UsageError("list as many columns for --converters, --rate or --split as for --units.")
    return layout
