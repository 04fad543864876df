"""Who enrolled, when, and in which arm."""

from typing import NamedTuple

from liftwatch.storage.counting.clock import as_microseconds
from liftwatch.storage.counting.relations import Relation, shared_hashes, table
from liftwatch.storage.database import Connection, literal, run, scalar
from liftwatch.storage.events.columns import matches, number_column, text_column
from liftwatch.storage.settings.definition import Definition


class Units(NamedTuple):
    enrolled: Relation
    """`unit_hash`, `unit`, `arm`, `stratum`, `place`, and the traits of its first row.

    A unit stays in its first arm.
    """
    crossing: Relation | None = None
    """The units that were later seen in another: `unit_hash`, `unit` and `crossed_at`."""
    strata: int = 1
    """Sums are kept apart for each `stratum`, which is a phase, numbered from 0."""


def arm_index(definition: Definition, column: str) -> str:
    """SQL for an arm's position in `arms`. Case is ignored unless it tells two arms apart."""
    arms = definition.experiment.arms
    fold = "lower" if len({arm.lower() for arm in arms}) == len(arms) else ""
    cases = [f"when {fold}({literal(arm)}) then {index}" for index, arm in enumerate(arms)]
    return f"(case {fold}({text_column(column)}) {' '.join(cases)} end)::tinyint"


def outside_span(definition: Definition) -> str:
    """SQL `when` clauses that name the rows outside `start`, `end` and the phases."""
    start, end = (f"{literal(at)}::timestamp" if at else "null" for at in definition.span)
    unfit = [n for n, phase in enumerate(definition.experiment.phases) if not all(phase.split)]
    return f"""
        when time < {start} then 'before_start' when time > {end} then 'after_end'
        when {phase_at(definition, "epoch_us(time)")} in {unfit}::integer[] then 'phase_without_arm'
    """


def phase_at(definition: Definition, microseconds: str) -> str:
    later = map(as_microseconds, definition.phase_starts[1:])
    return f"({' + '.join(f'({microseconds} >= {start})::integer' for start in later) or 0})"


def traits_of(definition: Definition) -> dict[str, str]:
    """SQL for what a unit takes from its first exposure, by the name that it gets."""
    numbers, texts = map(
        enumerate, (definition.experiment.covariates, definition.experiment.segments)
    )
    return {f"covariate_{n}": f"{number_column(name)}::varchar::double" for n, name in numbers} | {
        f"segment_{n}": f"coalesce(left({text_column(name)}, 80), '(blank)')" for n, name in texts
    }


def exposures_among(events: Relation, definition: Definition) -> Relation:
    """The events that match the experiment's `where`, with the `reason` why any cannot enrol."""
    column = definition.exposures.arm or ""
    return f"""(
        select unit_hash, unit, place, {text_column(column)} as label,
            {arm_index(definition, column)} as arm,
            {"".join(f"{sql} as {name}, " for name, sql in traits_of(definition).items())}
            case
                when label is null then 'unrelated'
                when repeat in ('repeat', 'conflicting_id') then repeat
                {outside_span(definition)}
                when unit is null then 'no_unit'
                when arm is null then 'unknown_arm'
            end as reason
        from {events} where {matches(definition.experiment.where)}
    )"""


def enrol(con: Connection, definition: Definition, events: Relation) -> Units:
    # Left as a query, because scanning the store again costs less than holding every unit.
    exposures = f"(from {exposures_among(events, definition)} where reason is null)"
    traits, phase = list(traits_of(definition)), phase_at(definition, "place")
    columns = ", ".join(["unit_hash", "unit", "arm", f"{phase} as stratum", "place", *traits])
    design = definition.experiment.design
    splits = [list(shares) for shares in design.phases or [design.shares]]
    if not (shared := shared_hashes(con, f"select unit_hash from {exposures}")):
        return Units(f"(select {columns} from {exposures})", None, len(splits))
    returning = table(
        con,
        "returning_units",
        f"""
        select unit_hash, unit, min(arm) as arm, min(place) as place,
            {"".join(f"min((place, {name}))[2] as {name}, " for name in traits)}
            if(min(arm) < max(arm), max(place), null) as crossed_at
        from {exposures} semi join {shared} on unit_hash = hash
        group by unit_hash, unit
        """,
    )
    enrolled = f"""(
        select {columns} from {exposures} anti join {returning} using (unit_hash)
        union all
        select {columns} from {returning}
    )"""
    if not scalar(con, f"select count(crossed_at) from {returning}"):
        return Units(enrolled, None, len(splits))
    crossing = f"(from {returning} where crossed_at is not null)"
    # Of exponential draws with the planned shares as rates, each is least as often as its share.
    draw = f"""-ln((md5_number(concat(unit, ' ', arm))::double + 1) / 2 ^ 128)
        / {splits}[{phase} + 1][arm + 1]"""
    run(
        con,
        f"""
        update {returning} as returned set arm = first.arm, crossed_at = first.crossed_at
        from (
            select unit_hash, unit, arg_min(arm, (place, {draw})) as arm,
                min(place, 2)[2] as crossed_at
            from (
                select unit_hash, unit, arm, min(place) as place
                from {exposures} semi join {crossing} using (unit_hash, unit) group by all
            )
            group by unit_hash, unit
        ) as first
        where returned.unit_hash = first.unit_hash and returned.unit = first.unit
        """,
    )
    return Units(enrolled, crossing, len(splits))
