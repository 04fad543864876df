"""An amount per unit that is mostly zero, and rarely negative."""

from collections.abc import Iterator, Mapping
from typing import Literal

from liftwatch.analysis.keys import Mistake
from liftwatch.analysis.metrics.amount import Amount
from liftwatch.analysis.metrics.kind import Metric, Reads


class Revenue(Amount):
    """The sum of a unit's `value`. Refunds are negative rows, or the metric `minus`."""

    type: Literal["revenue"]

    def mistakes(self, reads: Reads, metrics: Mapping[str, Metric]) -> Iterator[Mistake]:
        yield from super().mistakes(reads, metrics)
        if not (self.value or reads.totals):
            yield (), "name the `value` column to add up"
