"""An experiment's open look, as doubts, alerts, `status` and the report all read it. No numpy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from liftwatch.analysis import wording
from liftwatch.analysis.decision.doubts import DoubtName
from liftwatch.analysis.design import Design

Row = Mapping[str, Any]

DECISIONS = ("ship", "keep_control", "tie")
WEEK = "enrolled_week"
"""The segment that every experiment with times has."""


class Doubt(NamedTuple):
    """A row of `doubts`."""

    doubt: DoubtName
    metric: str | None
    source: str | None
    accepted: bool
    text: str


@dataclass(frozen=True)
class ArmRow:
    """One arm in one metric. A number that is undefined is NaN, and so passes no test."""

    columns: Row
    """Those of `arms` and `trajectory`, None where undefined. The fields are among them."""
    metric: str
    arm: str
    n: int
    total: float
    mean: float
    prob_best: float
    regret: float
    shrunk_prob: float
    shrunk_risk: float
    adjusted_prob: float
    adjusted_risk: float

    @classmethod
    def of(cls, columns: Row) -> "ArmRow":
        if "adjusted_prob" not in columns:  # results that an earlier release published
            same = {f"adjusted_{name}": columns[f"conjugate_{name}"] for name in ("prob", "risk")}
            columns = {**columns, **same, "variance_left": 1}
        values: list[Any] = [columns[field.name] for field in fields(cls)[1:]]
        values = [math.nan if value is None else value for value in values]
        return cls(columns, *values)

    @property
    def guardrail_risk(self) -> float:
        """The larger of the two: on thin data the shrunk one is only the prior's."""
        return max(0, self.shrunk_risk, self.adjusted_risk)


@dataclass(frozen=True)
class Effect:
    """A treatment against control, as lifts or in the metric's own unit."""

    row: ArmRow
    relative: bool

    def numbers(self, estimate: str) -> list[float | None]:
        """The value and its interval's ends. The `sequence` has only the ends."""
        columns = ("lift", "low", "high") if self.relative else ("diff", "diff_low", "diff_high")
        value, low, high = (self.row.columns.get(f"{estimate}_{column}") for column in columns)
        is_rounding_error = value and low and high and abs(value) < 1e-6 * (high - low)
        return [0.0 if is_rounding_error else value, low, high]

    def word(self, value: float | None) -> str:
        return (wording.lift if self.relative else wording.difference)(value)

    def value(self, estimate: str) -> str:
        return self.word(self.numbers(estimate)[0])

    def interval(self, estimate: str) -> str:
        _, low, high = self.numbers(estimate)
        return wording.interval(low, high, self.word)

    def with_interval(self, estimate: str) -> str:
        value, low, high = self.numbers(estimate)
        return wording.with_interval(value, low, high, self.word)


@dataclass(frozen=True)
class OpenLook:
    """The look's row of `looks`, with its rows of `arms`, `trajectory`, `doubts` and `segments`."""

    experiment: str
    design: Design
    arms: Sequence[Row]
    trajectory: Sequence[Row]
    look: int
    units: int
    verdict: str
    verdict_arm: str | None
    reason: str
    srm_p: float
    as_of: datetime | None = None
    in_several_arms: int = 0
    doubts: Sequence[Doubt] = ()
    segments: Sequence[Row] = ()
    past_mismatch: str | None = None
    """A sentence. Only alerts are given this and the next."""
    orphan_share: float | None = None
    """Of the primary metric's outcomes."""

    @cached_property
    def _rows(self) -> dict[tuple[str, str], ArmRow]:
        estimates = {(row["metric"], row["arm"]): row for row in self.trajectory}
        of_control = dict.fromkeys(self.trajectory[0])
        return {
            key: ArmRow.of({**row, **estimates.get(key, of_control), **row})
            for row in self.arms
            for key in [(row["metric"], row["arm"])]
        }

    def row(self, metric: str, arm: str) -> ArmRow:
        return self._rows[metric, arm]

    def rows(self, metric: str) -> list[ArmRow]:
        """The control first."""
        return [self.row(metric, arm) for arm in self.design.arms]

    def treatments(self, metric: str) -> list[ArmRow]:
        return self.rows(metric)[1:]

    @property
    def leader(self) -> ArmRow:
        """The best treatment on the primary metric: the one that the verdict names, if any.

        Else it has the least regret. Rounding never picks between equals: the first wins.
        """
        return min(
            self.treatments(self.design.primary),
            key=lambda row: (row.arm != self.verdict_arm, float(f"{row.regret:.8g}")),
        )

    def is_relative(self, metric: str) -> bool:
        """False where a baseline near zero leaves differences, but no lifts."""
        return not any(
            row.columns["shrunk_lift"] is None and row.columns["shrunk_diff"] is not None
            for row in self.treatments(metric)
        )

    def effect(self, row: ArmRow) -> Effect:
        return Effect(row, self.is_relative(row.metric))

    @property
    def holding(self) -> list[Doubt]:
        return [doubt for doubt in self.doubts if not doubt.accepted]

    @property
    def doubts_in_reason(self) -> list[Doubt]:
        return self.holding if self.verdict == "hold" else []

    @property
    def several_arms_share(self) -> float:
        return self.in_several_arms / max(self.units, 1)


@dataclass(frozen=True)
class Outlook:
    """The columns of `experiments` that `outlook.py` works out."""

    units_to_verdict: int | None
    """Further units, roughly: 0 when decided, None when it cannot be told."""
    days_to_verdict: float | None
    verdict_in_time: bool | None
    """Whether one is likely before `end` and `max_duration`. None when it cannot be told."""
    verdict_wider: str
    verdict_narrower: str
    survives_prior: bool
    prior_conflict: str | None
