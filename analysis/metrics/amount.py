"""What the kinds that add up an amount for each unit share."""

from collections.abc import Iterator, Mapping

from liftwatch.analysis.keys import Cap, Mistake, key
from liftwatch.analysis.metrics.kind import Metric, Reads, Term, Value


class Amount(Metric):
    minus: str | None = key("A metric to take away from each unit's sum, such as refunds.")
    cap: Cap = key('The most that one unit can count for: a number, or a percentile as "p99.9".')

    @property
    def parts(self) -> dict[str, str]:
        return super().parts | ({"minus": self.minus} if self.minus else {})

    def mistakes(self, reads: Reads, metrics: Mapping[str, Metric]) -> Iterator[Mistake]:
        yield from super().mistakes(reads, metrics)
        if self.minus:
            taken = metrics[self.minus].values(self.minus, metrics)
            if taken != (Value(taken[0].terms),):
                yield ("minus",), f'"{self.minus}" is no plain sum; name one that has no `cap`'

    def values(self, name: str, metrics: Mapping[str, Metric]) -> tuple[Value, ...]:
        taken = metrics[self.minus].values(self.minus, metrics)[0].terms if self.minus else ()
        terms = (Term(name), *(term._replace(sign=-term.sign) for term in taken))
        return (Value(terms, cap=self.cap),)
