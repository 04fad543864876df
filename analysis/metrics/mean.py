"""An amount of any sign, per unit or per row."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from liftwatch.analysis.keys import Mistake, key
from liftwatch.analysis.metrics.amount import Amount
from liftwatch.analysis.metrics.kind import Metric, Reads, Term, Value

if TYPE_CHECKING:
    from liftwatch.analysis.totals import Moments, Summary


class Mean(Amount):
    """The sum of a unit's `value`, or the average of all rows; without `value`, its rows."""

    type: Literal["mean"]
    per: Literal["unit", "row"] | None = key("Whether a unit's rows add up, or all are averaged.")

    def mistakes(self, reads: Reads, metrics: Mapping[str, Metric]) -> Iterator[Mistake]:
        yield from super().mistakes(reads, metrics)
        if self.per and not self.value:
            yield ("per",), "this is for a `mean` with a `value`; remove it"
        if self.per == "row" and reads.totals:
            yield ("per",), "over totals, write a `ratio` of the sum and the number of rows"
        for name in sorted({"cap", "minus"} & self.model_fields_set) if self.per == "row" else ():
            yield (
                (name,),
                "this is for a unit's sum; leave rows out by `where`, or take a `quantile`",
            )

    @property
    def mean_name(self) -> str:
        return f"per {self.per or 'unit'}"

    def values(self, name: str, metrics: Mapping[str, Metric]) -> tuple[Value, ...]:
        rows = (Value((Term(name, counts_rows=True),)),) if self.per == "row" else ()
        return super().values(name, metrics) + rows

    @property
    def counts_zeros(self) -> bool:
        return self.per == "row"

    @property
    def may_mean_an_average(self) -> bool:
        return bool(self.value and not self.per)

    def summarise(self, moments: "Moments") -> "Summary":
        return moments.of_ratio() if self.per == "row" else moments.of_mean()
