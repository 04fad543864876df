"""Who enrolled, when, and in which arm.

Makes `units(unit_hash, unit, arm, place, crossed_at)`. A unit stays in its first arm, and
`crossed_at` is the place at which it was first seen in another.
"""

from collections import Counter

from liftwatch.analysis.errors import UsageError
from liftwatch.storage.counting.arrays import find_shared_hashes
from liftwatch.storage.counting.events import events_view
from liftwatch.storage.database import Connection, literal, run, scalar
from liftwatch.storage.events.columns import matches, text_column
from liftwatch.storage.settings.definition import Definition

Fates = Counter[tuple[str | None, str, str, str | None]]
"""Rows by metric (None for exposures), source, reason and detail."""

MAX_UNNAMED_ARMS = 1000


def arm_index(definition: Definition, column: str) -> str:
    """SQL for an arm's position in `arms`. Case is ignored unless it tells two arms apart."""
    arms = definition.experiment.arms
    fold = "lower" if len({arm.lower() for arm in arms}) == len(arms) else ""
    cases = [f"when {fold}({literal(arm)}) then {index}" for index, arm in enumerate(arms)]
    return f"(case {fold}({text_column(column)}) {' '.join(cases)} end)::tinyint"


def outside_span(definition: Definition) -> str:
    """SQL `when` clauses that name the rows outside `start` and `end`."""
    start, end = (f"{literal(at)}::timestamp" if at else "null" for at in definition.span)
    return f"when time < {start} then 'before_start' when time > {end} then 'after_end'"


def enrol(con: Connection, definition: Definition) -> Fates:
    _select_exposures(con, definition)
    set_aside = _fates_of_rows(con, definition)
    _group_returning_units(con, definition)
    # A view, because scanning the store again costs less than holding every unit in memory.
    run(
        con,
        """
        create or replace temp view units as
        select unit_hash, unit, arm, place, null::bigint as crossed_at
        from exposures anti join returning_units using (unit_hash)
        where fate is null
        union all
        from returning_units
        """,
    )
    source = definition.experiment.source
    enrolled = scalar(con, "select count(*) from units")
    set_aside[None, source, "repeat_exposure", None] = (
        set_aside[None, source, "counted", None] - enrolled
    )
    set_aside[None, source, "counted", None] = enrolled
    return set_aside


def _select_exposures(con: Connection, definition: Definition) -> None:
    column = definition.exposures.arm or ""
    run(
        con,
        f"""
        create or replace temp view exposures as
        select unit_hash, unit, place, {text_column(column)} as label,
            {arm_index(definition, column)} as arm,
            case
                when label is null then 'unrelated'
                when repeat in ('repeat', 'conflicting_id') then repeat
                {outside_span(definition)}
                when unit is null then 'no_unit'
                when arm is null then 'unknown_arm'
            end as fate
        from {events_view(definition, definition.experiment.source)}
        where {matches(definition.experiment.where)}
        """,
    )


def _fates_of_rows(con: Connection, definition: Definition) -> Fates:
    source = definition.experiment.source
    counts = run(
        con,
        f"""
        select coalesce(fate, 'counted'), if(fate = 'unknown_arm', label, null), count(*)
        from exposures group by all limit {2 * MAX_UNNAMED_ARMS}
        """,
    )
    if sum(label is not None for _, label, _ in counts) > MAX_UNNAMED_ARMS:
        raise UsageError(
            f'the column "{definition.exposures.arm}" holds over {MAX_UNNAMED_ARMS:,} different '
            f"values. Set `arm` under [sources.{source}] to the column that names the arm."
        )
    fates: Fates = Counter({(None, source, fate, label): count for fate, label, count in counts})
    if definition.experiment.where:
        every = scalar(con, f"select count(*) from {events_view(definition, source)}")
        fates[None, source, "unrelated", None] += every - fates.total()
    return fates


def _group_returning_units(con: Connection, definition: Definition) -> None:
    """Makes `returning_units`: like `units`, but for those with several exposures."""
    shared = find_shared_hashes(con, "select unit_hash from exposures where fate is null")
    run(
        con,
        f"""
        create or replace temp table returning_units as
        select unit_hash, unit, min(arm) as arm, min(place) as place,
            if(min(arm) < max(arm), max(place), null) as crossed_at
        from exposures semi join shared_hashes on unit_hash = hash
        where fate is null and {shared}
        group by unit_hash, unit
        """,
    )
    if not (shared and scalar(con, "select count(crossed_at) from returning_units")):
        return
    # Of exponential draws with the planned shares as rates, each is least as often as its share.
    draw = f"""-ln((md5_number(concat(unit, ' ', arm))::double + 1) / 2 ^ 128)
        / {list(definition.experiment.design.shares)}[arm + 1]"""
    run(
        con,
        f"""
        update returning_units set arm = mixed.arm, crossed_at = mixed.crossed_at
        from (
            select unit_hash, unit, arg_min(arm, (place, {draw})) as arm,
                min(place, 2)[2] as crossed_at
            from (
                select unit_hash, unit, arm, min(place) as place
                from exposures
                semi join (from returning_units where crossed_at >= place) using (unit_hash, unit)
                where fate is null
                group by all
            )
            group by unit_hash, unit
        ) as mixed
        where returning_units.unit_hash = mixed.unit_hash and returning_units.unit = mixed.unit
        """,
    )
