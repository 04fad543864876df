"""What the charts of one metric are filled with."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC
from typing import Any

from liftwatch.report.specs import Kind
from liftwatch.status import words
from liftwatch.storage.results.overview import Overview
from liftwatch.storage.results.series import Series

# The shares of the units from which on lifts, and intervals, stretch the axis.
_LIFTS_FROM, _INTERVALS_FROM = 0.01, 0.3
_MOST_WIDTHS = 2.5


@dataclass(frozen=True)
class Panel:
    series: list[dict[str, Any]]
    """Per treatment, as are the `titles`."""
    titles: list[dict[Kind, str]]
    alerts: list[dict[str, Any]]
    parameters: dict[str, Any]


def panel(overview: Overview, metric: str, series: Sequence[Series]) -> Panel:
    design, is_primary = overview.design, metric == overview.design.primary
    low, high = lift_range(series)
    max_risk = design.rule.max_risk if is_primary else design.guardrails.get(metric)
    risks = _known(series, ("risk", "control_regret"), _LIFTS_FROM)
    alerts = list(_alerts(overview))
    parameters = {
        "units_range": [0, max(series[0]["units"][-1:] + [alert["units"] for alert in alerts])],
        "date_range": _date_range([*series[0]["time"], *(alert["time"] for alert in alerts)]),
        "relative": overview.is_relative(metric),
        "several": len(series) > 1,
        "looks": overview.leader["look"],
        "low": low,
        "high": high,
        "most_risk": 1.5 * max(0.01, 2 * (max_risk or 0), *risks),
        "max_risk": max_risk,
        "min_chance": design.rule.min_chance if is_primary else None,
    }
    return Panel(
        series=[{"treatment": index, **each} for index, each in enumerate(series)],
        titles=[_titles(overview, metric, arm) for arm in design.arms[1:]],
        alerts=alerts,
        parameters=parameters,
    )


def lift_range(series: Sequence[Series]) -> tuple[float, float]:
    """Zero, the open look's intervals, and the swings that do not dwarf them."""
    lifts = ("naive", "shrunk")
    ends = [f"{lift}_{end}" for lift in lifts for end in ("low", "high")]
    now = [0, *_known(series, (*lifts, *ends), 1)]
    before = [*now, *_known(series, lifts, _LIFTS_FROM), *_known(series, ends, _INTERVALS_FROM)]
    reach = _MOST_WIDTHS * (max(now) - min(now)) or math.inf
    low, high = max(min(before), min(now) - reach), min(max(before), max(now) + reach)
    margin = 0.08 * (high - low) or 0.01
    return low - margin, high + margin


def _date_range(times: Sequence[float | None]) -> list[float]:
    """In milliseconds; the day up to it where there is only one time."""
    known = [1000 * time for time in times if time is not None] or [0]
    first, last = min(known), max(known)
    return [first if first < last else last - 86_400_000, last]


def _known(series: Sequence[Series], columns: Sequence[str], share: float) -> Iterator[float]:
    """The values at the looks that hold at least this share of the units."""
    for each in series:
        least = share * each["units"][-1]
        for column in columns:
            for units, value in zip(each["units"], each[column], strict=True):
                if value is not None and units >= least:
                    yield value


def _titles(overview: Overview, metric: str, arm: str) -> dict[Kind, str]:
    control, direction = overview.design.arms[0], words.direction(overview, metric)
    effect = "Lift" if overview.is_relative(metric) else "Difference per unit"
    return {
        "lift": f"{effect} in {metric}{direction}: {arm} against {control}",
        "risk": f"Risk of {arm} on {metric}",
        "chance": f"Chance that {arm} beats {control} on {metric}",
    }


def _alerts(overview: Overview) -> Iterator[dict[str, Any]]:
    for number, alert in enumerate(overview.alerts):
        yield {
            "number": number,
            "label": f"alert: {alert['kind'].replace('_', ' ')}",
            "units": alert["units"],
            "time": alert["as_of"] and alert["as_of"].replace(tzinfo=UTC).timestamp(),
        }
