"""Which outcomes count for a metric, and from when.

Makes `outcomes_table(...)`, with `key`, `unit_hash`, `unit`, `arm`, `place`, `amount` and
`known_at`: the place from which the outcome is part of the metric.
"""

from collections import Counter
from datetime import timedelta

from liftwatch.storage.counting.events import events_view
from liftwatch.storage.counting.units import Fates
from liftwatch.storage.database import Connection, literal, run
from liftwatch.storage.events.columns import NUMBER, in_experiment, matches, number_column
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.tables import Metric

# A time stands for its whole precision: a day, a minute, a second or a millisecond.
_LAST_INSTANT = """coalesce(epoch_us(day_end), epoch_us(time) + case
    when not fine then 999999 when epoch_us(time) % 1000 = 0 then 999 else 0 end)"""


def outcomes_table(definition: Definition, metric: str) -> str:
    return f"outcomes_{list(definition.experiment.metrics).index(metric)}"


def window_of(metric: Metric) -> int:
    """In microseconds; zero without a window."""
    return (metric.window or timedelta(0)) // timedelta(microseconds=1)


def attribute(con: Connection, definition: Definition) -> Fates:
    experiment = definition.experiment
    fates: Fates = Counter()
    for source in definition.sources:
        names = [
            name for name, m in experiment.metrics.items() if experiment.source_of(m) == source
        ]
        units = "units"
        if len(names) > 1 and source != experiment.source:
            # Few units have outcomes, so find them once for all the source's metrics.
            units, events = "acting_units", events_view(definition, source)
            query = f"from units semi join {events} using (unit_hash)"
            run(con, f"create or replace temp table {units} as {query}")
        for name in names:
            fates.update(_attribute_metric(con, definition, name, units))
    return fates


def _attribute_metric(con: Connection, definition: Definition, name: str, units: str) -> Fates:
    metric, table = definition.experiment.metrics[name], outcomes_table(definition, name)
    source = definition.experiment.source_of(metric)
    timed = bool(definition.exposures.time and definition.sources[source].time)
    value = number_column(metric.value) if metric.value else f"1::{NUMBER}"
    run(
        con,
        f"""
        create or replace temp view {table}_candidates as
        select *,
            {f"abs(sign({value}))::{NUMBER}" if metric.type == "conversion" else value} as amount,
            {"epoch_us(time)" if timed else "null::bigint"} as earliest,
            {_LAST_INSTANT if timed else "null::bigint"} as latest,
            repeat = 'twin' as twin,
            case
                when not {matches(metric.where)} then 'unrelated'
                when not ({in_experiment(definition.experiment, metric)}) then 'other_experiment'
                when repeat <> 'twin' then repeat
                when coalesce({value}, 0) = 0 then 'no_value'
            end as fate
        from (select * exclude (place) from {events_view(definition, source)});

        create or replace temp table {table}_judged as
        select key, unit_hash, unit, arm, place, amount, twin, earliest, latest,
            greatest(earliest, place + {window_of(metric)}) as known_at,
            case
                when latest < place then 'before_exposure'
                {_too_late(definition, metric)}
                else 'counted'
            end as fate
        from (from {table}_candidates where fate is null) join {units} using (unit_hash, unit);

        create or replace temp view {table} as from {table}_judged where fate = 'counted'
        """,
    )
    counts = run(
        con,
        f"""
        select coalesce(fate, 'orphan'), null, count(*) from {table}_candidates group by all
        union all
        select fate, if(twin and fate = 'counted', 'twin', null), count(*)
        from {table}_judged group by all
        union all
        select 'orphan', null, -count(*) from {table}_judged
        """,
    )
    fates: Fates = Counter({(name, source, "counted", None): 0})
    for fate, label, count in counts:
        fates[name, source, fate, label] += count
    return fates


def _too_late(definition: Definition, metric: Metric) -> str:
    if metric.window:
        return f"when earliest > place + {window_of(metric)} then 'after_window'"
    _, end = definition.span
    return f"when earliest > epoch_us({literal(end)}::timestamp) then 'after_end'" if end else ""
