"""An amount per unit that is mostly zero, and rarely negative."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from liftwatch.analysis.keys import Mistake, Positive, key
from liftwatch.analysis.metrics.kind import Metric, Reads, Term, Value

if TYPE_CHECKING:
    from liftwatch.analysis.metrics.links import Linked
    from liftwatch.analysis.totals import Totals


class Revenue(Metric):
    """The sum of a unit's `value`. Refunds are negative rows."""

    type: Literal["revenue"]
    cap: Positive | None = key("The most that one unit can count for.")

    def mistakes(self, reads: Reads) -> Iterator[Mistake]:
        yield from super().mistakes(reads)
        if not (self.value or reads.totals):
            yield (), "name the `value` column to add up"

    def values(self, name: str, metrics: Mapping[str, Metric]) -> tuple[Value, ...]:
        return (Value((Term(name),), cap=self.cap),)

    @classmethod
    def link(cls, totals: "Totals", beta: tuple[float, float] = (1.0, 1.0)) -> list["Linked"]:
        from liftwatch.analysis.metrics import links

        return links.log_where_positive(totals)
