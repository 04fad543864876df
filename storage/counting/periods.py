"""Looks from sources of totals: one for each time. They are few, so all are redone each time."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from liftwatch.analysis.decision.tally import NO_HOUR, Counts, Tally, tally_of
from liftwatch.analysis.errors import LiftwatchError
from liftwatch.analysis.metrics import KINDS
from liftwatch.analysis.metrics.kind import Metric
from liftwatch.analysis.totals import Moments
from liftwatch.storage.counting.clock import HOUR
from liftwatch.storage.counting.counted import Counted, MetricCount
from liftwatch.storage.counting.looks import check_number_of_looks
from liftwatch.storage.counting.reading.rows import Rows, Sources, row_text
from liftwatch.storage.counting.reading.workspace import Relation
from liftwatch.storage.counting.tally import check_labels
from liftwatch.storage.database import Connection, literal, rows, run, scalar
from liftwatch.storage.events.columns import (
    column_key,
    in_experiment,
    is_unreadable,
    lower,
    matches,
    number_column,
    text_column,
)
from liftwatch.storage.settings.definition import Definition

_OF_A_VALUE = ("total", "squares", "converters")
_SUMS = ("n", *_OF_A_VALUE, *(f"below_{sum}" for sum in _OF_A_VALUE), "products")
_STEP = "{0} - lag({0}, 1, 0) over by_arm as {0}"


def count_periods(con: Connection, definition: Definition, sources: Sources) -> Counted:
    """Each metric reads its own rows, and the largest count among them stands for enrolment."""
    experiment = definition.experiment
    judged = [
        _judged(definition, name, metric, sources[experiment.source_of(metric)])
        for name, metric in experiment.metrics.items()
    ]
    periods = _table(con, "periods", " union all ".join(judged))
    looks = _table(
        con,
        "period_looks",
        f"""
        with times as (
            select distinct time from {periods} where reason = 'counted' and time is not null
        )
        select row_number() over (order by time) as look, true as closed, time as as_of from times
        union all
        select count(*) + 1, false, max(time) from times
        """,
    )
    check_number_of_looks(scalar(con, f"select count(*) - 1 from {looks}"), "Use longer periods.")
    running = _table(con, "running", _running(definition, periods, looks))
    _refuse_impossible(con, definition, running)
    in_phases, (strata, arms) = _in_phases(definition, running), definition.shape
    sums = con.sql(
        f"""
        select metric, stratum, as_of, {_each("{0}")}, has_converters, has_below_converters, is_pair
        from (select *, -1 as stratum from {running} union all by name from {in_phases})
        order by stratum, look, arm
        """
    ).fetchnumpy()
    metrics, units = {}, []
    for name in experiment.metrics:
        own = {key: column[sums["metric"] == name] for key, column in sums.items()}
        grids = {
            key: np.asarray(column).reshape(strata + 1, -1, arms) for key, column in own.items()
        }
        whole, *phases = (_moments({k: v[i] for k, v in grids.items()}) for i in range(strata + 1))
        metrics[name] = MetricCount(whole, [(each, None) for each in phases], whole.n * np.nan)
        units.append(grids["n"][1:].swapaxes(0, 1))
    as_of = np.ma.filled(own["as_of"], np.datetime64("NaT")).reshape(strata + 1, -1, arms)[0, :, 0]
    tally = _tally(con, definition, periods, running)
    check_labels(definition, tally.items())
    by_phase = np.max(units, axis=0).round().astype(np.int64)
    return Counted(1, as_of, as_of[0], by_phase, np.zeros(len(as_of), int), metrics, tally=tally)


def _table(con: Connection, name: str, query: str) -> Relation:
    run(con, f"create or replace temp table {name} as {query}")
    return name


def _arm_index(definition: Definition, column: str) -> str:
    """As `units.arms_named`."""
    arms = definition.experiment.arms
    fold = "lower" if len(set(map(lower, arms))) == len(arms) else ""
    cases = [f"when {fold}({literal(arm)}) then {index}" for index, arm in enumerate(arms)]
    return f"(case {fold}({text_column(column)}) {' '.join(cases)} end)::tinyint"


def _outside_span(definition: Definition) -> str:
    """`when` clauses that name the rows outside `start`, `end` and the phases."""
    start, end = (f"{literal(at)}::timestamp" if at else "null" for at in definition.span)
    unfit = [n for n, phase in enumerate(definition.experiment.phases) if not all(phase.split)]
    return f"""
        when time < {start} then 'before_start' when time > {end} then 'after_end'
        when {_phase_at(definition, "time")} in {unfit}::integer[] then 'phase_without_arm'
    """


def _phase_at(definition: Definition, time: str) -> str:
    later = [f"({time} >= {literal(at)}::timestamp)::integer" for at in definition.phase_starts[1:]]
    return f"({' + '.join(later) or 0})"


def _in_phases(definition: Definition, running: Relation) -> Relation:
    """The running sums of each `stratum`: what its periods added."""
    is_own = f"{_phase_at(definition, 'as_of')} = stratum"
    return f"""(
        select * replace ({_each(f"sum(if({is_own}, {{0}}, 0)) over so_far as {{0}}")})
        from (
            select * replace ({_each(_STEP)}) from {running}
            window by_arm as (partition by metric, arm order by look)
        ), range({len(definition.experiment.phases) or 1}) as strata(stratum)
        window so_far as (partition by metric, arm, stratum order by look)
    )"""


def _moments(sums: Mapping[str, Any]) -> Moments:
    """From sums shaped (looks, arms)."""
    n, prefixes = sums["n"], ["", "below_"] if sums["is_pair"].any() else [""]
    totals, squares = ([sums[f"{p}{name}"] for p in prefixes] for name in ("total", "squares"))
    converters = [
        np.where(sums[f"has_{p}converters"], sums[f"{p}converters"], np.nan) for p in prefixes
    ]
    products, absolute = {}, []
    for index, (total, square) in enumerate(zip(totals, squares, strict=True)):
        products[index, index] = np.maximum(square - total * total / np.maximum(n, 1), 0)
        # Totals do not give the absolute values. With a negative arm, their bound stands in.
        bound = np.sqrt(np.maximum(n * square, 0))
        absolute.append(np.where(total.min(1, keepdims=True) < 0, bound, total))
    if len(prefixes) > 1:
        products[0, 1] = sums["products"] - totals[0] * totals[1] / np.maximum(n, 1)
    return Moments(n.round(), converters, totals, absolute, products)


def _judged(definition: Definition, name: str, metric: Metric, chosen: Rows) -> str:
    """Rows of one time and arm add up within a file, and a later file revises an earlier one."""
    source_name = definition.experiment.source_of(metric)
    source = definition.sources[source_name]
    columns = dict.fromkeys(_SUMS) | metric.period_columns(definition.experiment.metrics)
    columns["n"], metric = source.count, definition.experiment.reader_of(metric)
    needed = [sum for sum, column in columns.items() if column and not sum.endswith("converters")]
    sums = {sum: number_column(c) if c else "null::decimal" for sum, c in columns.items()}
    related = matches(metric.where)
    if column_key(metric.value or "") == column_key(source.count or ""):
        # Rows count units by their outcome, so `where` picks the converters among all the units.
        sums |= {sum: f"if({related}, {sums[sum]}, 0)" for sum in _SUMS[1:]}
        related = "true"
    unreadable = " or ".join(is_unreadable(column) for column in columns.values() if column)
    return f"""
        select * exclude (whole, unfit), case
            when unfit is not null then unfit
            when {source.rows != "events"} and file < max(file) over (partition by time, arm, unfit)
                then 'superseded'
            when row_number() over (partition by file, whole) > 1 then 'repeat'
            else 'counted'
        end as reason
        from (
            select {literal(name)} as metric, {literal(source_name)} as source, file, time,
                {text_column(source.arm or "")} as label,
                {_arm_index(definition, source.arm or "")} as arm,
                {", ".join(f"{sums[sum]} as {sum}" for sum in _SUMS)},
                {row_text(definition, chosen)} as whole,
                case
                    when label is null or not {related} then 'unrelated'
                    when not ({in_experiment(definition.experiment, metric)})
                        then 'other_experiment'
                    {_outside_span(definition)}
                    when arm is null then 'unknown_arm'
                    when {unreadable} then 'unreadable_value'
                    when {" or ".join(f"{sum} is null" for sum in needed)} then 'incomplete'
                end as unfit
            from {chosen.table} where {chosen.present}
        )
    """


def _running(definition: Definition, periods: Relation, looks: Relation) -> str:
    """Each metric's sums up to each look, beside its settings."""
    experiment = definition.experiment
    metrics = [
        f"""({literal(name)}, {literal(source)}, {literal(KINDS[metric.type].ceiling)}::double,
        {"null" if cumulative is None else cumulative}::boolean,
        {bool(columns["converters"])}, {bool(columns.get("below_converters"))},
        {"products" in columns})"""
        for name, metric in experiment.metrics.items()
        for source in [experiment.source_of(metric)]
        for columns in [metric.period_columns(experiment.metrics)]
        for cumulative in [definition.sources[source].cumulative]
    ]
    # What had built up before `start` is no part of the experiment.
    so_far = """coalesce(if(cumulative,
        last({0} ignore nulls) over so_far - coalesce(earlier_{0}, 0), sum({0}) over so_far
    ), 0)::varchar::double as {0}"""
    return f"""
        with counted as (
            select metric, look, arm, {_each("sum({0}) as {0}")}
            from {periods}
            join {looks} on time is not distinct from as_of and closed = (time is not null)
            where reason = 'counted' group by all
        ),
        earlier as (
            select metric, arm, {_each("sum({0}) as earlier_{0}")}
            from (
                from {periods} where reason = 'before_start'
                qualify rank() over (partition by metric, arm order by time desc, file desc) = 1
            )
            group by all
        )
        select metrics.*, look, closed, as_of, arm, {_each(so_far)}
        from (values {", ".join(metrics)})
            as metrics(metric, source, ceiling, cumulative, has_converters,
                has_below_converters, is_pair)
        cross join {looks}
        cross join range({len(experiment.arms)}) as arms(arm)
        left join counted using (metric, look, arm)
        left join earlier using (metric, arm)
        window so_far as (partition by metric, arm order by look)
    """


