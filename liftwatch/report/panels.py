"""What the charts of one metric and treatment are filled with."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC
from typing import Any

from liftwatch.analysis.wording.alerts import direction
from liftwatch.report.specs import Kind
from liftwatch.storage.results.overview import Overview
from liftwatch.storage.results.series import Series

# The shares of the units from which on lifts, and intervals, stretch the axis.
_LIFTS_FROM, _INTERVALS_FROM = 0.01, 0.3
_MOST_WIDTHS = 1.5


@dataclass(frozen=True)
class Panel:
    series: dict[str, Any]
    titles: dict[Kind, str]
    alerts: list[dict[str, Any]]
    parameters: dict[str, Any]


def panels(overview: Overview, metric: str, series: Sequence[Series]) -> list[Panel]:
    """One for each treatment."""
    return [
        Panel(
            series={"treatment": index, **looks},
            titles=_titles(overview, metric, arm),
            alerts=(alerts := _alerts(overview, arm)),
            parameters=_settings(overview, metric) | _ranges(looks, alerts),
        )
        for index, (arm, looks) in enumerate(zip(overview.design.arms[1:], series, strict=True))
    ]


def _settings(overview: Overview, metric: str) -> dict[str, Any]:
    design, is_primary = overview.design, metric == overview.design.primary
    return {
        "relative": overview.look.is_relative(metric),
        "several": len(design.arms) > 2,
        "max_risk": design.rule.max_risk if is_primary else design.guardrails.get(metric),
        "min_chance": design.rule.min_chance if is_primary else None,
    }


def _ranges(looks: Series, alerts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    return {
        "looks": looks["look"][-1],
        "units_range": [0, 1.01 * max(looks["units"] + [each["units"] for each in alerts])],
        "date_range": _date_range(looks["time"] + [alert["time"] for alert in alerts]),
        "lift_range": lift_range(looks),
        "most_risk": max([0.01, *_known(looks, ("risk", "control_regret"), _LIFTS_FROM)]),
    }


def lift_range(looks: Series) -> list[float]:
    """Zero, the open look's intervals, and the swings that do not dwarf them."""
    lifts = ("naive", "shrunk")
    ends = [f"{lift}_{end}" for lift in lifts for end in ("low", "high")]
    now = [0, *_known(looks, (*lifts, *ends), 1)]
    before = [*now, *_known(looks, lifts, _LIFTS_FROM), *_known(looks, ends, _INTERVALS_FROM)]
    reach = _MOST_WIDTHS * (max(now) - min(now)) or math.inf
    low, high = max(min(before), min(now) - reach), min(max(before), max(now) + reach)
    margin = 0.08 * (high - low) or 0.01
    return [low - margin, high + margin]


def _date_range(times: Sequence[float | None]) -> list[float]:
    """In milliseconds; the day up to it where there is only one time."""
    known = [1000 * time for time in times if time is not None] or [0]
    first, last = min(known), max(known)
    return [first if first < last else last - 86_400_000, last]


def _known(looks: Series, columns: Sequence[str], share: float) -> Iterator[float]:
    """The values at the looks that hold at least this share of the units."""
    least = share * looks["units"][-1]
    for column in columns:
        for units, value in zip(looks["units"], looks[column], strict=True):
            if value is not None and units >= least:
                yield value


def _titles(overview: Overview, metric: str, arm: str) -> dict[Kind, str]:
    control, better = overview.design.arms[0], direction(overview.design, metric)
    effect = "Lift" if overview.look.is_relative(metric) else "Difference per unit"
    return {
        "lift": f"{effect} in {metric}{better}: {arm} against {control}, with 95% intervals",
        "risk": f"Risk of {arm} on {metric}"
        + f", and of keeping {control} in place of the best arm" * (len(overview.design.arms) > 2),
        "chance": f"Chance that {arm} beats {control} on {metric}",
    }


def _alerts(overview: Overview, arm: str) -> list[dict[str, Any]]:
    """Without those that are about another treatment."""
    own = (None, overview.design.arms[0], arm)
    return [
        {
            "number": number,
            "label": f"alert: {alert['kind'].replace('_', ' ')}",
            "units": alert["units"],
            "time": alert["as_of"] and alert["as_of"].replace(tzinfo=UTC).timestamp(),
        }
        for number, alert in enumerate(each for each in overview.alerts if each["arm"] in own)
    ]
