"""Looks from sources of totals: one for each time. They are few, so all are redone each time."""

from collections import Counter
from collections.abc import Mapping

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.storage.counting.events import Rows, row_text
from liftwatch.storage.counting.looks import check_number_of_looks
from liftwatch.storage.counting.tally import hour_of
from liftwatch.storage.counting.units import Fates, arm_index, outside_span
from liftwatch.storage.database import Connection, literal, rows, run, scalar
from liftwatch.storage.events.columns import (
    column_key,
    in_experiment,
    matches,
    number_column,
    text_column,
)
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.tables import Metric

_SUMS = ("n", "total", "squares", "converters")


def count_periods(con: Connection, definition: Definition, chosen: Mapping[str, Rows]) -> Fates:
    """Each metric reads its own rows, and the largest count among them stands for enrolment."""
    experiment = definition.experiment
    fates: Fates = Counter()
    for index, (name, metric) in enumerate(experiment.metrics.items()):
        source = experiment.source_of(metric)
        _judge_rows(con, definition, metric, chosen[source], into=f"periods_{index}")
        fates[name, source, "counted", None] = 0
        for fate, label, count in run(
            con,
            f"""
            select fate, if(fate = 'unknown_arm', label, null), count(*)
            from periods_{index} group by all
            """,
        ):
            fates[name, source, fate, label] = count
    _cut_looks(con, definition)
    for index, (name, metric) in enumerate(experiment.metrics.items()):
        _accumulate(con, definition, metric, f"periods_{index}")
        _refuse_impossible(con, definition, metric)
        _write_totals(con, name, metric)
        _tally_periods(con, definition, name)
    _write_enrolment(con)
    _tally_enrolment(con, definition)
    return fates


def _judge_rows(
    con: Connection, definition: Definition, metric: Metric, chosen: Rows, *, into: str
) -> None:
    """Rows of one time and arm add up within a file, and a later file revises an earlier one."""
    name = definition.experiment.source_of(metric)
    source = definition.sources[name]
    count, total, squares, converters = (
        number_column(column) if column else "null::decimal"
        for column in (source.count, metric.value, metric.squares, metric.converters)
    )
    blank = f"{total} is null" + (f" or {squares} is null" if metric.squares else "")
    related = matches(metric.where)
    if column_key(metric.value or "") == column_key(source.count or ""):
        # Rows count units by their outcome, so `where` picks the converters among all the units.
        related, total = "true", f"if({related}, {total}, 0)"
    run(
        con,
        f"""
        create temp table {into} as
        with judged as (
            select file, time, {text_column(source.arm or "")} as label,
                {arm_index(definition, source.arm or "")} as arm,
                {count} as n, {total} as total, {squares} as squares, {converters} as converters,
                {row_text(con, definition, name)} as whole,
                case
                    when label is null or not {related} then 'unrelated'
                    when not ({in_experiment(definition.experiment, metric)})
                        then 'other_experiment'
                    {outside_span(definition)}
                    when arm is null then 'unknown_arm'
                    when {blank} then 'incomplete'
                end as unfit
            from {chosen.table} where {chosen.present}
        )
        select *, case
            when unfit is not null then unfit
            when {source.rows != "events"} and file < max(file) over (partition by time, arm, unfit)
                then 'superseded'
            when row_number() over (partition by file, whole) > 1 then 'repeat'
            else 'counted'
        end as fate
        from judged
        """,
    )


def _cut_looks(con: Connection, definition: Definition) -> None:
    times = " union all ".join(
        f"select time from periods_{index} where fate = 'counted' and time is not null"
        for index in range(len(definition.experiment.metrics))
    )
    run(
        con,
        f"""
        create temp table cuts as
        with times as (select distinct time from ({times}))
        select row_number() over (order by time) as look, true as closed, time as as_of from times
        union all
        select count(*) + 1, false, max(time) from times
        """,
    )
    check_number_of_looks(scalar(con, "select count(*) - 1 from cuts"), "Use longer periods.")


def _accumulate(con: Connection, definition: Definition, metric: Metric, periods: str) -> None:
    """Makes `running`: the metric's sums up to each look."""
    so_far = "sum({0}) over so_far"
    if definition.sources[definition.experiment.source_of(metric)].cumulative:
        # What had built up before `start` is no part of the experiment.
        so_far = "last({0} ignore nulls) over so_far - coalesce(earlier_{0}, 0)"

    def each(template: str) -> str:
        return ", ".join(template.format(column) for column in _SUMS)

    run(
        con,
        f"""
        create or replace temp table running as
        with counted as (
            select look, arm, {each("sum({0}) as {0}")}
            from {periods}
            join cuts on time is not distinct from as_of and closed = (time is not null)
            where fate = 'counted'
            group by look, arm
        ),
        earlier as (
            select arm, {each("sum({0}) as earlier_{0}")}
            from (
                from {periods} where fate = 'before_start'
                qualify rank() over (partition by arm order by time desc, file desc) = 1
            )
            group by arm
        )
        select look, as_of, arm, {each(f"coalesce({so_far}, 0)::varchar::double as {{0}}")}
        from cuts
        cross join range({len(definition.experiment.arms)}) as arms(arm)
        left join counted using (look, arm)
        left join earlier using (arm)
        window so_far as (partition by arm order by look)
        """,
    )


