"""`liftwatch plan`: how a rule behaves on simulated experiments."""

import json
import math
import re
from pathlib import Path
from typing import Any

import click

from liftwatch.analysis.design import MAX_ARMS
from liftwatch.commands._options import json_option, prior_option, project_option
from liftwatch.terminal import progress


class Number(click.ParamType):
    """A number strictly between two bounds. Where it is a share, 5% and 0.05 are the same."""

    def __init__(self, above: float, below: float, name: str = "share") -> None:
        self.above, self.below, self.name = above, below, name

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = str(value).strip()
        try:
            number = float(f"{text[:-1]}e-2" if text.endswith("%") else text)
        except ValueError:
            number = math.nan
        if not self.above < number < self.below:
            hint = " Write 5% or 0.05 for five percent." if self.name == "share" else ""
            bounds = f"above {self.above:,.10g} and below {self.below:,.10g}"
            self.fail(f"{text!r} is not a number {bounds}.{hint}", param, ctx)
        return number


class Count(Number):
    """A whole number, which may be written 100,000 or 1e5."""

    def __init__(self, least: int, most: int = 10**12 - 1) -> None:
        super().__init__(least - 1, most + 1, "n")

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        number = super().convert(re.sub(r",(?=\d{3}\b)", "", str(value)), param, ctx)
        if not number.is_integer():
            self.fail(f"{value!r} is not a whole number.", param, ctx)
        return int(number)


@click.command()
@click.argument("experiment", required=False)
@click.option("--baseline", type=Number(1e-9, 1), help="Share of the control that converts.")
@click.option(
    "--order-variation",
    type=Number(-1e-9, 100, "ratio"),
    help="Plan for revenue, with orders whose standard deviation is this many times their mean.",
)
@click.option("--better", type=click.Choice(["higher", "lower"]), help="[default: higher]")
@click.option("--arms", type=Count(2, MAX_ARMS), help="Control included. [default: 2]")
@click.option("--split", metavar="90,10", help="Traffic per arm. [default: equal]")
@click.option("--traffic", type=Number(1e-3, 1e12, "units"), help="Units a day, over all arms.")
@click.option("--units", type=Count(1), help="Horizon in units. [default: 100,000]")
@click.option("--days", type=Number(0, 1e5, "days"), help="Horizon in days; needs traffic.")
@click.option("--look-every", type=Count(1), help="Units a look. [default: 1,000]")
@click.option("--lift", type=Number(-1, 1000), help="True lift to try. [default: 10% better]")
@prior_option
@click.option("--max-risk", type=Number(0, 1), help="As in the rule.")
@click.option("--min-chance", type=Number(0.5 - 1e-12, 1), help="As in the rule.")
@click.option("--min-units", type=Count(0), help="As in the rule.")
@click.option("--min-converters", type=Count(0), help="As in the rule.")
@click.option("--min-duration", metavar="7d", help="As in the rule; needs traffic.")
@click.option(
    "--false-ships",
    type=Number(1e-9, 1),
    help="Find the thresholds at which under this share of A/A tests ship.",
)
@click.option("--runs", type=Count(1), default=2000, help="Per scenario. [default: 2,000]")
@click.option("--seed", type=Count(0), default=0, help="[default: 0]")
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
    from liftwatch.analysis.planning import make_plan
    from liftwatch.commands import _plan_setting as plan_setting
    from liftwatch.commands._plan_summary import Summary

    given = plan_setting.Options(**options)
    if experiment is None:
        setting, notes = plan_setting.before_launch(given)
    else:
        setting, notes = plan_setting.of_experiment(folder, experiment, given)
    if lift is None:
        lift = plan_setting.default_lift(setting)
    with progress("Simulating") as report:
        result = make_plan(setting, lift, false_ships, seed, lambda share: report(share, 1))
    summary = Summary(setting, lift, false_ships, seed, result, notes)
    click.echo(json.dumps(summary.as_json(), indent=2) if as_json else summary.as_text())
