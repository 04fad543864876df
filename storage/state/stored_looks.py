"""Stored totals as the arrays that the statistics take."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import polars as pl

from liftwatch.analysis.totals import Enrolment, Totals
from liftwatch.storage.settings.definition import Definition

_COLUMNS = [field.name for field in fields(Totals)]


@dataclass(frozen=True)
class StoredLooks:
    """Consecutive looks, the open one last."""

    enrolment: Enrolment
    totals: dict[str, Totals]
    """After variance reduction and phases. These decide."""
    raw: dict[str, Totals]

    def open_look(self) -> "StoredLooks":
        enrolment = (None if each is None else each[-1:] for each in vars(self.enrolment).values())
        return StoredLooks(
            Enrolment(*enrolment),  # type: ignore[arg-type]
            {name: totals[-1:] for name, totals in self.totals.items()},
            {name: totals[-1:] for name, totals in self.raw.items()},
        )


def read_looks(
    frame: Callable[[str], pl.DataFrame], definition: Definition, *, enrolment: str, totals: str
) -> StoredLooks:
    """`frame` runs a query; `enrolment` and `totals` are SQL for rows of those two tables.

    Results that an earlier release published have no `by_phase` or `adjusted`.
    """
    experiment = definition.experiment
    arms, phases = len(experiment.arms), len(experiment.phases)
    by_phase = f"by_phase::double[{phases * arms}]" if phases else "null"
    looks = frame(
        f"""
        select enrolled::double[{arms}] as units, in_several_arms::double as in_several_arms,
            -- A stray exposure can close a look that lies past the open one.
            greatest(epoch(least(as_of, arg_max(as_of, look) over ()) - since), 0) as elapsed,
            {by_phase} as by_phase
        from {enrolment} order by look
        """
    )
    rows = frame(
        f"""
        select * replace (
            -- Where unknown: the fewest converters that can give these sums.
            coalesce(
                converters, ceil(total ^ 2 / nullif(m2 + total ^ 2 / greatest(n, 1), 0) - 1e-9), 0
            ) as converters
        )
        from {totals} order by look, arm
        """
    )
    adjusted = rows
    if "adjusted" in rows.columns:
        own = pl.col("adjusted").struct
        adjusted = rows.with_columns(pl.coalesce(own.field(name), name) for name in _COLUMNS)

    def by_metric(found: pl.DataFrame) -> dict[str, Totals]:
        parts = found.partition_by("metric", as_dict=True)
        return {
            name: Totals(*(column.to_numpy().reshape(-1, arms) for column in numbers))
            for name in experiment.metrics
            for numbers in [parts[name,].select(pl.col(_COLUMNS).cast(pl.Float64))]
        }

    return StoredLooks(
        Enrolment(
            units=looks["units"].to_numpy(),
            in_several_arms=looks["in_several_arms"].to_numpy(),
            elapsed=looks["elapsed"].to_numpy() if definition.exposures.time else None,
            by_phase=looks["by_phase"].to_numpy().reshape(-1, phases, arms) if phases else None,
        ),
        by_metric(adjusted),
        by_metric(rows),
    )
