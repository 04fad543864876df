"""Sums and cross-products at each look, from how each unit's values changed between looks.

A second order or a refund takes a unit's old value out of the sums again. In floating point that
would leave the rounding of every outlier behind, and make the result depend on the batches. So the
sums are exact: a value is split into its nearest integer (`whole`) and the rest in units of 2⁻⁴⁶
(`part`), and their products add up as 128-bit integers.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

from liftwatch.analysis.histogram import BIN_RATIO
from liftwatch.storage.counting.looks import Looks
from liftwatch.storage.counting.relations import Relation, by_number, shared_hashes, table
from liftwatch.storage.counting.sums.levels import Values, take_levels
from liftwatch.storage.database import Connection, literal
from liftwatch.storage.events.columns import NUMBER

LARGEST_KEPT = 100
"""Per arm. More than one, since the largest unit may later be refunded."""

_PARTS = f"{2**46}::double"
_CELL = "metric, i, j, arm, stratum"
_TERMS = {
    "converters": "(a <> 0)::tinyint",
    "total": "a",
    "absolute": "abs(a)",
    "wholes_i": "whole_a",
    "parts_i": "part_a",
    "wholes_j": "whole_b",
    "parts_j": "part_b",
    "wholes_by_wholes": "whole_a::hugeint * whole_b",
    "wholes_by_parts": "whole_a::hugeint * part_b + whole_b::hugeint * part_a",
    "parts_by_parts": "part_a::hugeint * part_b",
}


class Sums(NamedTuple):
    exact: Relation
    """By `metric`, `look`, `arm`, `stratum` and pair of values `i` ≤ `j`: `n` and the `_TERMS`."""
    largest: Relation
    """By `metric` and `arm`, the `size` and `key` of the units with the largest first value."""
    levels: Relation
    """See `levels.py`."""
    bins: Relation
    """What each `look` adds to the histogram of a `metric`, by `arm`, `stratum` and `bin`."""


def add_up(
    con: Connection,
    values: Values,
    arms: int,
    amounts: Relation,
    looks: Looks,
    base_look: int = 0,
    before: Sums | None = None,
) -> tuple[Sums, Relation]:
    """`amounts` are the unit values. `before` holds the base look, and the largest other units.

    Also gives the changes of each unit's values, as `_changes` describes them.
    """
    width, names = max(map(len, values.values())), ", ".join(map(literal, values))
    dated = table(
        con,
        "dated",
        f"""select columns(lambda c: c not in ('known_at', 'happened'))
        from {looks.cuts.with_look(amounts, "known_at")}""",
    )
    levels = before.levels if before else take_levels(con, values, arms, looks, dated)
    changes = _changes(con, values, dated, levels)
    pairs = ", ".join(
        str((number, *pair))
        for number, own in enumerate(values.values())
        for pair in combinations_with_replacement(range(len(own)), 2)
    )

    def side(state: str, sign: int, look: str = "look") -> str:
        a, b = (by_number(i, {n: f"{state}_{n}" for n in range(width)}) for i in "ij")
        return f"""
            select {_CELL}, {look} as look, {sign} as sign, {a} as a, {b} as b
            from {changes} join pairs using (metric)
            where {look} > {base_look} and (a <> 0 or b <> 0)
        """

    split = [
        f"round({x}::double)::bigint as whole_{x}, "
        f"round(({x}::double - whole_{x}) * {_PARTS})::bigint as part_{x}"
        for x in "ab"
    ]
    so_far = (
        f"union all by name select * replace (look + 1 as look) from {before.exact}"
        if before
        else ""
    )
    exact = f"""
        with pairs as (from (values {pairs}) as pairs(metric, i, j)),
        moved as (
            select *, {", ".join(split)} from (
                {side("after", 1)} union all {side("before", -1)}
                union all {side("after", -1, "if(last, until, null)")}
            )
        ),
        steps as (
            select * replace ([{names}][metric + 1] as metric) from (
                select {_CELL}, look, {_each("sum(if(sign > 0, {term}, -({term}))) as {sum}")}
                from moved group by all
                union all by name
                select * exclude (days, squared_days)
                from {looks.entering} join pairs using (metric)
            )
            {so_far}
        )
        select {_CELL}, look, sum(sum(n)) over so_far as n,
            {_each("coalesce(sum(sum({sum})) over so_far, 0) as {sum}")}
        from steps group by {_CELL}, look
        window so_far as (partition by {_CELL} order by look rows unbounded preceding)
    """
    numbered = list(enumerate(values.values()))
    amounts_only = [number for number, own in numbered if len(own) == 1 and not own[0].is_flag]
    largest = f"""(
        select metric, arm, unnest(max({{size: size, key: key}}, {LARGEST_KEPT}), recursive := true)
        from (
            select [{names}][metric + 1] as metric, arm, abs(after_0)::double as size, key
            from {changes}
            where last and until is null and after_0 <> 0 and metric in {amounts_only}::integer[]
            {f"union all by name from {before.largest}" if before else ""}
        )
        group by metric, arm
    )"""
    # The smallest size, 1e-15, is some 7,000 bins below 1.
    bins = f"""(
        select [{names}][metric + 1] as metric, look, arm, stratum,
            if(x = 0, 0, sign(x) * (10000 + floor(log({BIN_RATIO}, abs(x)))))::integer as bin,
            count(*) as rows, min(x) as lowest, max(x) as highest
        from (select *, size::double as x from {dated})
        where look > {base_look} and value = 0
            and metric in {[number for number, own in numbered if own[0].up_to_quantile]}::integer[]
        group by all
    )"""
    exact, largest = table(con, "new_sums", exact), table(con, "new_largest", f"from {largest}")
    return Sums(exact, largest, levels, bins), changes


def moments_of(exact: Relation, strata: int = 1) -> Relation:
    """`n`, value i's `converters`, `total` and `absolute`, and the `product`.

    That is the sum of (a − ā)(b − b̄) for values i and j. Centring first on integers near the means
    is exact, and leaves little to cancel. The `stratum` is NULL for all together.
    """
    return f"""(
        with pooled as (
            select metric, i, j, arm, look, null::integer as stratum, sum(n) as n,
                {_each("sum({sum}) as {sum}")}
            from {exact} group by all
            union all by name
            from {exact} where {strata > 1}
        ),
        centred as (
            select *, wholes_i // greatest(n, 1) as a, wholes_j // greatest(n, 1) as b,
                (wholes_by_wholes - a * wholes_j - b * (wholes_i - n * a))::double
                    + (wholes_by_parts - a * parts_j - b * parts_i)::double / {_PARTS}
                    + parts_by_parts::double / {_PARTS} / {_PARTS} as around_integers,
                around_integers
                    - ((wholes_i - n * a)::double + parts_i::double / {_PARTS})
                    * ((wholes_j - n * b)::double + parts_j::double / {_PARTS}) / greatest(n, 1)
                    as product
            from pooled
        )
        select metric, i, j, arm, look, stratum, n, converters,
            total::varchar::double as total, absolute::varchar::double as absolute,
            if(i < j or product > 1e-14 * around_integers, product, 0) as product
        from centred
    )"""


def _each(template: str) -> str:
    return ", ".join(template.format(sum=name, term=term) for name, term in _TERMS.items())


def _changes(con: Connection, values: Values, dated: Relation, levels: Relation) -> Relation:
    """A unit's values `before_N` and `after_N` each look that moves them.

    Its `last` values of a stretch go out of the sums again at the look `until`.
    """
    indices = range(max(map(len, values.values())))
    quantiles = [number for number, own in enumerate(values.values()) if own[0].up_to_quantile]

    def each(template: str) -> str:
        return ", ".join(template.format(n=n) for n in indices)

    unit, cell = (
        "hash(metric, start, unit_hash)",
        "metric, start, until, key, unit_hash, unit, place, arm, stratum, look",
    )
    in_stretches = f"""(
        select metric, start, until, key, arm, stratum, greatest(look, start) as look,
            unit_hash, unit, place,
            {each("if(value = {n} and is_counted, amount, 0) as amount_{n}")},
            {each("if(is_threshold, null, level_{n}) as most_{n}")}
        from (
            select *, metric in {quantiles}::integer[] as is_threshold,
                not is_threshold or value > 0 or size <= level_0 as is_counted
            from {dated} join (
                select list_position([{", ".join(map(literal, values))}], metric) - 1 as metric,
                    arm, start, until, {each("max(level) filter (value = {n}) as level_{n}")}
                from {levels} group by all
            ) using (metric, arm)
            where coalesce(look < until, true)
        )
    )"""
    once = f"""
        select {cell}, {each(f"0::{NUMBER} as before_{{n}}")},
            {each("least(amount_{n}, most_{n}) as after_{n}")}, true as last
        from {in_stretches}
    """
    if not (shared := shared_hashes(con, f"select {unit} from {in_stretches}")):
        return f"({once})"
    return table(
        con,
        "changes",
        f"""
        with steps as (
            select {cell}, {each("sum(amount_{n}) as amount_{n}, max(most_{n}) as most_{n}")}
            from {in_stretches} semi join {shared} on {unit} = hash group by all
        ),
        running as (
            select {cell}, {each("least(sum(amount_{n}) over so_far, most_{n}) as after_{n}")}
            from steps
            window so_far as (
                partition by metric, start, unit order by look rows unbounded preceding
            )
        )
        select {cell}, {each("lag(after_{n}, 1, 0) over in_turn as before_{n}")},
            {each("after_{n}")}, lead(look) over in_turn is null as last
        from running window in_turn as (partition by metric, start, unit order by look)
        union all
        {once} anti join {shared} on {unit} = hash
        """,
    )
