"""Where the looks fall in the order of enrolment.

Makes `new_enrolment`, and what `with_look` needs to date any other row.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftwatch.analysis.errors import UsageError
from liftwatch.storage.counting.arrays import create_table, sorted_column
from liftwatch.storage.counting.clock import FAR, Clock, as_time
from liftwatch.storage.counting.events import events_view, row_text
from liftwatch.storage.counting.outcomes import window_of
from liftwatch.storage.database import Connection, run
from liftwatch.storage.settings.definition import Definition

MAX_LOOKS = 500_000

Integers = NDArray[np.int64]

_ARM_BITS = 6


@dataclass(frozen=True)
class Base:
    """The last stored look that still holds. Look 0 is the start."""

    look: int = 0
    place: int = -FAR
    ahead: int = 0
    """Units that enrolled before `place`."""
    since: datetime | None = None
    """When the first unit enrolled."""


def check_number_of_looks(looks: int, advice: str) -> None:
    if looks > MAX_LOOKS:
        raise UsageError(
            f"this would take {looks:,} looks, and the limit is {MAX_LOOKS:,}. {advice}"
        )


def cut_looks(
    con: Connection, definition: Definition, base: Base, clock: Clock
) -> dict[str, Integers]:
    """Cuts the looks after `base`. For each metric, gives the units that each look adds per arm.

    `units` must hold all that enrolled from `base.place` on, less the longest window.
    """
    every, arms = definition.experiment.look_every, len(definition.experiment.arms)
    places = sorted_column(con, f"select place * {1 << _ARM_BITS} + arm from units", np.int64)
    arm_at = places.astype(np.int8) & ((1 << _ARM_BITS) - 1)
    places >>= _ARM_BITS

    # `units` may begin anywhere before the base; adding `offset` to a position gives a rank.
    offset = base.ahead - int(np.searchsorted(places, base.place))
    enrolled = offset + len(places)
    check_number_of_looks(
        enrolled // every,
        f"Set look_every = {10 ** len(str(enrolled // 10_000))} or more for {enrolled:,} units.",
    )
    ends = np.arange(base.look * every, enrolled + 1, every) - offset
    timed = bool(definition.exposures.time)
    closing = np.concatenate([[base.place], places[ends[1:] - 1]])
    as_of = np.append(closing, FAR)
    create_table(
        con,
        "cuts",
        look=base.look + np.arange(len(as_of)),
        place=as_of,
        ahead=offset + np.searchsorted(places, as_of),
    )
    _break_ties(con, definition, base, places, arm_at, np.unique(closing))

    def added(positions: Integers) -> Integers:
        counts = [np.searchsorted(np.flatnonzero(arm_at == arm), positions) for arm in range(arms)]
        return np.diff(np.array(counts, np.int64).T, axis=0)

    enrolling = added(np.append(ends, len(places)))
    entering = dict.fromkeys(definition.experiment.metrics, enrolling)
    for name, metric in definition.experiment.metrics.items():
        if metric.window:
            until = clock.closes_windows_until(definition.experiment.source_of(metric))
            closed = np.minimum(as_of, until) - window_of(metric)
            entering[name] = added(np.searchsorted(places, closed, side="right"))
    since = base.since
    if since is None and clock.first_hour is not None:
        since = as_time(int(places[np.searchsorted(places, clock.first_hour)]))
    _write_enrolment(con, base, enrolling, since, as_time(clock.now), timed=timed)
    return entering


def with_look(relation: str, known_at: str) -> str:
    """SQL that adds to rows of a unit the first `look` that knows them, if any does yet."""
    return f"""
        select dated.*, greatest(first_look.look, tied.look) as look
        from ({relation}) as dated
        asof join first_look on dated.{known_at} <= first_look.place
        left join tied using (unit_hash, unit)
    """


def look_grid(base: Base, counts: Integers) -> dict[str, NDArray[Any]]:
    """`counts`, shaped (looks after `base`, arms), as the columns of a table."""
    look, arm = np.indices(counts.shape)
    return {"look": base.look + 1 + look.ravel(), "arm": arm.ravel(), "n": counts.ravel()}


def _break_ties(
    con: Connection,
    definition: Definition,
    base: Base,
    places: Integers,
    arm_at: NDArray[np.int8],
    closing: Integers,
) -> None:
    """Orders by a fixed hash the units that share a closing time. Other ties move no look."""
    source = definition.experiment.source
    named = "select *, unit as name from at_cut"
    if not definition.exposures.unit:
        # Rows stand in for ids. Identical ones are numbered, so that they do not stay together.
        text = row_text(con, definition, source)
        named = f"""
            select at_cut.*, concat(text, row_number() over (partition by text)) as name
            from at_cut join (select unit, {text} as text from {events_view(definition, source)}
                where unit in (select unit from at_cut)) using (unit)
        """
    run(
        con,
        f"""
        create or replace temp table first_look as
        select place, min(look) as look from cuts group by place;

        create or replace temp table tied as
        with at_cut as (
            from units join (
                select distinct place, ahead from cuts where look < (select max(look) from cuts)
            ) using (place)
        )
        select unit_hash, unit, arm,
            ahead + row_number() over (partition by place order by md5_number(name), name) as rank,
            (rank - 1) // {definition.experiment.look_every} + 1 as look
        from ({named})
        """,
    )
    first, last = np.searchsorted(places, closing), np.searchsorted(places, closing, side="right")
    edges = np.zeros(len(places) + 1, np.int8)
    np.add.at(edges, first, 1)
    np.add.at(edges, last, -1)
    in_order = con.sql("select arm from tied order by rank").fetchnumpy()["arm"]
    arm_at[edges.cumsum(dtype=np.int8)[:-1] > 0] = in_order


def _write_enrolment(
    con: Connection,
    base: Base,
    entering: Integers,
    since: datetime | None,
    latest: datetime | None,
    *,
    timed: bool,
) -> None:
    create_table(con, "entering", **look_grid(base, entering))
    crossing = with_look("from returning_units where crossed_at is not null", "crossed_at")
    run(
        con,
        f"""
        create or replace temp table new_enrolment as
        with before as (from experiment.enrolment where look = {base.look}),
        counts as (
            select look, list(n order by arm) as enrolled
            from (
                select look, arm, coalesce((select enrolled from before)[arm + 1], 0)
                    + sum(n) over (partition by arm order by look) as n
                from entering
            )
            group by look
        )
        select look, look < max(look) over () as closed,
            case when not closed then $latest::timestamp when {timed} then make_timestamp(place) end
                as as_of,
            $since::timestamp as since, place, ahead, enrolled,
            coalesce((select in_several_arms from before), 0)
                + sum(coalesce(crossed, 0)) over (order by look) as in_several_arms
        from counts
        join cuts using (look)
        left join (select look, count(*) as crossed from ({crossing}) group by look) using (look)
        """,
        {"since": since, "latest": latest},
    )
