import json
import os
from pathlib import Path

import click

from liftwatch.commands._options import json_option, project_option


@click.command()
@click.argument("experiment", required=False)
@json_option
@project_option
def status(experiment: str | None, as_json: bool, folder: Path) -> None:
    """Show the verdicts, the estimates and what needs attention.

    Reads what the last run published. With EXPERIMENT it shows every metric and arm.

    \b
    Examples:
      liftwatch status
      liftwatch status checkout
      liftwatch status --json | jq '.[] | {experiment, verdict}'
    """
    from liftwatch.status.record import record
    from liftwatch.status.text import status_text
    from liftwatch.storage.results.overview import read_overviews
    from liftwatch.storage.results.query import open_results

    with open_results(folder) as results:
        overviews = read_overviews(results, experiment)
    if as_json:
        records = [record(overview) for overview in overviews]
        click.echo(json.dumps(records, indent=2, default=lambda time: f"{time.isoformat()}Z"))
    else:
        click.echo(status_text(overviews), color=False if os.environ.get("NO_COLOR") else None)
