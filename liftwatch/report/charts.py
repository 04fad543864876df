"""The report's charts one at a time, for notebooks and image files."""

import json
from collections.abc import Sequence
from pathlib import Path

import altair as alt

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.report.panels import panel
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
        filling = panel(overview, metric, read_series(results, [overview])[overview.name][metric])
    treatments = overview.design.arms[1:]
    index = treatments.index(_among("treatment", arm or overview.leader["arm"], treatments))
    parameters = filling.parameters | {"conjugate": conjugate}
    title = _text(f"{overview.name} · {filling.titles[index][kind]}")
    filled = specification(kind, by) | {
        "title": {"text": title, "subtitle": words.basis(overview)},
        "width": 720,
        "height": 320,
        "padding": 16,
        "params": [{"name": name, "value": value} for name, value in parameters.items()],
        "datasets": {
            "shown": [filling.series[index]],
            "others": filling.series[:index] + filling.series[index + 1 :],
            "alerts": filling.alerts,
        },
    }
    drawn: alt.LayerChart = alt.LayerChart.from_dict(filled, validate=False)
    return drawn


def _chartable(overviews: Sequence[Overview], by: Axis) -> Overview:
    if len(overviews) != 1:
        names = ", ".join(overview.name for overview in overviews) or "there is none yet"
        raise UsageError(f"a chart shows one experiment. Name it: {names}.")
    [overview] = overviews
    if not overview.has_data:
        raise UsageError(f'"{overview.name}" has nothing to chart. {words.reason(overview)}')
    if by == "date" and not overview.experiment["as_of"]:
        raise UsageError(f'"{overview.name}" has no time column, so chart it by units.')
    return overview


def _among(what: str, name: str, valid: Sequence[str]) -> str:
    if name not in valid:
        raise UsageError(f'there is no {what} "{name}". {nearest(name, valid)}')
    return name


def _text(text: str) -> dict[str, str]:
    """As a string literal with `<` escaped: Altair pastes a chart into a notebook's <script>."""
    return {"expr": json.dumps(plain(text)).replace("<", "\\u003c")}
