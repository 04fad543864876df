"""A metric's totals at each look, from how each unit's value changed between looks.

A second order or a refund takes a unit's old value out of the sums again. In
floating point that would leave the rounding of every outlier behind, and make the result depend
on the batches. So the sums are exact: a value is split into its nearest integer (`whole`) and the
rest in units of 2⁻⁴⁶ (`part`), and their squares and product add up as 128-bit integers.

Adds to `new_totals` and `new_largest`.
"""

from liftwatch.storage.counting.arrays import create_table, find_shared_hashes
from liftwatch.storage.counting.looks import Base, Integers, look_grid, with_look
from liftwatch.storage.counting.outcomes import outcomes_table
from liftwatch.storage.database import Connection, literal, run
from liftwatch.storage.events.columns import NUMBER
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.tables import Metric

LARGEST_KEPT = 100
"""Per arm. More than one, since the largest unit may later be refunded."""

_PARTS = f"{2**46}::double"
_TERMS = {
    "converters": "(value <> 0)::tinyint",
    "exact_total": "value",
    "exact_absolute": "abs(value)",
    "wholes": "whole",
    "parts": "part",
    "wholes_squared": "whole::hugeint * whole",
    "products": "whole::hugeint * part",
    "parts_squared": "part::hugeint * part",
}


def sum_metric(
    con: Connection, definition: Definition, name: str, base: Base, entering: Integers, until: int
) -> None:
    """Only units whose window has closed by `until` count, if the metric has one."""
    metric = definition.experiment.metrics[name]
    outcomes = outcomes_table(definition, name)
    if metric.window:
        outcomes = f"(from {outcomes} where known_at <= {until})"
    _find_changes(con, metric, outcomes)
    create_table(con, "entering", **look_grid(base, entering))
    run(
        con,
        f"""
        insert into new_totals by name
        with moved as (
            select look, arm, sign, value, round(value::double)::bigint as whole,
                round((value::double - whole) * {_PARTS})::bigint as part
            from (
                select look, arm, 1 as sign, after as value from changes
                union all
                select look, arm, -1, before from changes
            )
            where value <> 0 and look > {base.look}
        ),
        steps as (
            select look, arm, {_each("sum(if(sign > 0, {term}, -({term}))) as {sum}")}
            from moved group by look, arm
            union all by name
            from entering
            union all by name
            select look + 1 as look, arm, n, {_each("{sum}")} from experiment.totals
            where metric = {literal(name)} and look = {base.look}
        ),
        running as (
            select look, arm, sum(sum(n)) over so_far as n,
                {_each("coalesce(sum(sum({sum})) over so_far, 0) as {sum}")}
            from steps
            group by look, arm
            window so_far as (partition by arm order by look rows unbounded preceding)
        ),
        centred as (
            -- Centring on an integer near the mean is exact, and leaves little to cancel.
            select *, wholes // greatest(n, 1) as centre,
                (wholes_squared - centre * (2 * wholes - n * centre))::double
                    + 2 * (products - centre * parts)::double / {_PARTS}
                    + parts_squared::double / {_PARTS} / {_PARTS} as squares,
                squares - ((wholes - n * centre)::double + parts::double / {_PARTS}) ^ 2
                    / greatest(n, 1) as spread
            from running
        )
        select {literal(name)} as metric, look, arm, n, {_each("{sum}")},
            exact_total::varchar::double as total, exact_absolute::varchar::double as absolute,
            if(spread > 1e-14 * squares, spread, 0) as m2
        from centred
        """,
    )
    if metric.type != "conversion":
        _keep_largest(con, name)


def _each(template: str) -> str:
    return ", ".join(template.format(sum=name, term=term) for name, term in _TERMS.items())


def _find_changes(con: Connection, metric: Metric, outcomes: str) -> None:
    """Makes `changes`: a unit's value `before` and `after` each look that moves it."""

    def value(amount: str) -> str:
        if metric.type == "conversion":
            return f"sign({amount})::{NUMBER}"
        return f"least({amount}, {literal(metric.cap)}::{NUMBER})" if metric.cap else amount

    shared = find_shared_hashes(con, f"select unit_hash from {outcomes}")
    run(
        con,
        f"""
        create or replace temp table dated as
        select key, unit_hash, unit, arm, look, amount
        from ({with_look(f"from {outcomes}", "known_at")});

        create or replace temp table changes as
        select key, arm, look, 0::{NUMBER} as before, {value("amount")} as after, true as last
        from dated anti join shared_hashes on unit_hash = hash
        """,
    )
    if not shared:
        return
    run(
        con,
        f"""
        insert into changes
        with steps as (
            select unit, arm, look, max(key) as key, sum(amount) as amount
            from dated semi join shared_hashes on unit_hash = hash
            group by unit, arm, look
        ),
        running as (
            select unit, arm, look, key, {value("sum(amount) over so_far")} as after
            from steps
            window so_far as (partition by unit order by look rows unbounded preceding)
        )
        select key, arm, look, lag(after, 1, 0) over in_turn, after, lead(look) over in_turn is null
        from running
        window in_turn as (partition by unit order by look)
        """,
    )


def _keep_largest(con: Connection, name: str) -> None:
    run(
        con,
        f"""
        insert into new_largest
        select $metric, arm,
            unnest(max({{size: size, key: key}}, {LARGEST_KEPT}), recursive := true)
        from (
            select arm, abs(after)::double as size, key from changes where last and after <> 0
            union all
            select arm, size, key from kept_largest where metric = $metric
        )
        group by arm
        """,
        {"metric": name},
    )
