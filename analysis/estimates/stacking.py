"""Asks for an estimate, to be made in one call with all others of the same model."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from liftwatch.analysis.together import Ask
from liftwatch.analysis.totals import Totals


def ask(estimate: Callable[..., Any], totals: Totals, *settings: Any, **named: Any) -> Ask:
    """`estimate` must give a row for each look, from that look's totals alone."""
    return Ask(_Stacked(estimate, settings, tuple(named.items()), totals.n.shape[1]), totals)


@dataclass(frozen=True)
class _Stacked:
    estimate: Callable[..., Any]
    settings: tuple[Hashable, ...]
    named: tuple[tuple[str, Hashable], ...]
    arms: int

    def __call__(self, each: list[Totals]) -> Iterator[Any]:
        found = self.estimate(Totals.stacked(each), *self.settings, **dict(self.named))
        for start, stop in pairwise(accumulate((len(own.n) for own in each), initial=0)):
            if isinstance(found, np.ndarray):
                yield found[start:stop]
            else:
                yield type(found)(*(values[start:stop] for values in vars(found).values()))
