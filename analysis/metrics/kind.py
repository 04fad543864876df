"""What a kind of metric declares: its keys, the values it needs of each unit, and its statistics.

The defaults suit any amount per unit. Every command reads the project file, so a kind imports
numpy only within the methods that need it.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from liftwatch.analysis import wording
from liftwatch.analysis.keys import (
    Affects,
    Guardrail,
    Mistake,
    NumberColumn,
    PriorTable,
    Span,
    Table,
    Where,
    key,
)

if TYPE_CHECKING:
    from liftwatch.analysis.metrics.links import Linked
    from liftwatch.analysis.totals import Floats, Moments, Totals

Better = Literal["higher", "lower"]


class Term(NamedTuple):
    """The outcomes of a metric, as a part of a unit's value."""

    metric: str


class Value(NamedTuple):
    """One number per unit: the sum of its terms so far, limited by the rest."""

    terms: tuple[Term, ...]
    is_flag: bool = False
    """Whether any amount but zero makes it 1."""
    cap: float | None = None


class Reads(NamedTuple):
    """What the metric's source is, for telling which keys fit it."""

    totals: bool
    exposures: bool


class Metric(Table):
    """What is compared between the arms."""

    type: str
    source: str | None = key("By default the experiment's own source.")
    value: NumberColumn = key("Column to read; over totals, the column of sums.")
    where: Where = key("Only rows with these values count.", {})
    window: Span | None = key("Only outcomes this soon after a unit's enrolment count.")
    squares: NumberColumn = key("Over totals: the column of sums of squares.")
    converters: NumberColumn = key("Over totals: the column of units with a non-zero value.")
    better: Better = key("Which direction is good.", "higher", Affects.ESTIMATES)
    guardrail: Guardrail | None = key(
        "The risk that still allows `ship`; 0.01 is 1%. With false, even clear harm allows it.",
        affects=Affects.ESTIMATES,
    )
    prior: PriorTable | None = key("By default the experiment's prior.", affects=Affects.ESTIMATES)

    ceiling: ClassVar[float] = math.inf
    """The most that an arm's mean can be."""
    is_signed: ClassVar[bool] = False
    """Whether its prior is on a difference, so that the mean may have either sign."""
    mean_name: ClassVar[str] = "per unit"
    converters_name: ClassVar[str] = "non-zero values"
    word_mean = staticmethod(wording.amount)

    # Settings

    def mistakes(self, reads: Reads) -> Iterator[Mistake]:
        """Keys that are missing, or that do not fit the source."""
        if reads.totals:
            if not self.value:
                yield (), "name the `value` column: the converters, or the sum of the units' values"
            elif not self.period_columns["squares"]:
                yield (), "name the `squares` column: the sum of the units' squared values"
        unfit = ("window", "cap", "per") if reads.totals else ("squares", "converters")
        for name in filter(self.model_fields_set.__contains__, unfit):
            yield (
                (name,),
                "this needs each unit's events; apply it where the totals are made"
                if reads.totals
                else "this is for sources of totals; remove it",
            )

    @property
    def description(self) -> str:
        return f"{self.type} per unit"

    @property
    def closes_after(self) -> timedelta:
        """How long a unit waits before it counts."""
        return self.window or timedelta(0)

    # Counting

    @abstractmethod
    def values(self, name: str, metrics: Mapping[str, "Metric"]) -> tuple[Value, ...]:
        """What to add up over the units. `name` is its own among the experiment's `metrics`."""

    @property
    def reads_amounts(self) -> bool:
        """Whether `value` is an amount, so that a blank is one that went missing."""
        return bool(self.value)

    @property
    def may_mean_an_average(self) -> bool:
        """Whether adding up a unit's rows could be a misreading of the settings."""
        return False

    @property
    def period_columns(self) -> dict[str, str | None]:
        """Which columns of a source of totals hold its sums."""
        return {"total": self.value, "squares": self.squares, "converters": self.converters}

    def totals(self, moments: "Moments") -> "Totals":
        """Each arm's mean and variance, from the sums and cross-products of its `values`."""
        return moments.of_value(0)

    # Statistics, which see only the totals

    @classmethod
    @abstractmethod
    def link(cls, totals: "Totals", beta: tuple[float, float] = (1.0, 1.0)) -> list["Linked"]:
        """The likelihood of each look. `beta` is the conjugate prior of a rate."""

    @classmethod
    def degrees_of_freedom(cls, totals: "Totals") -> "Floats":
        return totals.n - 1

    @classmethod
    def informative_units(cls, totals: "Totals") -> "Floats":
        """The units that an arm's variance rests on."""
        return totals.converters

    @classmethod
    def made_possible(cls, totals: "Totals") -> "Totals":
        """Totals that were extrapolated or corrected, as the nearest that real units could give."""
        return totals

    @classmethod
    def with_effects(cls, mean: float, effects: "Floats") -> "Floats":
        """For simulations: the mean after effects on the scale of the prior."""
        return mean * math.e**effects
