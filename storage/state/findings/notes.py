"""What `health` says of an experiment beyond the fates of its rows."""

from collections.abc import Iterator, Sequence

from liftwatch.analysis import wording
from liftwatch.analysis.decision.doubts.facts import Facts
from liftwatch.analysis.decision.open_look import Doubt
from liftwatch.analysis.decision.validity import MISMATCH_P
from liftwatch.storage.database import Connection, Row, insert, run
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.state.findings.facts import pending_units

_PERIODS_NAMED = 3


def save_notes(
    con: Connection, definition: Definition, facts: Facts, doubts: Sequence[Doubt]
) -> None:
    """`doubts` are those about metrics that do not decide."""
    notes = [
        *_nothing_matches(con),
        *_units_apart(con, definition, facts),
        *_past_mismatch(con, definition),
        *_large_units(con, facts),
        *(_note(doubt.doubt, doubt.text, metric=doubt.metric) for doubt in doubts),
    ]
    run(con, "delete from notes")
    insert(con, "notes", notes)


def _note(reason: str, detail: str, units: int | None = None, metric: str | None = None) -> Row:
    return {"metric": metric, "reason": reason, "units": units, "detail": detail}


def _nothing_matches(con: Connection) -> list[Row]:
    found = run(
        con,
        """
        select metric, source from fates where rows > 0 group by all
        having bool_and(reason in ('unrelated', 'other_experiment')) order by all
        """,
    )
    return [
        _note("no_match", f'No row of source "{source}" matches; check `where`.', metric=metric)
        for metric, source in found
    ]


def _units_apart(con: Connection, definition: Definition, facts: Facts) -> Iterator[Row]:
    if units := int(facts.enrolment.in_several_arms[0]):
        yield _note("several_arms", "seen in more than one arm, and counted in the first", units)
    for name, units in pending_units(con).items():
        if definition.experiment.wait_of(name):
            yield _note("pending", "not in this metric until their window has closed", units, name)


def _past_mismatch(con: Connection, definition: Definition) -> list[Row]:
    """Without times, the early looks only mirror how a file was sorted."""
    if not definition.exposures.time:
        return []
    periods = run(
        con,
        f"""
        with mismatched as (
            select look, (as_of at time zone 'UTC' at time zone ?)::date as day,
                look - row_number() over (order by look) as streak
            from looks join enrolment using (look) where closed and srm_p < {MISMATCH_P}
        )
        select distinct min(day), max(day) from mismatched group by streak order by all
        """,
        [definition.exposures.timezone],
    )
    if not periods:
        return []
    named = [f"on {a}" if a == b else f"from {a} to {b}" for a, b in periods[:_PERIODS_NAMED]]
    if len(periods) > _PERIODS_NAMED:
        named.append(f"at other times up to {periods[-1][1]}")
    return [
        _note(
            "sample_ratio_mismatch",
            f"There was a sample ratio mismatch {wording.listed(named)}: the arms' shares of the "
            "units did not fit the plan. Check how units were assigned before trusting the result.",
        )
    ]


def _large_units(con: Connection, facts: Facts) -> Iterator[Row]:
    """A unit with a tenth of its arm's total, or a hundredth of it and half the variance."""
    largest = run(con, "select metric, arm, max(size) from largest group by all order by all")
    for metric, arm, size in largest:
        totals = facts.raw[metric][0, arm]
        share = size / float(totals.absolute) if totals.absolute else 0
        stands_out = size * totals.converters > 5 * totals.absolute
        if stands_out and (share >= 0.1 or (share >= 0.01 and size * size >= totals.m2 / 2)):
            detail = (
                f"One unit, with {wording.amount(size)}, carries {wording.percent(share)} of the "
                f"total in {facts.design.arms[arm]}. "
                'To limit its sway, give the metric cap = "p99.9".'
            )
            yield _note("large_unit", detail, metric=metric)
