"""The totals of some looks: as the statistics take them, and as the tables hold them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from liftwatch.analysis.tables import Columns, by_arm, stacked, texts
from liftwatch.analysis.totals import Enrolment, Floats, Totals
from liftwatch.analysis.trajectory import Tables
from liftwatch.storage.counting.arrays import Hashes, Integers, digest
from liftwatch.storage.database import literal
from liftwatch.storage.settings.definition import Definition

SUMS = [field.name for field in fields(Totals)]
_SHOWN = ("n", "total", "mean", "cap")


class MetricLooks(NamedTuple):
    """Each array is shaped (looks, arms). The `converters` are NaN where the source lacks them."""

    raw: Totals
    adjusted: Totals
    shown: Mapping[str, Floats]
    """The columns of `arms` that, for a ratio or a quantile, are not those of the totals."""


@dataclass(frozen=True)
class StoredLooks:
    """Consecutive looks, the open one last."""

    definition: Definition
    first_look: int
    as_of: NDArray[np.datetime64]
    since: np.datetime64
    by_phase: Integers
    """Shaped (looks, strata, arms)."""
    in_several_arms: Integers
    metrics: Mapping[str, MetricLooks]

    @cached_property
    def enrolment(self) -> Enrolment:
        # A stray exposure can close a look that lies past the open one.
        age = np.fmin(self.as_of, self.as_of[-1]) - self.since
        return Enrolment(
            units=self.by_phase.sum(1).astype(float),
            in_several_arms=self.in_several_arms.astype(float),
            elapsed=np.fmax(age / np.timedelta64(1, "s"), 0)
            if self.definition.exposures.time
            else None,
            by_phase=self.by_phase.astype(float) if self.definition.experiment.phases else None,
        )

    @cached_property
    def raw(self) -> dict[str, Totals]:
        return {name: _with_converters(own.raw) for name, own in self.metrics.items()}

    @cached_property
    def totals(self) -> dict[str, Totals]:
        """After variance reduction and phases. These decide."""
        return {name: _filled(own.adjusted, self.raw[name]) for name, own in self.metrics.items()}

    @property
    def began(self) -> datetime | None:
        return cast(datetime | None, self.since.item())

    @property
    def pending(self) -> dict[str, int]:
        """By metric, the units of the open look that it does not count yet."""
        counted = {name: own.shown["n"][-1].sum() for name, own in sorted(self.metrics.items())}
        left = {name: round(self.by_phase[-1].sum() - n) for name, n in counted.items()}
        return {name: units for name, units in left.items() if units > 0}

    def after(self, earlier: "StoredLooks") -> "StoredLooks":
        """With those of `earlier` in front that come before these."""
        count = self.first_look - earlier.first_look

        def joined(old: Any, new: Any) -> Any:
            if isinstance(new, Totals):
                return Totals.stacked([old[:count], new])
            if isinstance(new, Mapping):
                return {key: joined(old[key], own) for key, own in new.items()}
            if isinstance(new, MetricLooks):
                return MetricLooks(*map(joined, old, new))
            return np.concatenate([old[:count], new])

        by_look = ("as_of", "by_phase", "in_several_arms", "metrics")
        both = {name: joined(getattr(earlier, name), getattr(self, name)) for name in by_look}
        return replace(self, first_look=earlier.first_look, **both)

    def tables(self, analysed: Tables) -> dict[str, Columns]:
        """The store's tables that have rows for each look."""
        look, metrics = analysed.looks["look"], self.metrics.items()
        of_look = {"closed": look < look[-1], "as_of": self.as_of, "units": analysed.looks["units"]}

        def with_own(table: Columns, *names: str) -> Columns:
            return table | {name: of_look[name][table["look"] - look[0]] for name in names}

        enrolment = {
            "enrolled": _listed(self.by_phase.sum(1)),
            "in_several_arms": self.in_several_arms,
            "since": np.full(len(look), self.since),
            "by_phase": _listed(self.by_phase.reshape(len(look), -1)),
            "digest": self._digests(look),
        }
        shown = {
            column: np.concatenate([grids[column].ravel() for grids in every])
            for every in [[{**own.shown, "converters": own.raw.converters} for _, own in metrics]]
            for column in every[0]
        }
        positions: list[Any] = [*range(self.by_phase.shape[-1])]
        totals = [
            by_arm(positions, {"metric": name, "look": look}, vars(own.raw) | adjusted)
            for name, own in metrics
            for adjusted in [{f"adjusted_{sum}": grid for sum, grid in vars(own.adjusted).items()}]
        ]
        return {
            "looks": analysed.looks | of_look | enrolment,
            "totals": (rows := stacked(totals)) | {"arm": rows["arm"].astype(np.int8)},
            "arms": with_own(analysed.arms, "closed") | shown,
            "trajectory": with_own(analysed.trajectory, *of_look),
        }

    def _digests(self, look: Integers) -> Hashes:
        grids: list[NDArray[Any]] = [self.by_phase.reshape(len(look), -1)]
        for name, raw in self.raw.items():
            # The last digits of the adjusted ones vary with the batching.
            adjusted = (self.totals[name].total, self.totals[name].m2)
            grids += [raw.n, raw.converters, raw.total, raw.m2, *np.float32(adjusted)]  # type: ignore[arg-type,misc]
        others = [look, look < look[-1], self.as_of.astype(np.int64), self.in_several_arms]
        values = np.column_stack([*grids, *others]) + 0.0
        settings = np.uint64(int(self.definition.fingerprint, 16))
        positions = np.broadcast_to(np.arange(values.shape[1]), values.shape)
        return np.asarray(digest(values, positions).sum(1) + settings)


