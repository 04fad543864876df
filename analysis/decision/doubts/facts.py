"""What a doubt may look at, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from liftwatch.analysis.breakdown import Breakdown
from liftwatch.analysis.decision.open_look import OpenLook
from liftwatch.analysis.decision.tally import NO_COUNTS, NO_HOUR, Counts, Tally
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
    "contested",  # aliases of several units
    "unexplained_sum",  # a mean adds up a unit's values, and no key says that it should
    # Of a metric's totals:
    "overfull_period",  # labelled with its date
    "falling_totals",
    "rising_totals",
]
Measure = Literal["rows", "units"]
_MEASURES = get_args(Measure)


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
    links: Mapping[str, str] = field(default_factory=dict)
    """By metric, the source of links that its outcomes are read through."""

    @property
    def design(self) -> Design:
        return self.look.design

    @property
    def metrics(self) -> list[str]:
        return list(self.design.models)

    @property
    def feeds(self) -> list[tuple[str | None, str]]:
        """Each source that the exposures or a metric depend on."""
        return [*self.sources.items(), *self.links.items()]

    @cached_property
    def units(self) -> Floats:
        """Enrolled in each arm, with the phases weighted as in `by_arm`."""
        by_phase = self.enrolment.by_phase
        return np.asarray(self.enrolment.units[0] if by_phase is None else self._kept.sum(0))

    @cached_property
    def _kept(self) -> Floats:
        """By phase and arm, the units left when each phase is thinned to its smallest arm."""
        assert self.enrolment.by_phase is not None
        [units] = self.enrolment.by_phase
        return np.broadcast_to(units.min(1, keepdims=True), units.shape)

    def counts(self, fact: Fact, metric: str | None = None, source: str | None = None) -> Counts:
        return self.tally.get((fact, metric, source or self.sources[metric]), NO_COUNTS)

    def labels(self, fact: Fact, metric: str | None = None) -> Sequence[str]:
        return self.counts(fact, metric).labels

    def total(self, fact: Fact, metric: str | None = None, measure: Measure = "rows") -> int:
        """Without those from before the first enrolment."""
        counts = self.counts(fact, metric)
        within = (counts.hour >= self.hours.start) | (counts.hour == NO_HOUR)
        return round(float(counts.sums[_MEASURES.index(measure)] @ within))

    def by_arm(
        self, fact: Fact, metric: str | None, label: str | None = None, measure: Measure = "units"
    ) -> Floats:
        """As if every arm had the same mix of phases, since early units differ from late ones."""
        counts, arms = self.counts(fact, metric), len(self.design.arms)
        sums = counts.sums[_MEASURES.index(measure)]
        if label is not None:
            sums = sums * np.array([each == label for each in counts.labels])[counts.label]
        if self.enrolment.by_phase is not None:
            sums = sums * (self._kept / np.maximum(self.enrolment.by_phase[0], 1)).flat[counts.cell]
        return np.bincount(counts.cell % arms, sums, arms).astype(float)

    def by_hour(
        self,
        fact: Fact,
        metric: str | None = None,
        measure: Measure = "rows",
        source: str | None = None,
    ) -> Floats:
        """Shaped (hours, arms). What has no arm stands in the first column."""
        counts = self.counts(fact, metric, source)
        arms, hours = len(self.design.arms), len(self.hours)
        row = (counts.hour - (self.hours.start - 1)).clip(0, hours + 1)
        sums = counts.sums[_MEASURES.index(measure)]
        found = np.bincount(row * arms + counts.cell % arms, sums, (hours + 2) * arms)
        # Running totals can be revised downward.
        return np.maximum(found.reshape(-1, arms)[1:-1], 0.0)

    def differing(self, *facts: Fact) -> list[str]:
        """The metrics, less those whose source and `facts` repeat one before. Deciding ones first.

        Most metrics of one source have the same rows, and so the same faults.
        """
        found: dict[tuple[str | bytes, ...], str] = {}
        for metric in dict.fromkeys([*self.design.deciding, *self.design.parts, *self.metrics]):
            arrays = (
                a for fact in facts for c in [self.counts(fact, metric)] for a in (c.keys, c.sums)
            )
            found.setdefault((self.sources[metric], *(a.tobytes() for a in arrays)), metric)
        return [metric for metric in self.metrics if metric in found.values()]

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
