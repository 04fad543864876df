"""What `health` says of an experiment beyond the fates of its rows."""

from collections.abc import Sequence

from liftwatch.analysis import wording
from liftwatch.analysis.decision.open_look import Doubt
from liftwatch.analysis.decision.validity import MISMATCH_P
from liftwatch.storage.database import Connection, Row, insert, rows, run
from liftwatch.storage.settings.definition import Definition

_PERIODS_NAMED = 3


def save_notes(con: Connection, definition: Definition, doubts: Sequence[Doubt]) -> None:
    """`doubts` are those about metrics that do not decide."""
    notes = [
        *_nothing_matches(con),
        *_several_arms(con),
        *_past_mismatch(con, definition),
        *_pending(con, definition),
        *_large_units(con, definition),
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


def _several_arms(con: Connection) -> list[Row]:
    detail = "seen in more than one arm, and counted in the first"
    found = run(
        con, "select in_several_arms from enrolment where not closed and in_several_arms > 0"
    )
    return [_note("several_arms", detail, units) for (units,) in found]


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


def _pending(con: Connection, definition: Definition) -> list[Row]:
    found = run(
        con,
        """
        select metric, (any_value(list_sum(enrolled)) - sum(n))::bigint as pending
        from totals join enrolment using (look) where not closed group by metric having pending > 0
        """,
    )
    return [
        _note("pending", "not in this metric until their window has closed", units, metric)
        for metric, units in found
        if definition.experiment.metrics[metric].window
    ]


def _large_units(con: Connection, definition: Definition) -> list[Row]:
    """A unit with a tenth of its arm's total, or a hundredth of it and half the variance."""
    found = rows(
        con,
        """
        select metric, arm, size, size / absolute as share
        from totals
        join enrolment using (look)
        join (select metric, arm, max(size) as size from largest group by all) using (metric, arm)
        where not closed and size > 5 * absolute / converters
            and (size >= 0.1 * absolute or (size >= 0.01 * absolute and size * size >= m2 / 2))
        order by metric, arm
        """,
    )
    return [
        _note(
            "large_unit",
            f"One unit, with {wording.amount(row['size'])}, carries "
            f"{wording.percent(row['share'])} of the total in "
            f"{definition.experiment.arms[row['arm']]}. A `cap` on the metric limits its sway.",
            metric=row["metric"],
        )
        for row in found
    ]
