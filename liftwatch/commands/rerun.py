import tomllib
from pathlib import Path
from typing import Any

import click

import liftwatch
from liftwatch.commands._options import project_option
from liftwatch.commands._outcome import finish


@click.command()
@click.argument("experiment")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="A setting to change.")
@click.option("--as", "name", metavar="NAME", help="Store the result as EXPERIMENT@NAME.")
@project_option
def rerun(experiment: str, changes: tuple[str, ...], name: str | None, folder: Path) -> None:
    """Rebuild one experiment from the stored events, or try a what-if.

    A what-if stands beside the original in SQL, follows new data, and raises no alerts.

    \b
    Examples:
      liftwatch rerun checkout
      liftwatch rerun checkout --set rule.max_risk=0.001 --as strict
      liftwatch rerun checkout --set 'prior={family="normal", sd=0.1}' --as wide
    """
    finish(liftwatch.Project(folder).rerun(experiment, set=dict(map(_setting, changes)), name=name))


def _setting(change: str) -> tuple[str, Any]:
    key, equals, value = change.partition("=")
    if not equals:
        raise click.BadParameter(f'write KEY=VALUE, not "{change}"', param_hint="--set")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:  # the shell has taken the quotes off a string
        return key.strip(), value.strip()
