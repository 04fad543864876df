"""Counts an experiment's events into looks, redoing only the looks that new rows can change."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from liftwatch.storage.counting import subsets
from liftwatch.storage.counting.clock import Clock, read_clock
from liftwatch.storage.counting.events import Rows, row_text, select_events
from liftwatch.storage.counting.looks import Base, cut_looks
from liftwatch.storage.counting.outcomes import Outcomes, attribute, unit_values
from liftwatch.storage.counting.periods import count_periods
from liftwatch.storage.counting.relations import Relation, table
from liftwatch.storage.counting.sums.covariates import history_of, sum_covariates
from liftwatch.storage.counting.sums.exact import Sums, add_up, moments_of
from liftwatch.storage.counting.sums.levels import still_hold
from liftwatch.storage.counting.sums.parts import by_day, by_segment
from liftwatch.storage.counting.tally import summed, tally_of
from liftwatch.storage.counting.units import Units, enrol, traits_of
from liftwatch.storage.database import Connection, rows
from liftwatch.storage.settings.definition import Definition

Sources = Mapping[str, Rows]


@dataclass(frozen=True)
class Counted:
    """The looks from `first_look` on."""

    first_look: int
    enrolment: Relation
    moments: Relation
    tally: Relation
    """The whole tally if `first_look` is 1, or else what to add to the earlier one."""
    sums: Sums | None = None
    covariates: Relation | None = None
    """What each look adds to their sums."""
    segments: Relation | None = None
    days: Relation | None = None
    """Like `tally`: the whole, or what to add. `parts.py` describes both."""
    clock: Clock = Clock()  # noqa: RUF009 (it is frozen)


@dataclass(frozen=True)
class Earlier:
    """What an earlier count left, and the batch that each source had reached then."""

    batches: Mapping[str, int]
    enrolment: Relation
    tally: Relation
    sums: Sums
    clock: Clock


class _Read(NamedTuple):
    events: Mapping[str, Relation]
    units: Units
    outcomes: Outcomes
    tally: Relation


def count(
    con: Connection, definition: Definition, sources: Sources, earlier: Earlier | None = None
) -> Counted:
    if definition.exposures.count:
        return Counted(1, *count_periods(con, definition, sources))
    base, before = Base(), None
    if earlier and not subsets.mostly_new(con, sources, earlier.batches):
        base, tally, days, clock = _compare(con, definition, sources, earlier)
    if earlier and base.look:
        keys = subsets.active_units(con, definition, sources, base, clock)
        read = _read(con, definition, subsets.fetch(con, definition, sources, keys))
        before = Sums(
            f"(from {earlier.sums.exact} where look = {base.look})",
            f"(from {earlier.sums.largest} anti join {keys} using (key))",
            f"(from {earlier.sums.levels} where until is null)",
            earlier.sums.bins,
        )
    else:
        read = _read(con, definition, sources)
        tally = table(con, "new_tally", f"from {read.tally}")
        days = by_day(definition, read.outcomes)
        clock = read_clock(con, definition, tally, sources)

    name, texts = definition.experiment.source, None
    if not definition.exposures.unit:
        text = row_text(definition, name, sources[name])
        texts = f"(select unit, {text} as text from {read.events[name]})"
    looks = cut_looks(con, definition, read.units, clock, base, texts)
    values, arms = definition.experiment.values, len(definition.experiment.arms)
    if before and not still_hold(con, values, looks, base.look, before.levels, before.exact):
        return count(con, definition, sources)
    amounts = unit_values(definition, read.outcomes, clock)
    sums, changes = add_up(con, values, arms, amounts, looks, base.look, before)
    covariates = sum_covariates(
        con, definition, read.outcomes, read.units, looks, changes, clock, base.look
    )
    moments = moments_of(sums.exact, read.units.strata)
    segments = by_segment(definition, read.units, changes, clock, base.look)
    days = days and f"({days})"
    return Counted(
        base.look + 1, looks.enrolment, moments, tally, sums, covariates, segments, days, clock
    )


def _read(con: Connection, definition: Definition, sources: Sources) -> _Read:
    """What it gives holds until the next reading."""
    events = {name: select_events(con, definition, name, each) for name, each in sources.items()}
    units = enrol(con, definition, events[definition.experiment.source])
    outcomes = attribute(con, definition, events, units)
    return _Read(events, units, outcomes, tally_of(definition, sources, events, units, outcomes))


def _compare(
    con: Connection, definition: Definition, sources: Sources, earlier: Earlier
) -> tuple[Base, Relation, str | None, Clock]:
    """Reads the touched units as they were and as they are, to find the earliest difference."""
    keys = subsets.touched_units(con, definition, sources, earlier.batches)
    touched = subsets.fetch(con, definition, sources, keys)
    then = _read(con, definition, subsets.at_batches(touched, earlier.batches))
    former_tally = table(con, "former_tally", f"from {then.tally}")
    former = table(con, "former_steps", _steps(definition, then))
    if days := by_day(definition, then.outcomes, sign=-1):
        days = f"from {table(con, 'former_days', days)}"
    now = _read(con, definition, touched)
    if days:
        days = (
            f"from {table(con, 'new_days', f'{days} union all {by_day(definition, now.outcomes)}')}"
        )
    tally = table(con, "new_tally", f"from {summed(now.tally, less=former_tally)}")
    clock = read_clock(
        con, definition, f"(from {earlier.tally} union all by name from {tally})", sources
    )
    bases = rows(
        con,
        f"""
        with differing as (
            select place from (
                select *, -1 as sign from {former}
                union all
                select *, 1 from ({_steps(definition, now)})
            )
            group by step, unit, arm, stratum, place, amount, size having sum(sign) <> 0
        )
        select look, place, ahead, since, by_phase, in_several_arms from {earlier.enrolment}
        where closed and coalesce(place < (select min(place) from differing), true)
            and place <= {clock.same_until(earlier.clock, definition)}
            and coalesce(as_of >= since, true)
        order by look desc limit 1
        """,
    )
    return Base(**bases[0]) if bases else Base(), tally, days, clock


def _steps(definition: Definition, read: _Read) -> str:
    """All that the looks see of the units, each at its `place`."""
    steps = [
        f"select 'enrols' as step, unit, arm, stratum, place from {read.units.enrolled}",
        f"""select concat(metric, ' ', value) as step, unit, arm, stratum, known_at as place,
            amount, size
        from {unit_values(definition, read.outcomes)}""",
    ]
    steps.append(
        f"""select concat('history ', metric) as step, unit, arm, stratum, place, amount
        from {history_of(definition, read.outcomes)}"""
    )
    steps += [
        f"select concat('{name} ', {name}) as step, unit, place from {read.units.enrolled}"
        for name in traits_of(definition)
    ]
    if crossing := read.units.crossing:
        steps.append(f"select 'crosses' as step, unit, crossed_at as place from {crossing}")
    return " union all by name ".join(steps)
