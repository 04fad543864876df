"""A percentile of the rows' values, such as the 95th of page load times."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from liftwatch.analysis import wording
from liftwatch.analysis.keys import Mistake, key
from liftwatch.analysis.metrics.kind import NEEDS_EVENTS, Metric, Reads, Term, Value

if TYPE_CHECKING:
    from liftwatch.analysis.totals import Moments, Summary


class Quantile(Metric):
    """The value that a share `q` of all the arm's rows do not exceed."""

    type: Literal["quantile"]
    q: float = key("Which quantile: 0.5 is the median, 0.95 the 95th percentile.", ..., gt=0, lt=1)

    def mistakes(self, reads: Reads, metrics: Mapping[str, Metric]) -> Iterator[Mistake]:
        if reads.totals:
            yield ("type",), NEEDS_EVENTS
            return
        yield from super().mistakes(reads, metrics)
        if not self.value:
            yield (), "name the `value` column"

    @property
    def description(self) -> str:
        return f"{wording.threshold(self.q)} quantile of the rows"

    @property
    def mean_name(self) -> str:
        return f"p{100 * self.q:g}"

    def values(self, name: str, metrics: Mapping[str, Metric]) -> tuple[Value, ...]:
        rows = (Term(name, counts_rows=True),)
        return Value(rows, up_to_quantile=self.q), Value(rows)

    @property
    def counts_zeros(self) -> bool:
        return True

    def summarise(self, moments: "Moments") -> "Summary":
        from liftwatch.analysis.estimates.quantiles import summarise_quantile

        return summarise_quantile(moments, self.q)
