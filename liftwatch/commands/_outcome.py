"""How the commands that run the pipeline end."""

from typing import TYPE_CHECKING

import click

from liftwatch.terminal import plain

if TYPE_CHECKING:
    from liftwatch.flows.requests import RunResult


def finish(result: "RunResult") -> None:
    """Prints what the run did, and exits with its status. Problems were logged as it ended."""
    if result.files:
        click.echo(
            f"Read {result.rows:,} rows from {result.files:,} file{'s' * (result.files > 1)}."
        )
    for name, change in result.updated.items():
        click.echo(plain(f"{name}: {change}"))
    for alert in result.alerts:
        click.echo("\n" + plain(f"Alert {alert['id']} ({alert['kind']})"))
        click.echo("\n".join(f"  {plain(line)}" for line in alert["message"].split("\n")))
    if not (result.files or result.updated or result.alerts or result.problems):
        click.echo("No new events.")
    if result.problems:
        raise click.exceptions.Exit(2 if result.misconfigured else 1)
