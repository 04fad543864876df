"""The share of the units that did something."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from liftwatch.analysis.keys import Mistake
from liftwatch.analysis.metrics.kind import Metric, Reads, Term, Value

if TYPE_CHECKING:
    pass


class Conversion(Metric):
    """1 for a unit with any matching row; with `value`, any whose value is true or not zero."""

    type: Literal["conversion"]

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
