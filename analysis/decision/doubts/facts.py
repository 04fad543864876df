"""What a doubt may look at, and what it gives back."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from liftwatch.analysis.breakdown import Breakdown
from liftwatch.analysis.decision.open_look import OpenLook
from liftwatch.analysis.design import Design
from liftwatch.analysis.totals import Enrolment, Floats, Totals

Fact = Literal[
    # Of a source, or of the exposures:
    "rows",  # all of them, by hour
    "enrolled",  # units by arm and hour
    "id_kind",  # units by arm and the look of their id; for a metric, those with an outcome
    "refused_file",  # labelled with the first one's problem
    "stray_file",  # counts, though `path` no longer names it
    "no_file",
    # Of a metric's rows:
    "related",  # by hour, whoever they belong to
    "matched",  # by arm and hour, from the unit's exposure on
    "orphan",  # by hour
    "near_match",  # orphans whose id is nearly that of a unit, by its arm
    "before_exposure",  # by arm: "ever", and within a "day"
    "blank_value",  # by arm
    "unreadable",  # by arm, where the unit can be read
    "broken",  # where it cannot
    "lost_column",  # labelled with the column and the file that lacks it
    "unreadable_file",  # labelled with the file and a fault
    "foreign_text",  # labelled with a text and the file whose encoding cannot spell it
    "twin_columns",  # labelled with the column and the file that has it twice
    "currency",
    "unexplained_sum",  # a mean adds up a unit's values, and no key says that it should
    # Of a metric's totals:
    "overfull_period",  # labelled with its date
    "falling_totals",
    "rising_totals",
]
Measure = Literal["rows", "units"]


class Count(NamedTuple):
    label: str | None
    arm: int | None
    hour: int | None
    """Since 1970."""
    rows: int
    units: int
    phase: int | None = None


Tally = Mapping[tuple[Fact, str | None, str], Sequence[Count]]
"""By fact, metric and source."""


@dataclass(frozen=True)
class Finding:
    what: str
    remedy: str
    metric: str | None = None
    source: str | None = None
    on_any_metric: bool = False
    """Whether it holds a decision even if `metric` does not decide. If not, it is then a note."""


@dataclass(frozen=True)
class Facts:
    """The open look, and the counts behind it. A `metric` of None stands for the exposures."""

    look: OpenLook
    enrolment: Enrolment
    totals: Mapping[str, Totals]
    """Those that decide. `raw` are from before variance reduction and phases."""
    raw: Mapping[str, Totals]
    breakdown: Breakdown
    sources: Mapping[str | None, str]
    tally: Tally
    hours: range
    """From the first enrolment to the open look or to `end`. Empty without times."""
    phases: Sequence[slice]
    """Of `hours`: those that lie wholly in each phase. Without phases, one for them all."""

    @property
    def design(self) -> Design:
        return self.look.design

    @property
    def metrics(self) -> list[str]:
        return list(self.design.models)

    @property
    def units(self) -> Floats:
        """Enrolled in each arm, with the phases weighted as in `by_arm`."""
        return np.asarray(self.enrolment.units[0] * self._weights[None])

    @cached_property
    def _weights(self) -> dict[int | None, Floats]:
        """By phase and arm. They thin each phase to its smallest arm; None is for all phases."""
        if self.enrolment.by_phase is None:
            return defaultdict(lambda: np.ones(len(self.design.arms)))
        [units] = self.enrolment.by_phase
        kept = units.min(1, keepdims=True)
        overall = kept.sum() / np.maximum(units.sum(0), 1)
        return {None: overall, **dict(enumerate(kept / np.maximum(units, 1)))}

    def counts(self, fact: Fact, metric: str | None = None) -> Sequence[Count]:
        return self.tally.get((fact, metric, self.sources[metric]), ())

    def total(self, fact: Fact, metric: str | None = None, measure: Measure = "rows") -> int:
        return sum(getattr(count, measure) for count in self.counts(fact, metric))

    def by_arm(
        self, fact: Fact, metric: str | None, label: str | None = None, measure: Measure = "units"
    ) -> Floats:
        """As if every arm had the same mix of phases, since early units differ from late ones."""
        found = np.zeros(len(self.design.arms))
        for count in self.counts(fact, metric):
            if label in (None, count.label):
                found[count.arm] += getattr(count, measure) * self._weights[count.phase][count.arm]
        return found

    def by_hour(self, fact: Fact, metric: str | None = None, measure: Measure = "rows") -> Floats:
        """Shaped (hours, arms). What has no arm stands in the first column."""
        found = np.zeros((len(self.hours), len(self.design.arms)))
        for count in self.counts(fact, metric):
            if count.hour is not None and count.hour in self.hours:
                found[count.hour - self.hours.start, count.arm or 0] += getattr(count, measure)
        return found.clip(0)  # running totals can be revised downward

    @cached_property
    def enrolled_by_hour(self) -> Floats:
        return self.by_hour("enrolled", measure="units")

    @property
    def recent_pace(self) -> float | None:
        """Units a day over the last week; None until there has been one."""
        week = self.enrolled_by_hour[-7 * 24 :]
        return float(week.sum() / 7) if len(self.hours) > len(week) else None

    def time_of(self, index: int) -> datetime:
        """The start of `hours[index]`, in UTC."""
        return datetime(1970, 1, 1) + timedelta(hours=self.hours.start + int(index))
