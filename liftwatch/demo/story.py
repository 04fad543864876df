"""What the demo prints as its batches arrive."""

from collections.abc import Iterator, Sequence
from textwrap import fill

from click import style

from liftwatch.analysis import wording
from liftwatch.demo.files import BATCH_DAYS, TRUTHS
from liftwatch.status import words
from liftwatch.storage.results.overview import Overview
from liftwatch.terminal import table

STAR, REGULARS = "checkout", "refill"

_ROW = "  {:>3}  {:>6}  {:>10}  {:>11}  {:>13}  {}"
_BARS = "▁▂▃▄▅▆▇█"
_QUERY = "select look, units, naive_lift, shrunk_lift from trajectory"
_FILTER = f"where experiment = '{STAR}' and metric = 'bought' order by look"


def opening() -> str:
    truth = wording.threshold(TRUTHS[STAR].lifts["new"])
    return _paragraph(
        f"A simulated shop tests a new checkout, which truly wins {truth} more buyers. Its events "
        f"arrive in {len(BATCH_DAYS)} batches, and each goes through the Prefect flow."
    )


def header() -> str:
    names = ("day", "units", "naive lift", "shrunk lift", "chance to win", "verdict")
    return style(_ROW.format(*names), bold=True)


def batch(day: int, overview: Overview) -> str:
    effect = words.leading_effect(overview)
    return _ROW.format(
        day,
        wording.count(overview.experiment["units"]),
        effect.value("naive"),
        effect.value("shrunk"),
        wording.chance(effect.row.shrunk_prob),
        words.verdict(overview),
    )


def rollercoaster(naive: Sequence[float], shrunk: Sequence[float]) -> str:
    """Both lifts at every other look, as bars on one scale."""
    low, high = min(*naive, *shrunk), max(*naive, *shrunk)
    lines = ["Look by look, the naive lift swung, while the shrunk one waited for evidence:"]
    for name, lifts, colour in (("naive", naive, "yellow"), ("shrunk", shrunk, "blue")):
        heights = (round((lift - low) / (high - low) * (len(_BARS) - 1)) for lift in lifts[::2])
        bars = style("".join(_BARS[height] for height in heights), fg=colour)
        lines.append(f"  {name:6}  {bars}  {wording.interval(min(lifts), max(lifts))}")
    return "\n".join(lines)


def ending(overviews: Sequence[Overview]) -> Iterator[str]:
    [star] = (overview for overview in overviews if overview.name == STAR)
    for alert in star.standing_alerts:
        title = style(f"Once the choice was low-risk, alert {alert['id']} fired:", bold=True)
        yield "\n".join(
            [title, *(_paragraph(line, "  ") for line in alert["message"].splitlines())]
        )
    yield table(
        ["experiment", "verdict", "shrunk lift (95%)", "true lift"],
        (
            [
                overview.name,
                words.verdict(overview),
                effect.with_interval("shrunk"),
                wording.lift(truth.lifts[effect.row.arm])
                + f", not in {truth.broken_in}" * bool(truth.broken_in),
            ]
            for overview in overviews
            for effect, truth in [(words.leading_effect(overview), TRUTHS[overview.name])]
        ),
    )
    [regulars] = (overview for overview in overviews if overview.name == REGULARS)
    title = style(f"{REGULARS} has regulars, and a browser in which it is broken:", bold=True)
    told = (words.adjustment(regulars), words.reason(regulars))
    yield "\n".join([title, *(_paragraph(text, "  ") for text in told)])
    yield "This draw was picked to be vivid. `liftwatch study errors` shows the average."


def next_steps(quoted_folder: str) -> str:
    commands = [
        f"cd {quoted_folder}",
        f"liftwatch status {STAR}",
        "liftwatch report",
        f'liftwatch sql "{_QUERY}\n    {_FILTER}"',
    ]
    return "\n  ".join([style("Try next:", bold=True), *commands])


def _paragraph(text: str, margin: str = "") -> str:
    return fill(text, 80, initial_indent=margin, subsequent_indent=margin)