def read_looks(
    fetch: Callable[[str], Columns], definition: Definition, enrolment: str, schema: str
) -> StoredLooks:
    """From the table `enrolment`, and the `totals` and `arms` of `schema`. `fetch` runs a query.

    Results that an earlier release published lack some columns.
    """
    enrolment, totals, arms = (
        f"(select *, rowid as position from {table} where experiment = {literal(definition.name)})"
        for table in (enrolment, f"{schema}.totals", f"{schema}.arms")
    )
    strata, width = definition.shape
    by_phase = "by_phase" if definition.experiment.phases else "enrolled"
    looks = fetch(f"select as_of, since, in_several_arms from {enrolment} order by look")
    units = fetch(f"select unnest({by_phase}) as units from (from {enrolment} order by look)")
    adjusted = ", ".join(f"{sum}: null::double" for sum in SUMS)
    both = ", ".join(f"{sum}::double as {sum}, adjusted.{sum} as adjusted_{sum}" for sum in SUMS)
    sums = fetch(
        f"""
        select metric, {both}
        from (from {totals} union all by name select {{{adjusted}}} as adjusted where false)
        order by look, arm
        """
    )
    shown = fetch(
        f"""
        select metric, {", ".join(f"{name}::double as {name}" for name in _SHOWN)}
        from (from {arms} union all by name select null::double as cap where false)
        order by look, position
        """
    )

    def grids(table: Columns, metric: str, names: Any, prefix: str = "") -> dict[str, Floats]:
        own = table["metric"] == metric
        return {n: np.ma.filled(table[prefix + n], np.nan)[own].reshape(-1, width) for n in names}

    as_of, since = (np.ma.filled(looks[name], np.datetime64("NaT")) for name in ("as_of", "since"))
    return StoredLooks(
        definition,
        1,
        as_of,
        since[-1],
        units["units"].reshape(-1, strata, width),
        looks["in_several_arms"],
        {
            name: MetricLooks(
                Totals(**grids(sums, name, SUMS)),
                Totals(**grids(sums, name, SUMS, "adjusted_")),
                grids(shown, name, _SHOWN),
            )
            for name in definition.experiment.metrics
        },
    )


def _with_converters(totals: Totals) -> Totals:
    """Where they are unknown: the fewest that can give these sums."""
    if not np.isnan(totals.converters).any():
        return totals
    squares = totals.m2 + totals.total**2 / np.maximum(totals.n, 1)
    fewest = np.ceil(totals.total**2 / np.where(squares, squares, np.inf) - 1e-9) + 0.0
    return _filled(totals, replace(totals, converters=fewest))


def _filled(totals: Totals, others: Totals) -> Totals:
    pairs = zip(vars(totals).values(), vars(others).values(), strict=True)
    return Totals(*(np.where(np.isnan(own), other, own) for own, other in pairs))


def _listed(rows: Integers) -> NDArray[np.object_]:
    """As texts, which DuckDB casts to lists."""
    return texts(list(map(str, rows.tolist())))
