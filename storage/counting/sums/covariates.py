"""What was known of each unit before its exposure, and its sums for variance reduction.

A metric's covariates are its `history` terms; without a window also the time of enrolment, alone
and times each of those; and the experiment's `covariates`, each beside a flag for a blank.

These sums are floating point. Each look's gain is summed on its own, and is the same in any
batching but for the last digits, so the running sums are too.
"""

from functools import reduce
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from liftwatch.analysis.estimates.adjusted import Covariates
from liftwatch.analysis.totals import Floats
from liftwatch.storage.counting.arrays import Integers, look_up
from liftwatch.storage.counting.by_unit.steps import Steps
from liftwatch.storage.counting.clock import DAY, Clock
from liftwatch.storage.counting.looks import Cuts
from liftwatch.storage.counting.sums.spells import Spells
from liftwatch.storage.settings.definition import Definition


class Layout(NamedTuple):
    """A metric's sums are each term's, then each pair's, then each value's with each term."""

    history: int
    has_day: bool
    terms: int
    values: int

    @classmethod
    def of(cls, definition: Definition, metric: str) -> "Layout":
        experiment, values = definition.experiment, definition.values[metric]
        if not experiment.adjust or values[0].up_to_quantile:
            return cls(0, False, 0, len(values))
        history = len(values) + 1 if definition.exposures.time else 0
        has_day = bool(history) and not definition.waits[metric]
        terms = history + has_day * (history + 1) + 2 * len(experiment.covariates)
        return cls(history, has_day, terms, len(values))

    @property
    def day(self) -> int | None:
        """The position of the time of enrolment among the terms."""
        return 2 * self.history if self.has_day else None

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return list(combinations_with_replacement(range(self.terms), 2))

    @property
    def width(self) -> int:
        return self.terms * (1 + self.values) + self.terms * (self.terms + 1) // 2

    def unpacked(self, packed: Floats) -> Covariates:
        """From sums along the last axis."""
        terms, by_value = self.terms, self.width - self.terms * self.values
        squares = np.empty((*packed.shape[:-1], terms, terms))
        i, j = zip(*self.pairs, strict=True)
        squares[..., i, j] = squares[..., j, i] = packed[..., terms:by_value]
        shape = *packed.shape[:-1], self.values, terms
        return Covariates(packed[..., :terms], squares, packed[..., by_value:].reshape(shape))


class CovariateSums:
    """Gathers what each look adds to one metric's sums, shaped (sums, slots × cells)."""

    def __init__(self, definition: Definition, metric: str, cuts: Cuts, clock: Clock) -> None:
        self._metric, self._cuts, self._origin = metric, cuts, clock.first_hour or 0
        self._wait, self._until = definition.waits[metric], clock.closes_until(definition, metric)
        self._layout = layout = Layout.of(definition, metric)
        self._cells = cuts.days.shape[-1]
        self.gains = np.zeros((layout.width, len(cuts) * self._cells))
        if (day := layout.day) is not None:  # most units have no history, and need only this
            square = layout.terms + layout.pairs.index((day, day))
            self.gains[[day, square]] = cuts.days.reshape(2, -1)

    def add_units(self, share: int, steps: Steps) -> None:
        layout, units = self._layout, steps.units
        if not layout.terms:
            return
        unit = np.arange(len(units)) if units.covariates else steps.history[self._metric].unit
        if not len(unit := unit[units.place[unit] + self._wait <= self._until]):
            return
        slots = self._cuts.slots(share, unit, units.place[unit] + self._wait)
        at, size = slots * self._cells + units.cell[unit], self.gains.shape[1]
        terms = self._terms(steps, unit)
        factors = [(term,) for term in range(layout.terms)] + layout.pairs
        for sums, own in zip(self.gains, factors, strict=False):
            if set(own) <= terms.keys() and set(own) != {layout.day}:
                sums += np.bincount(at, reduce(np.multiply, map(terms.__getitem__, own)), size)

    def add_values(self, steps: Steps, spells: Spells) -> None:
        layout = self._layout
        terms = self._terms(steps, spells.unit) if layout.terms else {}
        for index, value in enumerate(spells.floats):
            sums = self.gains[layout.width - (layout.values - index) * layout.terms :]
            for position, term in terms.items():
                sums[position] += spells.gains(value * term, self.gains.shape[1])

    def _terms(self, steps: Steps, unit: Integers) -> dict[int, Floats]:
        """By position. Those that are zero for all these units are left out."""
        layout, history, terms = self._layout, steps.history[self._metric], dict[int, Floats]()
        found, at = look_up(history.unit, unit)
        if len(found):
            own = np.zeros((layout.history, len(unit)))
            own[:, found] = history.terms[:, at]
            terms = dict(enumerate(own))
        if layout.day is not None:
            day = (steps.units.place[unit] - self._origin) / DAY
            terms |= {layout.history + index: day * term for index, term in terms.items()}
            terms[layout.day] = day
        for index, column in enumerate(steps.units.covariates):
            position = layout.terms - 2 * (len(steps.units.covariates) - index)
            is_blank = np.isnan(numbers := column[unit])
            terms[position], terms[position + 1] = np.where(is_blank, 0, numbers), 1.0 * is_blank
        return terms