def _refuse_impossible(con: Connection, definition: Definition, metric: Metric) -> None:
    impossible = "total * total > n * squares * 1.001"  # leaves room for rounded exports
    problem = f'"{metric.squares}" is too small to be the sum of their squared values'
    if metric.type == "conversion":
        impossible = "total < 0 or total > n"
        problem = "the converters are not between zero and the units"
    for row in rows(con, f"from running where n < 0 or {impossible} order by look limit 1"):
        when = f" by {row['as_of']}" if row["as_of"] else ""
        raise LiftwatchError(
            f'source "{definition.experiment.source_of(metric)}" gives arm '
            f'"{definition.experiment.arms[row["arm"]]}" {row["n"]:,.0f} units and a '
            f'"{metric.value}" of {row["total"]:,.10g}{when}: {problem}. Correct the totals in a '
            "new file, or check `count`, `value`, `squares` and `cumulative`."
        )


def _write_totals(con: Connection, name: str, metric: Metric) -> None:
    converters, squares = "converters" if metric.converters else "null", "squares"
    if metric.type == "conversion":
        converters = squares = "total"
    run(
        con,
        f"""
        insert into new_totals by name
        select {literal(name)} as metric, look, arm, n, total, {converters} as converters,
            greatest({squares} - total * total / greatest(n, 1), 0) as m2,
            -- Totals do not give the absolute values. With a negative arm, their bound stands in.
            if(min(total) over (partition by look) < 0, sqrt(n * squares), total) as absolute
        from running
        """,
    )


def _write_enrolment(con: Connection) -> None:
    run(
        con,
        """
        create temp table new_enrolment as
        select look, closed, as_of, min(as_of) over () as since, enrolled, 0 as in_several_arms
        from cuts join (
            select look, list(n order by arm) as enrolled
            from (select look, arm, max(n) as n from new_totals group by all)
            group by look
        ) using (look)
        """,
    )


def _tally_periods(con: Connection, definition: Definition, name: str) -> None:
    """What the doubts need to know of the metric's periods, which are in `running`."""
    metric = definition.experiment.metrics[name]
    source = definition.experiment.source_of(metric)
    cumulative, gained = definition.sources[source].cumulative, "total"
    too_many = "total < 0 or total > n"
    if metric.type != "conversion":
        gained = "converters" if metric.converters else "abs(sign(total))"
        too_many = "converters > n or total * total > n * squares * 1.001"
    steps = [f"{c} - lag({c}, 1, 0) over by_arm as {c}" for c in _SUMS]
    run(
        con,
        f"""
        insert into new_tally by name
        with periods as (
            select look, as_of, arm, {hour_of("epoch_us(as_of)")} as hour, {", ".join(steps)}
            from running semi join (from cuts where closed) using (look)
            window by_arm as (partition by arm order by look)
        ),
        reported as (
            select *, n / lag(n) over (partition by arm order by look) as growth
            from periods where n <> 0
        )
        select $metric as metric, $source as source, * from (
            select 'matched' as fact, arm, hour, sum({gained}) as rows, sum({gained}) as units
            from periods group by all
            union all by name
            select 'related' as fact, hour, sum({gained}) as rows from periods group by all
            union all by name
            select 'overfull_period' as fact, min(as_of)::date::varchar as label, count(*) as rows
            from periods where ({too_many}) and {not cumulative} having rows > 0
            union all by name
            select 'falling_totals' as fact, count_if(n < 0) as rows
            from periods having rows > greatest(2, count(*) / 4)
            union all by name
            select 'rising_totals' as fact, count(growth) as rows from reported
            having min(growth) > 0.98 and product(growth) > 1.05 and {cumulative is None}
        )
        """,
        {"metric": name, "source": source},
    )


def _tally_enrolment(con: Connection, definition: Definition) -> None:
    run(
        con,
        f"""
        insert into new_tally by name
        select 'enrolled' as fact, ? as source, arm, {hour_of("epoch_us(as_of)")} as hour,
            max(n) - lag(max(n), 1, 0) over (partition by arm order by look) as units
        from new_totals join cuts using (look) group by look, as_of, arm
        """,
        [definition.experiment.source],
    )
