"""The open look in parts: by segment, by day of enrolment, and by days since exposure."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from liftwatch.analysis.design import Design
from liftwatch.analysis.estimates.adjusted import combine_phases
from liftwatch.analysis.estimates.naive import estimate_naive
from liftwatch.analysis.estimates.segments import estimate_segments
from liftwatch.analysis.metrics import KINDS
from liftwatch.analysis.metrics.kind import Metric
from liftwatch.analysis.tables import Columns, by_arm, texts
from liftwatch.analysis.totals import Floats, Moments, Totals

SUMS = ("n", "y_units", "y_size", "y", "yy", "x_units", "x_size", "x", "xx", "xy")
"""Of a metric's values y and x: the units where each is not zero, its absolute sum, and so on."""


@dataclass(frozen=True)
class Parts:
    """One metric's units, in parts."""

    metric: Metric
    names: Sequence[str]
    sums: Floats
    """Shaped (parts, phases, arms, `SUMS`)."""

    def merged(self, names: Sequence[str], members: ArrayLike) -> "Parts":
        """`members` says for each new part which of these it holds."""
        return Parts(self.metric, names, np.tensordot(np.asarray(members, float), self.sums, 1))

    @property
    def units(self) -> Floats:
        """Shaped (parts, phases, arms)."""
        return self.sums[..., 0]

    @property
    def totals(self) -> Totals:
        """Shaped (parts, arms), with the phases combined."""
        raw, by_phase = self._totals(self.sums.sum(1)), self.sums.swapaxes(0, 1)
        phases = list(map(self._totals, by_phase)) if len(by_phase) > 1 else [raw]
        return combine_phases(KINDS[self.metric.type], raw, phases)

    def _totals(self, sums: Floats) -> Totals:
        n, y_units, y_size, y, yy, x_units, x_size, x, xx, xy = np.moveaxis(sums, -1, 0)
        some = np.maximum(n, 1)
        products = {
            (0, 0): np.maximum(yy - y * y / some, 0),
            (0, 1): xy - x * y / some,
            (1, 1): np.maximum(xx - x * x / some, 0),
        }
        moments = Moments(n, [y_units, x_units], [y, x], [y_size, x_size], products)
        return self.metric.summarise(moments).totals


@dataclass(frozen=True)
class Breakdown:
    segments: Mapping[tuple[str, str], Parts]
    """By metric and column, or `WEEK`."""
    enrolled_days: Mapping[str, Parts]
    """By metric, in order."""
    since_exposure: Mapping[str, Parts]
    """By metric: each day after exposure, from 0, over the units that have completed it."""


def segment_tables(
    design: Design, breakdown: Breakdown, adjusted: Mapping[str, Totals]
) -> Iterator[Columns]:
    """`adjusted` are the open look's totals."""
    for (metric, segment), parts in breakdown.segments.items():
        totals, model = parts.totals, design.models[metric]
        whole = parts.merged(["all"], np.ones((1, len(parts.names)))).totals
        found = estimate_segments(totals, model, (whole, adjusted[metric]))
        shrunk = {
            f"shrunk_{name}": getattr(found, name) for name in ("lift", "low", "high", "prob")
        }
        keys = {"metric": metric, "segment": segment, "value": texts(parts.names)}
        grids = {"naive_lift": estimate_naive(totals, model).lift, "harmed": found.harmed}
        yield by_arm(design.arms[1:], keys | _units(parts), grids | shrunk)


def day_tables(design: Design, breakdown: Breakdown) -> Iterator[Columns]:
    for metric, parts in breakdown.since_exposure.items():
        naive = vars(estimate_naive(parts.totals, design.models[metric]))
        grids = {name: grid for name, grid in naive.items() if name != "p_value"}
        keys = {"metric": metric, "day": np.arange(len(parts.names))}
        yield by_arm(design.arms[1:], keys | _units(parts), grids)


def _units(parts: Parts) -> Columns:
    return {"units": parts.units.sum((1, 2)).round().astype(np.int64)}
