"""Stored totals as the arrays that the statistics take."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from liftwatch.analysis.totals import Enrolment, Totals
from liftwatch.storage.settings.definition import Definition


@dataclass(frozen=True)
class StoredLooks:
    """Consecutive looks, the open one last."""

    enrolment: Enrolment
    totals: dict[str, Totals]

    def open_look(self) -> "StoredLooks":
        last, elapsed, ended = np.s_[-1:], self.enrolment.elapsed, self.enrolment.ended
        enrolment = Enrolment(
            self.enrolment.units[last],
            self.enrolment.in_several_arms[last],
            None if elapsed is None else elapsed[last],
            None if ended is None else ended[last],
        )
        return StoredLooks(enrolment, {name: totals[last] for name, totals in self.totals.items()})


def read_looks(
    frame: Callable[[str], pl.DataFrame], definition: Definition, *, enrolment: str, totals: str
) -> StoredLooks:
    """`frame` runs a query; `enrolment` and `totals` are SQL for rows of those two tables."""
    arms = len(definition.experiment.arms)
    looks = frame(
        f"""
        select enrolled::double[{arms}] as units, in_several_arms::double as in_several_arms,
            -- A stray exposure can close a look that lies past the open one.
            greatest(epoch(least(as_of, arg_max(as_of, look) over ()) - since), 0) as elapsed
        from {enrolment} order by look
        """
    )
    by_metric = frame(
        f"""
        select metric, n::double as n, total, m2, absolute,
            -- Where unknown: the fewest converters that can give these sums.
            coalesce(
                converters, ceil(total ^ 2 / nullif(m2 + total ^ 2 / greatest(n, 1), 0) - 1e-9), 0
            ) as converters
        from {totals} order by look, arm
        """
    ).partition_by("metric", as_dict=True, include_key=False)
    return StoredLooks(
        Enrolment(
            units=looks["units"].to_numpy(),
            in_several_arms=looks["in_several_arms"].to_numpy(),
            elapsed=looks["elapsed"].to_numpy() if definition.exposures.time else None,
        ),
        {
            name: Totals(**{c.name: c.to_numpy().reshape(-1, arms) for c in by_metric[name,]})
            for name in definition.experiment.metrics
        },
    )
