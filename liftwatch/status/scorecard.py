"""One line for each metric, and what a winner is worth, for `status` and the report."""

from typing import Literal, NamedTuple

from liftwatch.analysis import wording
from liftwatch.analysis.decision.movement import has_moved
from liftwatch.analysis.decision.open_look import Effect
from liftwatch.storage.results.overview import Overview

_DAYS_A_MONTH = 30


class Score(NamedTuple):
    metric: str
    effect: Effect
    judged: Literal["better", "worse", "unclear"]


def scores(overview: Overview) -> list[Score]:
    """Of the leading treatment."""
    look, found = overview.look, []
    for metric in overview.metrics:
        row = look.row(metric, look.leader.arm)
        is_clear = look.verdict not in ("invalid", "collecting") and has_moved(look.design, row)
        side: Literal["better", "worse"] = "better" if row.shrunk_prob > 0.5 else "worse"
        found.append(Score(metric, look.effect(row), side if is_clear else "unclear"))
    return found


def worth(overview: Overview) -> str:
    """From the difference, which holds better than a lift as units age. Empty but for `ship`."""
    look, metric = overview.look, overview.design.primary
    is_per_unit = len(overview.definition.experiment.values[metric]) == 1
    value, low, high = Effect(look.leader, relative=False).numbers("shrunk")
    if not (look.verdict == "ship" and is_per_unit and overview.pace and value and low and high):
        return ""
    units = float(f"{_DAYS_A_MONTH * overview.pace:.2g}")
    total = wording.with_interval(units * value, units * low, units * high, _roughly)
    noun = "converters" if look.design.models[metric].kind.ceiling == 1 else f"of {metric}"
    return f"{total} {noun} a month, at the recent {wording.count(units)} new units a month."


def _roughly(value: float | None) -> str:
    return wording.difference(value and float(f"{value:.3g}"))
