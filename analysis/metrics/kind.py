"""What a kind of metric declares: its keys, and the values that it needs of each unit.

The defaults suit any amount per unit. Every command reads the project file, so a kind imports
numpy only within the methods that need it.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from liftwatch.analysis.keys import (
    Affects,
    Guardrail,
    Mistake,
    NumberColumn,
    Percentile,
    PriorTable,
    Table,
    Where,
    WindowKey,
    key,
)
from liftwatch.analysis.metrics.scales import Better

if TYPE_CHECKING:
    from liftwatch.analysis.totals import Moments, Summary


NEEDS_EVENTS = "this needs each unit's events; apply it where the totals are made"


class Term(NamedTuple):
    """The outcomes of a metric, as a part of a unit's value."""

    metric: str
    sign: int = 1
    counts_rows: bool = False
    """Whether each outcome adds 1, or its amount."""


class Value(NamedTuple):
    """One number per unit: the sum of its terms so far, limited by the rest."""

    terms: tuple[Term, ...]
    is_flag: bool = False
    """Whether any amount but zero makes it 1."""
    cap: float | Percentile | None = None
    up_to_quantile: float | None = None
    """If set, only outcomes up to about this quantile count, and their histogram is kept."""

    @property
    def fixed_cap(self) -> float:
        """The most that it can be, whatever the data; else NaN."""
        return 1.0 if self.is_flag else self.cap if isinstance(self.cap, float) else math.nan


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
    window: WindowKey = key('When outcomes count, from enrolment: "7d", or ["7d", "8d"].')
    after: str | None = key("A metric: outcomes count only from the unit's first one in that.")
    squares: NumberColumn = key("Over totals: the column of sums of squares.")
    converters: NumberColumn = key("Over totals: the column of units with a non-zero value.")
    better: Better = key("Which direction is good.", "higher", Affects.ESTIMATES)
    guardrail: Guardrail | None = key(
        "The risk that still allows `ship`; 0.01 is 1%. With false, even clear harm allows it.",
        affects=Affects.ESTIMATES,
    )
    prior: PriorTable | None = key("By default the experiment's prior.", affects=Affects.ESTIMATES)

    has_rows: ClassVar[bool] = True
    """Whether it reads outcomes itself, or only builds on other metrics."""

    # Settings

    @property
    def parts(self) -> dict[str, str]:
        """The metrics that it builds on, by the key that names each."""
        return {"after": self.after} if self.after else {}

    def mistakes(self, reads: Reads, metrics: Mapping[str, "Metric"]) -> Iterator[Mistake]:
        """Keys that are missing, or that do not fit. Its `parts` exist, and form no circle."""
        if reads.totals and not self.value:
            yield (), "name the `value` column: the converters, or the sum of the units' values"
        elif reads.totals and not self.period_columns(metrics)["squares"]:
            yield (), "name the `squares` column: the sum of the units' squared values"
        unfit = ("window", "cap", *self.parts) if reads.totals else ("squares", "converters")
        for name in filter(self.model_fields_set.__contains__, unfit):
            yield (
                (name,),
                NEEDS_EVENTS if reads.totals else "this is for sources of totals; remove it",
            )
        if self.after and not metrics[self.after].has_rows:
            yield ("after",), f'"{self.after}" has no outcomes of its own; name a metric that has'

    @property
    def description(self) -> str:
        return f"{self.type} {self.mean_name}"

    @property
    def mean_name(self) -> str:
        return "per unit"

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
    def counts_zeros(self) -> bool:
        """Whether an outcome with the amount zero is any different from none."""
        return False

    def period_columns(self, metrics: Mapping[str, "Metric"]) -> dict[str, str | None]:
        """Which columns of a source of totals hold its sums."""
        return {"total": self.value, "squares": self.squares, "converters": self.converters}

    def summarise(self, moments: "Moments") -> "Summary":
        """Each arm's mean and variance, from the sums and cross-products of its `values`."""
        return moments.of_mean()
