"""The report's charts one at a time, for notebooks and image files."""

import json
from collections.abc import Sequence
from pathlib import Path

import altair as alt

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.report.panels import panels
from liftwatch.report.specs import AXES, KINDS, Axis, Kind, specification
from liftwatch.status import words
from liftwatch.storage.results.overview import Overview, read_overviews
from liftwatch.storage.results.query import open_results
from liftwatch.storage.results.series import read_series
from liftwatch.terminal import plain


def chart(
    folder: Path,
    experiment: str | None,
    kind: Kind = "lift",
    *,
    metric: str | None = None,
    arm: str | None = None,
    by: Axis = "units",
    conjugate: bool = False,
) -> alt.LayerChart:
    """By default of the only experiment, its primary metric and its leading treatment."""
    _among("chart", kind, KINDS)
    _among("axis", by, AXES)
    with open_results(folder) as results:
        overview = _chartable(read_overviews(results, experiment), by)
        metric = _among("metric", metric or overview.design.primary, overview.metrics)
        series = read_series(results, [overview])[overview.name][metric]
    by_arm = dict(zip(overview.design.arms[1:], panels(overview, metric, series), strict=True))
    shown = by_arm.pop(_among("treatment", arm or overview.look.leader.arm, list(by_arm)))
    spec, parameters = specification(kind, by), shown.parameters | {"conjugate": conjugate}
    title = _text(f"{overview.name} · {shown.titles[kind]}")
    spec["params"] += [{"name": name, "value": value} for name, value in parameters.items()]
    drawn: alt.LayerChart = alt.LayerChart.from_dict(spec, validate=False).properties(
        title={"text": title, "subtitle": words.basis(overview.look)},
        width=720,
        height=320,
        padding=16,
        datasets={
            "shown": [shown.series],
            "others": [other.series for other in by_arm.values()],
            "alerts": shown.alerts,
        },
    )
    return drawn


def _chartable(overviews: Sequence[Overview], by: Axis) -> Overview:
    if len(overviews) != 1:
        names = ", ".join(overview.name for overview in overviews) or "there is none yet"
        raise UsageError(f"a chart shows one experiment. Name it: {names}.")
    [overview] = overviews
    if not overview.has_data:
        raise UsageError(f'"{overview.name}" has nothing to chart. {words.reason(overview)}')
    if by == "date" and not overview.look.as_of:
        raise UsageError(f'"{overview.name}" has no time column, so chart it by units.')
    return overview


def _among(what: str, name: str, valid: Sequence[str]) -> str:
    if name not in valid:
        raise UsageError(f'there is no {what} "{name}". {nearest(name, valid)}')
    return name


def _text(text: str) -> dict[str, str]:
    """As a string literal with `<` escaped: Altair pastes a chart into a notebook's <script>."""
    return {"expr": json.dumps(plain(text)).replace("<", "\\u003c")}
