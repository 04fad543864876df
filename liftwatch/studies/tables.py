"""Each study's result as text: the setting, a table, and what the article found."""

from collections.abc import Sequence
from textwrap import fill

import numpy as np

from liftwatch.analysis import wording
from liftwatch.analysis.simulation import studies
from liftwatch.analysis.simulation.studies import NAIVE, Agreement, Curse, Errors, Rollercoaster
from liftwatch.terminal import table

_REVENUE = (
    f"The control earns ${studies.REVENUE_MEANS[0]:g} a landing from orders of about "
    f"${studies.MEAN_ORDER:,.0f}, and the treatment truly earns ${studies.REVENUE_DIFF:g} more."
)


def rates(pair: Sequence[float]) -> str:
    return " against ".join(map(wording.threshold, pair))


def dollars(value: float) -> str:
    return f"{value:+z.2f}" if np.isfinite(value) else wording.MISSING


def p_values(agreements: Sequence[Agreement]) -> str:
    rows = (
        [
            each.test,
            wording.count(each.units),
            rates(each.rates),
            f"{each.gap.mean():.4f}",
            f"{each.gap.max():.4f}",
        ]
        for each in agreements
    )
    return _page(
        "How far a one-sided p-value and the conjugate chance to win are from adding up to 1.",
        table(["test", "units", "true rates", "mean gap", "largest gap"], rows),
        "Trencseni finds that they add up to about 1, less well with few units or few converters. "
        "So with a flat prior a chance to win is a p-value under another name, and peeking fools "
        "it as easily.",
    )


def winners_curse(curses: Sequence[Curse]) -> str:
    rows = (
        [
            wording.count(curse.units),
            wording.chance(curse.winner.mean()),
            *(f"{times:.2f}×" for times in curse.overstatement.values()),
        ]
        for curse in curses
    )
    return _page(
        f"{wording.count(len(curses[0].diff))} experiments of {rates(studies.CURSE_RATES)}. For "
        "those that win a two-sided 5% test: the mean estimated difference over the true one.",
        table(["units an arm", "winners", *curses[0].overstatement], rows),
        "Decker finds 80% winners at 163,000, and naive figures of 1.13× and 2.76×.",
    )


def rollercoaster(ride: Rollercoaster) -> str:
    rows = (
        [
            wording.count(ride.units[look]),
            *(
                f"{dollars(e.diff[look, 0])} ({dollars(e.diff_low[look, 0])} to "
                f"{dollars(e.diff_high[look, 0])})"
                for e in ride.estimates.values()
            ),
        ]
        for look in (*range(9), *range(9, len(ride.units), 5))
    )
    dips = wording.listed([f"{share:.1%} ({name})" for name, share in ride.dips.items()])
    return _page(
        f"{_REVENUE} The estimated difference in dollars, with its 95% interval.",
        table(["units", *ride.estimates], rows),
        f"Like Decker's, this experiment was picked for showing a loss of ${-studies.DIP:g} or "
        f"more at some look from {studies.DIP_FROM:,} units on, and then recovering. Of all that "
        f"were simulated, the share that shows such a loss is {dips}.",
    )


def errors(filtered: Sequence[Errors]) -> str:
    rows = (
        [
            f"{each.kept} ({each.share:.0%})" if name == NAIVE else "",
            name,
            dollars(each.bias(name)),
            f"{each.squared_error(name):.2f}",
            f"{each.squared_error(name) / each.squared_error(NAIVE):.2f}",
        ]
        for each in filtered
        for name in each.diff
    )
    return _page(
        f"{wording.count(len(filtered[0].diff[NAIVE]))} experiments of "
        f"{studies.REVENUE_UNITS:,} units. {_REVENUE}",
        table(["experiments", "estimate", "bias", "squared error", "of naive"], rows),
        "Decker finds about half the naive squared error over all experiments. Keeping only "
        "winners pushes the naive bias above zero, and the shrunk bias toward it.",
    )


def _page(setting: str, figures: str, finding: str) -> str:
    return "\n\n".join((fill(setting, 80), figures, fill(finding, 80)))
