"""Counts an experiment's events into looks, redoing only the looks that new rows can change.

Leaves `new_enrolment`, `new_totals` and `new_largest` for the looks from `first_look` on, and
`new_tally`: the whole tally if that look is the first, or else what to add to it.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.storage.counting import subsets
from liftwatch.storage.counting.clock import Clock, read_clock
from liftwatch.storage.counting.events import Rows, select_events
from liftwatch.storage.counting.looks import Base, cut_looks
from liftwatch.storage.counting.outcomes import attribute, outcomes_table
from liftwatch.storage.counting.periods import count_periods
from liftwatch.storage.counting.subsets import Batches
from liftwatch.storage.counting.sums import sum_metric
from liftwatch.storage.counting.tally import add_tally
from liftwatch.storage.counting.units import Fates, enrol
from liftwatch.storage.database import Connection, run, scalar
from liftwatch.storage.events.columns import events_table
from liftwatch.storage.settings.definition import Definition


@dataclass(frozen=True)
class Counted:
    first_look: int
    fates: Fates
    clock: Clock


def count(
    con: Connection, definition: Definition, batches: Batches, seen: Batches | None
) -> Counted:
    """Counts up to `batches`. `seen` is where the stored looks stand; None starts over."""
    for table in ("totals", "largest", "tally"):
        run(con, f"create temp table new_{table} as from experiment.{table} limit 0")
    run(con, "create temp table kept_largest as from experiment.largest limit 0")
    whole = {name: Rows.whole(name, batch) for name, batch in batches.items()}
    if definition.exposures.count:
        counted = Counted(1, count_periods(con, definition, whole), Clock())
    else:
        base = Base()
        if seen is not None and not _mostly_new(con, seen):
            base, fates, clock = _compare(con, definition, seen, whole)
        if base.look:
            _read(con, definition, subsets.active_units(con, definition, base, batches))
            run(con, "insert into kept_largest from experiment.largest anti join keys using (key)")
        else:
            fates = _read(con, definition, whole)
            run(con, "delete from new_tally")
            add_tally(con, definition)
            clock = read_clock(con, definition, "new_tally", whole)
        _sum_looks(con, definition, base, clock)
        counted = Counted(base.look + 1, fates, clock)
    _check_arm_names(con, definition, counted.fates)
    return counted


def _read(con: Connection, definition: Definition, rows: Mapping[str, Rows]) -> Fates:
    for name, chosen in rows.items():
        select_events(con, definition, name, chosen)
    fates = enrol(con, definition)
    fates.update(attribute(con, definition))
    return fates


def _sum_looks(con: Connection, definition: Definition, base: Base, clock: Clock) -> None:
    experiment, entering = definition.experiment, cut_looks(con, definition, base, clock)
    for name, metric in experiment.metrics.items():
        until = clock.closes_windows_until(experiment.source_of(metric))
        sum_metric(con, definition, name, base, entering[name], until)


def _mostly_new(con: Connection, seen: Batches) -> bool:
    """Whether starting over is cheaper than reading the touched units three times."""
    changed = sum(
        scalar(con, f"select count(*) from {subsets.changed_rows(name, batch)}")
        for name, batch in seen.items()
    )
    stored = sum(scalar(con, f"select count(*) from {events_table(name)}") for name in seen)
    return bool(3 * changed > stored)


def _compare(
    con: Connection, definition: Definition, seen: Batches, whole: Mapping[str, Rows]
) -> tuple[Base, Fates, Clock]:
    """Reads the touched units as they were and as they are, to find the earliest difference."""
    fates: Fates = Counter({tuple(row[:4]): row[4] for row in run(con, "from experiment.fates")})
    batches = {name: rows.batch for name, rows in whole.items()}
    touched = subsets.touched_units(con, definition, seen, batches)
    facts = " union all ".join(
        [
            "select 'enrols' as fact, unit, arm, place, null as amount from units",
            "select 'crosses', unit, arm, crossed_at, null from units where crossed_at is not null",
            *(
                f"select '{table}', unit, arm, known_at, amount from {table}"
                for metric in definition.experiment.metrics
                for table in [outcomes_table(definition, metric)]
            ),
        ]
    )
    fates.subtract(_read(con, definition, subsets.at_batches(touched, seen)))
    run(con, f"create temp table former as {facts}")
    add_tally(con, definition, sign=-1)
    fates.update(_read(con, definition, touched))
    add_tally(con, definition)
    clock = read_clock(con, definition, "(from experiment.tally union all from new_tally)", whole)
    before = Clock.from_text(scalar(con, "select clock from experiment.summary"))
    base = run(
        con,
        f"""
        with differing as (
            select place from (
                select *, -1 as sign from former union all select *, 1 from ({facts})
            )
            group by fact, unit, arm, place, amount
            having sum(sign) <> 0
        )
        select look, place, ahead, since from experiment.enrolment
        where closed and coalesce(place < (select min(place) from differing), true)
            and place <= {clock.same_until(before, definition)} and coalesce(as_of >= since, true)
        order by look desc limit 1
        """,
    )
    return (Base(*base[0]) if base else Base()), fates, clock


def _check_arm_names(con: Connection, definition: Definition, fates: Fates) -> None:
    """An arm with no units, beside an unnamed one of like size, is a misspelt name."""
    enrolled = scalar(con, "select enrolled from new_enrolment where not closed")
    experiment = definition.experiment
    # Over totals there are no exposures, and the first metric's rows take their place.
    role = next(iter(experiment.metrics)) if definition.exposures.count else None
    rows = {(reason, label): n for (metric, _, reason, label), n in fates.items() if metric == role}
    usual = rows.get(("counted", None), 0) / max(1, sum(units > 0 for units in enrolled))
    candidates = [
        label
        for (reason, label), n in rows.items()
        if reason == "unknown_arm" and label and n > usual / 2
    ]
    for arm, units in zip(experiment.arms, enrolled, strict=True):
        if candidates and not units:
            raise UsageError(
                f'`arms` names "{arm}", which the column "{definition.exposures.arm}" of source '
                f'"{experiment.source}" never holds. {nearest(arm, candidates)}'
            )
