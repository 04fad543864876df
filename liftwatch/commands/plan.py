"""`liftwatch plan`: how a rule behaves on simulated experiments."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from liftwatch.analysis.design import MAX_ARMS
from liftwatch.commands._options import json_option, prior_option, project_option
from liftwatch.terminal import progress


def _number(least: float, most: float, hint: str = "") -> Callable[[str], float]:
    """An option type that also reads 5%, 100,000 and 1e5."""

    def number(text: str) -> float:
        digits = str(text).strip().replace("%", "e-2")
        if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", digits):
            digits = digits.replace(",", "")
        with suppress(ValueError):
            if least <= float(digits) <= most:
                return float(digits)
        raise click.BadParameter(f"{text!r} is not a number from {least:,} to {most:,}.{hint}")

    return number


def _share(least: float = 1e-6, most: float = 0.999999) -> Callable[[str], float]:
    return _number(least, most, " Write 5% or 0.05 for five percent.")


def _count(least: int, most: int = 10**12) -> Callable[[str], int]:
    def number(text: str) -> int:
        value = _number(least, most)(text)
        if not value.is_integer():
            raise click.BadParameter(f"{text!r} is not a whole number.")
        return int(value)

    return number


@click.command()
@click.argument("experiment", required=False)
@click.option("--baseline", type=_share(), help="Share of the control that converts or buys.")
@click.option(
    "--order-variation",
    type=_number(0, 100),
    help="Plan for revenue, with orders whose standard deviation is this many times their mean.",
)
@click.option("--better", type=click.Choice(["higher", "lower"]), help="[default: higher]")
@click.option("--arms", type=_count(2, MAX_ARMS), help="Control included. [default: 2]")
@click.option("--split", metavar="90,10", help="Traffic per arm. [default: equal]")
@click.option("--traffic", type=_number(0.001, 10**12), help="Units a day, over all arms.")
@click.option("--units", type=_count(1), help="Horizon in units. [default: 100,000]")
@click.option("--days", type=_number(0.001, 10**5), help="Horizon in days; needs traffic.")
@click.option("--look-every", type=_count(1), help="Units between looks. [default: 1,000]")
@click.option("--lift", type=_share(-1, 4), help="The true lift to try. [default: 10% better]")
@prior_option
@click.option("--max-risk", type=_share(1e-9), help="As in the rule.")
@click.option("--min-chance", type=_share(0.5), help="As in the rule.")
@click.option("--min-units", type=_count(0), help="As in the rule.")
@click.option("--min-converters", type=_count(0), help="As in the rule.")
@click.option("--min-duration", metavar="7d", help="As in the rule; needs traffic.")
@click.option("--max-duration", metavar="8w", help="As in the rule; needs traffic.")
@click.option(
    "--false-ships", type=_share(), help="Find thresholds at which fewer A/A tests than this ship."
)
@click.option("--runs", type=_count(1), default=2000, help="Per scenario. [default: 2,000]")
@click.option("--seed", type=_count(0), default=0, help="[default: 0]")
@json_option
@project_option
def plan(
    experiment: str | None,
    lift: float | None,
    false_ships: float | None,
    seed: int,
    as_json: bool,
    folder: Path,
    **options: Any,
) -> None:
    """Simulate a rule: false ships, loss, time to decide.

    Before launch, describe the experiment with options; no project is needed. Or name a running
    EXPERIMENT to take its rule, baseline and traffic, which options then override.

    \b
    Examples:
      liftwatch plan --baseline 5% --traffic 4000 --days 28 --lift 8%
      liftwatch plan --baseline 2% --order-variation 1.5 --arms 3
      liftwatch plan checkout --false-ships 1%
    """
    from liftwatch.analysis.simulation.plan import make_plan
    from liftwatch.commands._plan_setting import Options, before_launch, default_lift, of_experiment
    from liftwatch.commands._plan_summary import Summary

    if experiment is None:
        setting, notes = before_launch(Options(**options))
    else:
        setting, notes = of_experiment(folder, experiment, Options(**options))
    if lift is None:
        lift = default_lift(setting)
    with progress("Simulating") as report:
        result = make_plan(setting, lift, false_ships, seed, lambda share: report(share, 1))
    summary = Summary(setting, lift, false_ships, seed, result, notes)
    click.echo(json.dumps(summary.as_json(), indent=2) if as_json else summary.as_text())