# The second test leaves room for rounded exports.
_CANNOT_BE = (
    "(total > n * ceiling and n >= 0 and isfinite(ceiling)) or total * total > n * squares * 1.001"
)
_CANNOT_PAIR = """is_pair and abs(n * products - total * below_total)
    > sqrt(abs((n * squares - total ^ 2) * (n * below_squares - below_total ^ 2)))
    + 0.001 * n * sqrt(abs(squares * below_squares))"""


def _refuse_impossible(con: Connection, definition: Definition, running: Relation) -> None:
    query = f"""
        select *, is_pair and not (n < 0 or {_CANNOT_BE}) as in_products from {running}
        where n < 0 or {_CANNOT_BE} or {_CANNOT_PAIR} order by is_pair, look, metric, arm limit 1
    """
    for row in rows(con, query):
        metric = definition.experiment.metrics[row["metric"]]
        problem = f'"{metric.squares}" is too small to be the sum of their squared values'
        if KINDS[metric.type].ceiling < math.inf:
            problem = "the converters are not between zero and the units"
        if row["in_products"]:
            metric, problem = (
                definition.experiment.reader_of(metric),
                "`products` does not fit the squares",
            )
        when = f" by {row['as_of']}" if row["as_of"] else ""
        raise LiftwatchError(
            f'source "{row["source"]}" gives arm "{definition.experiment.arms[row["arm"]]}" '
            f'{row["n"]:,.0f} units and a "{metric.value}" of {row["total"]:,.10g}{when}: '
            f"{problem}. Correct the totals in a new file, or check `count`, `value`, `squares` "
            "and `cumulative`."
        )


