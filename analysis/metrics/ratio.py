"""One metric's sum over another's, such as clicks per view."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from liftwatch.analysis.keys import Mistake, NumberColumn, key
from liftwatch.analysis.metrics.kind import Metric, Reads, Value

if TYPE_CHECKING:
    from liftwatch.analysis.totals import Moments, Summary


class Ratio(Metric):
    """The sum of one metric over the sum of another."""

    type: Literal["ratio"]
    numerator: str = key("The metric above the line.", ...)
    denominator: str = key("The metric below the line.", ...)
    products: NumberColumn = key("Over totals: the column of sums of the two values' products.")

    has_rows = False

    @property
    def parts(self) -> dict[str, str]:
        return {"numerator": self.numerator, "denominator": self.denominator}

    def mistakes(self, reads: Reads, metrics: Mapping[str, Metric]) -> Iterator[Mistake]:
        own = {"type", "better", "guardrail", "prior", *self.parts, *["products"] * reads.totals}
        for name in sorted(self.model_fields_set - own):
            yield (name,), "a ratio reads no rows itself; set this on its numerator or denominator"
        for name, part in self.parts.items():
            if len(metrics[part].values(part, metrics)) > 1:
                yield (name,), f'"{part}" is no sum over units; name a metric that is'
        above, below = (metrics[part] for part in self.parts.values())
        if reads.totals and not self.products:
            yield (), "name the `products` column: the sum of each unit's two values multiplied"
        if reads.totals and (above.source, above.where) != (below.source, below.where):
            yield (), "over totals, both parts need the same `source` and `where`"

    @property
    def description(self) -> str:
        return f"{self.numerator} per {self.denominator}"

    @property
    def mean_name(self) -> str:
        return "ratio"

    def values(self, name: str, metrics: Mapping[str, Metric]) -> tuple[Value, ...]:
        return tuple(metrics[part].values(part, metrics)[0] for part in self.parts.values())

    def period_columns(self, metrics: Mapping[str, Metric]) -> dict[str, str | None]:
        above, below = (metrics[part].period_columns(metrics) for part in self.parts.values())
        return above | {f"below_{sum}": below[sum] for sum in above} | {"products": self.products}

    def summarise(self, moments: "Moments") -> "Summary":
        return moments.of_ratio()
