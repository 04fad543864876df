"""`liftwatch study`: the figures of the two articles, from liftwatch's own estimates."""

from pathlib import Path
from typing import Any

import click

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.commands._options import IMAGES, output_file, prior_option, save_picture
from liftwatch.terminal import table

STUDIES = {
    "p-values": "p-value against chance to win: z-test and Fisher, few and many units",
    "winners-curse": "how far significant winners overstate their lift",
    "rollercoaster": "naive and shrunk revenue per landing, look by look",
    "errors": "error and bias over many such experiments, and among winners",
}


@click.command()
@click.argument("name", required=False, shell_complete=click.Choice(STUDIES).shell_complete)
@click.option(
    "--output",
    "-o",
    type=output_file(*IMAGES),
    metavar="FILE",
    help="The picture: .png, .svg or .pdf (default: NAME.png).",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Another draw (default: 0).")
@prior_option
def study(name: str | None, output: Path | None, seed: int, prior: Any) -> None:
    """Reproduce a figure of the two articles.

    Prints a table and saves a picture. Without NAME, lists the studies. A --prior is shown
    beside Normal(0, 0.1²) and the default prior.

    \b
    Examples:
      liftwatch study winners-curse
      liftwatch study rollercoaster --seed 7 --output ride.svg
      liftwatch study errors --prior 'sd = 0.2'
    """
    if name is None:
        click.echo(table(["study", "shows"], STUDIES.items()))
        return
    if name not in STUDIES:
        raise UsageError(f"there is no study {name!r}. {nearest(name, STUDIES)}")
    if prior and name == "p-values":
        raise UsageError("p-values uses the conjugate estimate, which --prior does not change.")

    from numpy.random import default_rng

    from liftwatch.analysis.simulation import studies
    from liftwatch.studies import charts, tables

    rng = default_rng(seed)
    priors = studies.PRIORS | ({"shrunk, yours": prior} if prior else {})
    match name:
        case "p-values":
            agreements = studies.p_value_against_prob(rng)
            text, chart = tables.p_values(agreements), charts.p_values(agreements)
        case "winners-curse":
            curses = studies.winners_curse(rng, priors)
            text, chart = tables.winners_curse(curses), charts.winners_curse(curses)
        case "rollercoaster":
            ride = studies.rollercoaster(rng, priors)
            text, chart = tables.rollercoaster(ride), charts.rollercoaster(ride)
        case _:
            errors = studies.revenue_errors(rng, priors)
            text, chart = tables.errors(errors), charts.errors(errors)
    click.echo(text)
    save_picture(chart, output := output or Path(f"{name}.png"))
    click.echo(f"\nSaved the picture as {output}", err=True)
