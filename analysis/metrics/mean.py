"""An amount per unit, of any sign."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from liftwatch.analysis.keys import Affects, Mistake, Positive, key
from liftwatch.analysis.metrics.kind import Metric, Reads, Term, Value

if TYPE_CHECKING:
    from liftwatch.analysis.metrics.links import Linked
    from liftwatch.analysis.totals import Totals


class Mean(Metric):
    """The sum of a unit's `value`; without `value`, the number of its rows."""

    type: Literal["mean"]
    per: Literal["unit"] | None = key(
        "Confirms that a unit's rows add up.", None, Affects.ESTIMATES
    )
    cap: Positive | None = key("The most that one unit can count for.")

    is_signed = True

    def mistakes(self, reads: Reads) -> Iterator[Mistake]:
        yield from super().mistakes(reads)
        if self.per and not self.value:
            yield ("per",), "this is for a `mean` with a `value`; remove it"

    def values(self, name: str, metrics: Mapping[str, Metric]) -> tuple[Value, ...]:
        return (Value((Term(name),), cap=self.cap),)

    @property
    def may_mean_an_average(self) -> bool:
        return bool(self.value and not self.per)

    @classmethod
    def link(cls, totals: "Totals", beta: tuple[float, float] = (1.0, 1.0)) -> list["Linked"]:
        from liftwatch.analysis.metrics import links

        return links.identity(totals)
