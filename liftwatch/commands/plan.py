"""`liftwatch plan`: how a rule behaves on simulated experiments."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import liftwatch
from liftwatch.analysis.errors import UsageError
from liftwatch.commands._options import json_option, number, prior_option, project_option, share
from liftwatch.terminal import progress


def _count(least: int, most: int = 10**12) -> Callable[[str], int]:
    def count(text: str) -> int:
        value = number(least, most)(text)
        if not value.is_integer():
            raise click.BadParameter(f"{text!r} is not a whole number.")
        return int(value)

    return count


def _duration(text: str) -> object:
    from pydantic import TypeAdapter, ValidationError

    from liftwatch.analysis.keys import Duration

    try:
        return TypeAdapter(Duration).validate_python(text)
    except ValidationError:
        raise click.BadParameter("write a duration such as 12h, 7d or 2w.") from None


def _split(text: str) -> list[float]:
    return [number(1e-9, 10**12, " Write a split as 90,10.")(part) for part in text.split(",")]


@click.command()
@click.argument("experiment", required=False)
@click.option("--baseline", type=share(), help="Share of the control that converts or buys.")
@click.option(
    "--order-variation",
    type=number(0, 100),
    help="Plan for revenue, with orders whose standard deviation is this many times their mean.",
)
@click.option("--better", type=click.Choice(["higher", "lower"]), help="[default: higher]")
@click.option("--arms", type=_count(2), help="Control included. [default: 2]")
@click.option("--split", type=_split, metavar="90,10", help="Traffic per arm. [default: equal]")
@click.option("--traffic", type=number(0.001, 10**12), help="Units a day, over all arms.")
@click.option("--units", type=_count(1), help="Horizon in units. [default: 100,000]")
@click.option("--days", type=number(0.001, 10**5), help="Horizon in days; needs traffic.")
@click.option("--look-every", type=_count(1), help="Units between looks. [default: 1,000]")
@click.option("--lift", type=share(-1, 4), help="The true lift to try. [default: 10% better]")
@click.option("--detect", type=share(1e-4, 4), help="Only say how long a lift of this size takes.")
@prior_option
@click.option("--max-risk", type=share(1e-9), help="As in the rule.")
@click.option("--min-chance", type=share(0.5), help="As in the rule.")
@click.option("--min-units", type=_count(0), help="As in the rule.")
@click.option("--min-converters", type=_count(0), help="As in the rule.")
@click.option("--min-duration", type=_duration, metavar="7d", help="As in the rule; needs traffic.")
@click.option("--max-duration", type=_duration, metavar="8w", help="As in the rule; needs traffic.")
@click.option(
    "--false-ships", type=share(), help="Find thresholds at which fewer A/A tests than this ship."
)
@click.option("--runs", type=_count(1), default=2000, help="Per scenario. [default: 2,000]")
@click.option("--seed", type=_count(0), default=0, help="[default: 0]")
@json_option
@project_option
def plan(experiment: str | None, as_json: bool, folder: Path, **given: Any) -> None:
    """Simulate a rule: false ships, loss, time to decide.

    Before launch, describe the experiment with options; no project is needed. Or name a running
    EXPERIMENT to take its rule, baseline and traffic, which options then override.

    \b
    Examples:
      liftwatch plan --baseline 5% --traffic 4000 --days 28 --lift 8%
      liftwatch plan --baseline 2% --order-variation 1.5 --arms 3
      liftwatch plan checkout --detect 3%
      liftwatch plan checkout --false-ships 1%
    """
    from liftwatch.analysis.simulation.detection import detect
    from liftwatch.analysis.simulation.plan import make_plan
    from liftwatch.analysis.simulation.setting import Options, before_launch, of_experiment
    from liftwatch.commands import _plan_text

    lift, false_ships, seed, size = map(given.pop, ("lift", "false_ships", "seed", "detect"))
    if size and (lift is not None or false_ships or given["units"] or given["days"]):
        raise UsageError("--detect takes no --lift, --false-ships, --units or --days.")
    if experiment is None:
        setting = before_launch(Options(**given))
    else:
        project = liftwatch.Project(folder)
        design, looks = project.design(experiment), project.stored_looks(experiment)
        setting = of_experiment(design, *looks, Options(**given))
    if size:
        found = detect(setting, size, seed)
        text = _plan_text.detection(setting, found)
        click.echo(json.dumps(vars(found), indent=2) if as_json else text)
        return
    with progress("Simulating") as report:
        made = make_plan(setting, lift, false_ships, seed, lambda done: report(done, 1))
    click.echo(
        json.dumps(_plan_text.as_record(made), indent=2) if as_json else _plan_text.as_text(made)
    )
