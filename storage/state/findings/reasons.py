"""What became of an experiment's rows, and the mistakes in its arms that this shows."""

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.storage.database import Connection, literal, run, scalar
from liftwatch.storage.settings.definition import Definition

MAX_UNNAMED_ARMS = 1000


def save_reasons(con: Connection, definition: Definition) -> None:
    """From the stored tally. Each reader has a row `counted`, if only with zero."""
    experiment = definition.experiment
    readers = [
        (literal(n), experiment.source_of(m)) for n, m in experiment.metrics.items() if m.has_rows
    ]
    readers += [] if definition.exposures.count else [("null", experiment.source)]
    zeros = ", ".join(
        f"({name}, {literal(source)}, 'counted', null, 0)" for name, source in readers
    )
    run(
        con,
        f"""
        delete from fates;
        insert into fates
        select metric, source, reason, label, sum(rows) from (
            select metric, source, fact[8:] as reason, label, rows
            from tally where fact like 'reason:%'
            union all values {zeros}
        )
        group by all having sum(rows) <> 0 or (reason = 'counted' and label is null)
        """,
    )
    _check_arm_names(con, definition)


def _check_arm_names(con: Connection, definition: Definition) -> None:
    """An arm with no units, beside an unnamed one of like size, is a misspelt name."""
    experiment, column = definition.experiment, definition.exposures.arm
    # Over totals there are no exposures, and the first metric's rows take their place.
    reader = next(iter(experiment.metrics)) if definition.exposures.count else None
    rows = dict(
        run(
            con,
            f"""
            select label, rows from fates
            where metric is not distinct from ? and reason in ('counted', 'unknown_arm')
            limit {MAX_UNNAMED_ARMS + 2}
            """,
            [reader],
        )
    )
    if len(rows) > MAX_UNNAMED_ARMS + 1:
        raise UsageError(
            f'the column "{column}" holds over {MAX_UNNAMED_ARMS:,} different values. Set `arm` '
            f"under [sources.{experiment.source}] to the column that names the arm."
        )
    enrolled = scalar(con, "select enrolled from enrolment where not closed")
    usual = rows.pop(None) / max(1, sum(units > 0 for units in enrolled))
    candidates = [label for label, n in rows.items() if n > usual / 2]
    for arm, units in zip(experiment.arms, enrolled, strict=True):
        if candidates and not units:
            raise UsageError(
                f'`arms` names "{arm}", which the column "{column}" of source '
                f'"{experiment.source}" never holds. {nearest(arm, candidates)}'
            )
