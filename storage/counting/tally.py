"""Counts, beside the totals, of what the clock and the doubts need. `doubts/facts.py` names them.

Each is a sum over units, so an update takes out the units that it touches and adds them again.
Reads `units` and each metric's outcomes, and adds to `new_tally`.
"""

from collections.abc import Iterator

from liftwatch.storage.counting.clock import HOUR
from liftwatch.storage.counting.events import events_view
from liftwatch.storage.counting.outcomes import outcomes_table
from liftwatch.storage.database import Connection, literal, run
from liftwatch.storage.events.columns import column_key, events_table, loose_id, text_column
from liftwatch.storage.settings.definition import Definition

_CURRENCY_COLUMNS = ("currency", "currency_code")
_CURRENCY = r"[a-z]{0,2}\p{Sc}|[a-z]{3}|kr|zł|kč"


def add_tally(con: Connection, definition: Definition, sign: int = 1) -> None:
    parts = [
        f"select {literal(metric) if metric else 'null::varchar'} as metric, "
        f"{literal(source)} as source, * from ({query})"
        for metric, source, query in _queries(con, definition)
    ]
    run(
        con,
        f"""
        insert into new_tally by name
        select * replace ({sign} * rows as rows, {sign} * units as units)
        from ({" union all by name ".join(parts)})
        """,
    )


def summed(tally: str) -> str:
    """SQL for one row for each thing counted."""
    return f"""
        select fact, metric, source, label, arm, hour,
            coalesce(sum(rows), 0)::bigint as rows, coalesce(sum(units), 0)::bigint as units
        from {tally} group by all having sum(rows) <> 0 or sum(units) <> 0
    """


def hour_of(microseconds: str) -> str:
    return f"floor({microseconds} / {HOUR})::integer"


def _queries(con: Connection, definition: Definition) -> Iterator[tuple[str | None, str, str]]:
    experiment = definition.experiment
    for name in definition.sources:
        if definition.sources[name].time:
            rows = f"select 'rows' as fact, {hour_of('place')} as hour, count(*) as rows"
            yield None, name, f"{rows} from {events_view(definition, name)} group by all"
    yield None, experiment.source, _enrolment(definition)
    for name, metric in experiment.metrics.items():
        source = experiment.source_of(metric)
        yield name, source, _outcomes(definition, name)
        if metric.value and metric.type != "conversion":
            yield name, source, _currencies(con, definition, name, metric.value)


def _enrolment(definition: Definition) -> str:
    hour = hour_of("place") if definition.exposures.time else "null::integer"
    return f"""
        with counts as materialized (
            select arm, {hour} as hour, {_id_outline(definition)}, count(*) as n
            from units group by all
        )
        select 'enrolled' as fact, arm, hour, sum(n) as rows, sum(n) as units
        from counts group by all
        union all by name
        select 'id_kind' as fact, {_ID_KIND} as label, arm, sum(n) as units from counts group by all
    """


def _id_outline(definition: Definition) -> str:
    unit = "unit" if definition.exposures.unit else "''"
    return f"left({unit}, 2) as id_start, (strlen({unit}) >= 12) as is_long"


# Long ids are mostly random hexadecimal, whose letters say no more than its digits.
_ID_KIND = """if(is_long,
    regexp_replace(id_start, '[0-9a-fA-F]', '#', 'g') || '… (long)',
    regexp_replace(id_start, '[0-9]', '#', 'g') || '…')"""


def _outcomes(definition: Definition, name: str) -> str:
    metric, table = definition.experiment.metrics[name], outcomes_table(definition, name)
    source = definition.experiment.source_of(metric)
    counts = "count(*) as rows, count(distinct unit) as units"
    queries = [
        f"""
        select 'id_kind' as fact, {_ID_KIND} as label, arm, sum(rows) as rows, sum(units) as units
        from (select arm, {_id_outline(definition)}, {counts} from {table} group by all)
        group by all
        """,
        f"""
        select 'matched' as fact, arm, {hour_of("earliest")} as hour, {counts}
        from {table}_judged where fate <> 'before_exposure' group by all
        """,
        f"""
        select 'before_exposure' as fact, label, arm, {counts}
        from {table}_judged, (values ('ever'), ('day')) as spans(label)
        where fate = 'before_exposure' and (label = 'ever' or latest >= place - {24 * HOUR})
        group by all
        """,
        f"""
        select 'related' as fact, {hour_of("earliest")} as hour, count(*) as rows
        from {table}_candidates
        where fate is null or (fate = 'no_value' and {_is_reported(metric.type)}) group by all
        """,
    ]
    if metric.value and metric.type != "conversion":
        queries.append(
            f"""
            select 'blank_value' as fact, arm, {counts}
            from (from {table}_candidates where fate = 'no_value' and amount is null)
            join units using (unit_hash, unit)
            where coalesce(latest >= place, true) group by all
            """
        )
    if definition.sources[source].unit:
        orphans = f"""(
            from {table}_candidates anti join {table}_judged using (unit_hash, unit)
            where fate is null
        )"""
        queries += [
            f"""
            select 'orphan' as fact, {hour_of("earliest")} as hour, count(*) as rows
            from {orphans} group by all
            """,
            f"""
            select 'near_match' as fact, arm, count(*) as rows, count(distinct units.unit) as units
            from {orphans} as orphans join units using (unit_hash)
            where {loose_id("orphans.unit")} = {loose_id("units.unit")}
                and coalesce(latest >= place, true)
            group by all
            """,
        ]
    return " union all by name ".join(queries)


def _is_reported(type: str) -> str:
    """A blank says "no" for a conversion, but may be a lost amount."""
    return "true" if type == "conversion" else "amount is not null"


def _currencies(con: Connection, definition: Definition, name: str, value: str) -> str:
    """From the value's own text, or else from a column that names the currency."""
    source = definition.experiment.source_of(definition.experiment.metrics[name])
    stored = {row[0] for row in run(con, f"describe {events_table(source)}")}
    beside = [text_column(column) for column in _CURRENCY_COLUMNS if f"text:{column}" in stored]
    # `amount` may be in the row's currency; `amount_usd` or `quantity` is not.
    is_money = column_key(value) in ("amount", "value", "total", "price", "revenue")
    text = text_column(value)
    marked = f"nullif(regexp_extract(lower({text}), '{_CURRENCY}'), '')"
    found = [f"if({text} < 'A' and try_cast({text} as double) is not null, null, {marked})"]
    found += [f"lower({column})" for column in beside if is_money]
    return f"""
        select 'currency' as fact, left(coalesce({", ".join(found)}), 8) as label, count(*) as rows
        from {outcomes_table(definition, name)}_candidates
        where fate is null and label not in ('tru', 'yes') group by all
    """
