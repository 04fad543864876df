"""What `health` says of an experiment beyond the fates of its rows."""

from liftwatch.analysis import wording
from liftwatch.analysis.validity import MISMATCH_P
from liftwatch.storage.database import Connection, Row, insert, rows, run
from liftwatch.storage.definition import Definition

_PERIODS_NAMED = 3


def save_notes(con: Connection, definition: Definition) -> None:
    notes = [
        *_nothing_matches(con),
        *_several_arms(con),
        *_past_mismatch(con, definition),
        *_pending(con, definition),
        *_large_units(con, definition),
        *(_odd_totals if definition.exposures.count else _lagging_sources)(con, definition),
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
    detail = "seen in more than one arm, and left out of every metric from then on"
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
        select metric, (any_value(list_sum(enrolled) - in_several_arms) - sum(n))::bigint as pending
        from totals join enrolment using (look) where not closed group by metric having pending > 0
        """,
    )
    return [
        _note("pending", "not in this metric until their window has closed", units, metric)
        for metric, units in found
        if definition.experiment.metrics[metric].window
    ]


def _lagging_sources(con: Connection, definition: Definition) -> list[Row]:
    """Outcomes that end a day before enrolment does, where 20 more converters were due."""
    notes = []
    for name, metric in definition.experiment.metrics.items():
        source = definition.experiment.source_of(metric)
        for row in rows(
            con,
            """
            with units as (select look, closed, as_of, list_sum(enrolled) as units from enrolment)
            select latest_time, max(units) - min(units) as since, min(units) as before,
                (select sum(converters) from totals join units using (look)
                    where metric = $metric and not closed) as converters
            from units join store.sources on as_of > latest_time + interval 1 day
            where source = $source group by latest_time having since * converters > 20 * before
            """,
            {"metric": name, "source": source},
        ):
            detail = (
                f'Source "{source}" ends on {row["latest_time"]:%Y-%m-%d}, and over '
                f"{row['since']:,} units have enrolled since. Check that its files still arrive."
            )
            notes.append(_note("lagging_source", detail, metric=name))
    return notes


def _odd_totals(con: Connection, definition: Definition) -> list[Row]:
    notes = []
    for row in rows(
        con,
        """
        select metric, count_if(units < 0) > greatest(2, count(*) / 4) as falls,
            min(as_of) filter (converters > units) as too_many
        from (
            select metric, as_of, n - lag(n) over earlier as units,
                converters - lag(converters) over earlier as converters
            from totals join enrolment using (look) where closed
            window earlier as (partition by metric, arm order by look)
        )
        group by metric order by metric
        """,
    ):
        metric = definition.experiment.metrics[row["metric"]]
        if row["falls"]:
            detail = "The counts often fall, as running totals should not. Check `cumulative`."
        elif (
            row["too_many"]
            and not definition.sources[definition.experiment.source_of(metric)].cumulative
        ):
            detail = f"The row of {row['too_many']:%Y-%m-%d} has more converters than units."
        else:
            continue
        notes.append(_note("odd_totals", detail, metric=row["metric"]))
    return notes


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
