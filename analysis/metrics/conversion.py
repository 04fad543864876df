"""The share of the units that did something."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from liftwatch.analysis import wording
from liftwatch.analysis.keys import Mistake
from liftwatch.analysis.metrics.kind import Metric, Reads, Term, Value

if TYPE_CHECKING:
    from liftwatch.analysis.metrics.links import Linked
    from liftwatch.analysis.totals import Floats, Totals


class Conversion(Metric):
    """1 for a unit with any matching row; with `value`, any whose value is true or not zero."""

    type: Literal["conversion"]

    ceiling = 1
    converters_name = "converters"
    word_mean = staticmethod(wording.percent)

    def mistakes(self, reads: Reads, metrics: Mapping[str, Metric]) -> Iterator[Mistake]:
        yield from super().mistakes(reads, metrics)
        if reads.exposures and not (reads.totals or self.value or self.where):
            yield (), "every exposure would count as converted; add `value`, `where` or `source`"

    @property
    def description(self) -> str:
        return "conversion"

    @property
    def mean_name(self) -> str:
        return "rate"

    def values(self, name: str, metrics: Mapping[str, Metric]) -> tuple[Value, ...]:
        return (Value((Term(name),), is_flag=True),)

    @property
    def reads_amounts(self) -> bool:
        return False

    def period_columns(self, metrics: Mapping[str, Metric]) -> dict[str, str | None]:
        return dict.fromkeys(super().period_columns(metrics), self.value)

    @classmethod
    def link(cls, totals: "Totals", beta: tuple[float, float] = (1.0, 1.0)) -> list["Linked"]:
        from liftwatch.analysis.metrics import links

        return links.logit(totals, *beta)

    @classmethod
    def degrees_of_freedom(cls, units: "Floats") -> "Floats":
        return units

    @classmethod
    def informative_units(cls, totals: "Totals") -> "Floats":
        return totals.converters.clip(max=totals.n - totals.converters)

    @classmethod
    def made_possible(cls, totals: "Totals") -> "Totals":
        total = totals.total.clip(0, totals.n)
        return type(totals)(totals.n, total, total, totals.m2, total)

    @classmethod
    def with_effects(cls, mean: float, effects: "Floats") -> "Floats":
        odds = super().with_effects(mean / (1 - mean), effects)
        return odds / (1 + odds)
