"""Where the marks of the report's small drawings lie, in percent. They need no script."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from liftwatch.analysis.decision.impact import Impact
from liftwatch.analysis.decision.open_look import OpenLook, Row
from liftwatch.status.segments import Segment

Numbers = Sequence[float | None]


def arm_bars(look: OpenLook, metric: str) -> list[dict[str, Any]]:
    effects = map(look.effect, look.treatments(metric))
    return _bars([{name: each.numbers(name) for name in ("shrunk", "naive")} for each in effects])


def segment_bars(segments: Sequence[Segment]) -> list[dict[str, Any]]:
    """A small segment's naive lift would dwarf the rest, so it is left to the table."""
    return _bars([{"shrunk": each.shrunk, "naive": []} for each in segments])


def impact_bars(impacts: Sequence[Impact]) -> list[dict[str, Any]]:
    sums = [{"shrunk": each.shrunk_lift or [], "naive": each.naive_lift or []} for each in impacts]
    return _bars(sums)


def by_day(rows: Sequence[Row], metric: str, arm: str) -> dict[str, Any] | None:
    """The difference on each day after exposure, while a tenth of the units have got that far."""
    own = [row for row in rows if (row["metric"], row["arm"]) == (metric, arm)]
    days = [r for r in own if r["diff_low"] is not None and 10 * r["units"] >= own[0]["units"]]
    ends = [row[end] for row in days for end in ("diff_low", "diff_high")]
    if len(days) < 2 or not any(ends):
        return None
    place, last = _scale(ends), days[-1]["day"]

    def points(column: str) -> list[str]:
        return [f"{100 * row['day'] / last:.1f},{100 - place(row[column]):.1f}" for row in days]

    return {
        "line": " ".join(points("diff")),
        "band": " ".join([*points("diff_high"), *reversed(points("diff_low"))]),
        "zero": round(100 - place(0), 1),
        "range": (min(0, *ends), max(0, *ends)),
        "last": last,
    }


def _bars(rows: Sequence[Mapping[str, Numbers]]) -> list[dict[str, Any]]:
    """Where zero and each row's estimates lie, on one scale."""
    place = _scale(x for row in rows for numbers in row.values() for x in numbers if x is not None)
    return [
        {"zero": place(0)}
        | {name: [place(x) for x in numbers if x is not None] for name, numbers in row.items()}
        for row in rows
    ]


def _scale(values: Iterable[float]) -> Callable[[float], Any]:
    known = [0, *values]
    low, width = min(known), max(known) - min(known) or 1
    return lambda value: round(100 * (value - low) / width, 1)
