"""Where the looks fall in the order of enrolment."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.totals import Floats
from liftwatch.storage.counting.clock import FAR, HOUR, MICROSECOND, Clock, as_microseconds, as_time
from liftwatch.storage.counting.relations import (
    Integers,
    Relation,
    from_frame,
    sorted_column,
    table,
)
from liftwatch.storage.counting.units import Units
from liftwatch.storage.database import Connection
from liftwatch.storage.settings.definition import Definition

MAX_LOOKS = 500_000


@dataclass(frozen=True)
class Base:
    """The last stored look that still holds. Look 0 is the start."""

    look: int = 0
    place: int = -FAR
    ahead: int = 0
    """Units that enrolled before `place`."""
    since: datetime | None = None
    """When the first unit enrolled."""
    by_phase: Sequence[int] | None = None
    """Its units by stratum and arm."""
    in_several_arms: int = 0


class Cuts(NamedTuple):
    places: Relation
    """Each `place` at which a look closes, with the first such `look`."""
    tied: Relation
    """The `look` of each unit that enrolled at one of those places."""

    def with_look(self, relation: Relation, known_at: str) -> Relation:
        """Adds to rows of a unit the first `look` that knows them."""
        return f"""(
            select dated.*, greatest(cuts.look, tied.look) as look
            from {relation} as dated
            asof join {self.places} as cuts on dated.{known_at} <= cuts.place
            left join {self.tied} as tied using (unit_hash, unit)
        )"""


class Looks(NamedTuple):
    cuts: Cuts
    enrolment: Relation
    """As the stored table of that name."""
    entering: Relation
    """The `n` units that each `look` adds to a `metric`, by `arm` and `stratum`.

    Without a window, also their sums of `days` from the first hour, and of `squared_days`.
    """
    added: Integers
    """The same for all arms and strata, shaped (metrics, looks)."""
    elapsed: Floats
    """Seconds from the first enrolment to each look; zero without times."""

    def growth(self, metric: int) -> tuple[Integers, Floats]:
        """The units that each look has more than the base, and its `elapsed`."""
        return self.added[metric].cumsum(), self.elapsed


def check_number_of_looks(looks: int, advice: str) -> None:
    if looks > MAX_LOOKS:
        raise UsageError(
            f"this would take {looks:,} looks, and the limit is {MAX_LOOKS:,}. {advice}"
        )


def cut_looks(
    con: Connection,
    definition: Definition,
    units: Units,
    clock: Clock,
    base: Base,
    row_texts: Relation | None = None,
) -> Looks:
    """The looks after `base`. `units` must hold all from its place on, less the longest window.

    Where units have no id, `row_texts` gives each `unit` a `text` to stand for one.
    """
    experiment = definition.experiment
    every, arms = experiment.look_every, len(experiment.arms)
    cell, cells = f"stratum * {arms} + arm", arms * units.strata
    bits = (cells - 1).bit_length()
    places = sorted_column(
        con, f"select place * {1 << bits} + {cell} from {units.enrolled}", np.int64
    )
    cell_at = places.astype(np.int16) & ((1 << bits) - 1)
    places >>= bits

    # `units` may begin anywhere before the base; adding `offset` to a position gives a rank.
    offset = base.ahead - int(np.searchsorted(places, base.place))
    enrolled = offset + len(places)
    check_number_of_looks(
        enrolled // every,
        f"Set look_every = {10 ** len(str(enrolled // 10_000))} or more for {enrolled:,} units.",
    )
    ends = np.arange(base.look * every, enrolled + 1, every) - offset
    as_of = np.concatenate([[base.place], places[ends[1:] - 1], [FAR]])
    looks = pl.DataFrame(
        {
            "look": base.look + np.arange(len(as_of)),
            "place": as_of,
            "ahead": offset + np.searchsorted(places, as_of),
        }
    )
    cuts = _break_ties(con, units, looks.unique("place", keep="first"), every, row_texts)
    in_order = con.sql(f"select {cell} as cell from {cuts.tied} order by rank").fetchnumpy()["cell"]
    cell_at[_at_any(places, np.unique(as_of))] = in_order

    def added(positions: Integers) -> Integers:
        """The units between `positions`, shaped (looks, strata, arms)."""
        counts = [np.searchsorted(np.flatnonzero(cell_at == c), positions) for c in range(cells)]
        return np.diff(np.array(counts, np.int64).T, axis=0).reshape(-1, units.strata, arms)

    enrolling = added(np.append(ends, len(places)))
    by_cell, days = enrolling.reshape(-1, cells), np.zeros((2, len(enrolling), cells))
    for each in range(cells if clock.first_hour is not None else 0):
        own = places[ends[0] :][cell_at[ends[0] :] == each]
        days[:, :, each] = _sums_of_days(own, clock.first_hour or 0, by_cell[:, each])
    so_far = np.add(base.by_phase or 0, by_cell.cumsum(0))
    entering = np.stack([enrolling] * len(experiment.metrics))
    for number, name in enumerate(experiment.metrics):
        if wait := experiment.wait_of(name) // MICROSECOND:
            closed = np.minimum(as_of, clock.closes_until(definition, name)) - wait
            entering[number] = added(np.searchsorted(places, closed, side="right"))
    metrics, look, stratum, arm = np.indices(entering.shape).reshape(4, -1)
    grid = {"metric": metrics, "look": base.look + 1 + look, "stratum": stratum, "arm": arm}
    grid["days"], grid["squared_days"] = np.tile(days.reshape(2, -1), len(entering))

    since = base.since
    if since is None and clock.first_hour is not None:
        since = as_time(int(places[np.searchsorted(places, clock.first_hour)]))
    closed_at = pl.col("place").cast(pl.Datetime("us")) if definition.exposures.time else None
    is_closed = pl.col("place") < FAR
    enrolment = looks[1:].with_columns(
        closed=is_closed,
        as_of=pl.when(is_closed)
        .then(closed_at)
        .otherwise(pl.lit(as_time(clock.now), pl.Datetime("us"))),
        since=pl.lit(since, pl.Datetime("us")),
        enrolled=so_far.reshape(enrolling.shape).sum(1),
        by_phase=so_far,
        in_several_arms=base.in_several_arms + _crossed(con, units, cuts, looks["look"]).cumsum(),
    )
    return Looks(
        cuts,
        from_frame(con, "new_enrolment", enrolment),
        from_frame(con, "entering", pl.DataFrame(grid | {"n": entering.ravel()})),
        entering.sum((2, 3)),
        (np.minimum(as_of[1:], clock.now) - as_microseconds(since)) / 1e6
        if since and clock.now is not None
        else np.zeros(len(enrolment)),
    )


def _break_ties(
    con: Connection, units: Units, looks: pl.DataFrame, every: int, row_texts: Relation | None
) -> Cuts:
    """Orders by a fixed hash the units that share a closing time. Other ties move no look."""
    places = from_frame(con, "cuts", looks)
    named = "select *, unit as name from at_cut"
    if row_texts:
        # Identical rows are numbered, so that they do not stay together.
        named = f"""
            select at_cut.*, concat(text, row_number() over (partition by text)) as name
            from at_cut join (from {row_texts} where unit in (select unit from at_cut)) using (unit)
        """
    tied = f"""
        with at_cut as (
            from {units.enrolled} join (select place, ahead from {places}) using (place)
        )
        select unit_hash, unit, arm, stratum,
            ahead + row_number() over (partition by place order by md5_number(name), name) as rank,
            (rank - 1) // {every} + 1 as look
        from ({named})
    """
    return Cuts(places, table(con, "tied", tied))


def _sums_of_days(places: Integers, origin: int, counts: Integers) -> Floats:
    """Of the days from `origin`, and of their squares, for each run of `counts` places."""
    days, some = np.subtract(places, origin, out=places) / (24 * HOUR), counts > 0
    sums, starts = np.zeros((2, len(counts))), (counts.cumsum() - counts)[some]
    sums[0, some] = np.add.reduceat(days, starts)
    sums[1, some] = np.add.reduceat(np.square(days, out=days), starts)
    return sums


def _at_any(places: Integers, wanted: Integers) -> NDArray[np.bool_]:
    """Which of the sorted `places` are among the distinct `wanted`."""
    edges = np.zeros(len(places) + 1, np.int8)
    np.add.at(edges, np.searchsorted(places, wanted), 1)
    np.add.at(edges, np.searchsorted(places, wanted, side="right"), -1)
    return edges.cumsum(dtype=np.int8)[:-1] > 0


def _crossed(con: Connection, units: Units, cuts: Cuts, looks: pl.Series) -> Integers:
    """The units that each look after the first is the first to see in a second arm."""
    found = np.zeros(0, np.int64)
    if units.crossing:
        dated = cuts.with_look(units.crossing, "crossed_at")
        found = con.sql(f"select look from {dated} where look > {looks[0]}").fetchnumpy()["look"]
    return np.bincount(found - looks[1], minlength=len(looks) - 1)