def _tally(con: Connection, definition: Definition, periods: Relation, running: Relation) -> Tally:
    hour = f"floor(epoch_us(as_of) / {HOUR})::integer"
    units = f"(select look, as_of, arm, max(n) as n from {running} group by all)"
    query = f"""
        with steps as (
            select * replace ({_each(_STEP)}), {hour} as hour
            from {running} where closed window by_arm as (partition by metric, arm order by look)
        ),
        gains as (select *, if(has_converters, converters, abs(sign(total))) as gained from steps),
        growth as (
            select *, n / lag(n) over (partition by metric, arm order by look) as growth
            from steps where n <> 0 and cumulative is null
        )
        select 'reason' as fact, metric, source, reason as label, 1 as rows from {periods}
        union all by name
        select reason as fact, metric, source, label, 1 as rows
        from {periods} where reason = 'unknown_arm'
        union all by name
        select 'enrolled' as fact, {literal(definition.experiment.source)} as source, arm,
            {hour} as hour, n - lag(n, 1, 0) over (partition by arm order by look) as rows,
            rows as units
        from {units}
        union all by name
        select 'matched' as fact, metric, source, arm, hour, gained as rows, gained as units
        from gains
        union all by name
        select 'related' as fact, metric, source, hour, gained as rows from gains
        union all by name
        select 'overfull_period' as fact, metric, source, 1 as rows,
            min(as_of)::date::varchar as label
        from steps where (converters > n or {_CANNOT_BE}) and cumulative is not true group by all
        union all by name
        select 'falling_totals' as fact, metric, source, count_if(n < 0) as rows
        from steps group by all having rows > greatest(2, count(*) / 4)
        union all by name
        select 'rising_totals' as fact, metric, source, 1 as rows
        from growth group by metric, source having min(growth) > 0.98 and product(growth) > 1.05
    """
    grouped = f"""
        select fact, metric, source, coalesce(label, ''), list(coalesce(hour, {NO_HOUR})),
            list(coalesce(arm, 0)), list(rows::double), list(coalesce(units, 0)::double)
        from ({query}) group by all
    """
    return tally_of(
        ((fact, metric, source), Counts.of(rows, units, labels=[label], hour=hour, cell=arm))
        for fact, metric, source, label, *columns in run(con, grouped)
        for hour, arm, rows, units in [map(np.array, columns)]
    )


def _each(template: str) -> str:
    return ", ".join(template.format(column) for column in _SUMS)
