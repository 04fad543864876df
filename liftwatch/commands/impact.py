import json
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import click

from liftwatch.analysis import wording
from liftwatch.commands._options import json_option, project_option
from liftwatch.terminal import table


@click.command()
@click.option("--since", type=click.DateTime(["%Y-%m-%d"]), help="Only those concluded from then.")
@json_option
@project_option
def impact(since: datetime | None, as_json: bool, folder: Path) -> None:
    """Add up the effects of what was shipped, for each metric.

    Winners' naive lifts are overstated, so their sum is too. The shrunk sum is the one to report.

    \b
    Examples:
      liftwatch conclude checkout --shipped new
      liftwatch impact --since 2026-01-01
    """
    from liftwatch.storage.results.query import open_results
    from liftwatch.storage.results.shipped import read_impacts

    with open_results(folder) as results:
        found = read_impacts(results, since)
    if as_json:
        click.echo(json.dumps(list(map(asdict, found)), indent=2))
    elif not found:
        click.echo("No treatment is on record. Add one: liftwatch conclude NAME --shipped ARM")
    else:
        rows = (
            [f"{each.metric}, {size}", str(each.experiments)]
            + [
                wording.with_interval(s[0], s[1], s[2], word) if s else wording.MISSING
                for s in sums
            ]
            for each in found
            for size, word, sums in (
                ("lift", wording.lift, (each.shrunk_lift, each.naive_lift)),
                ("difference", wording.difference, (each.shrunk_diff, each.naive_diff)),
            )
        )
        click.echo(table(["metric", "shipped", "shrunk sum (95%)", "naive sum (95%)"], rows))
