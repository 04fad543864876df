"""Sums and cross-products at each look, from how each unit's values changed between looks.

A second order or a refund takes a unit's old value out of the sums again. In floating point that
would leave the rounding of every outlier behind, and make the result depend on the batches. So the
sums are exact: a value is split into its nearest integer (`whole`) and the rest in units of 2⁻⁴⁶
(`part`), and their products add up as 128-bit integers.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

from liftwatch.analysis.metrics.kind import Value
from liftwatch.storage.counting.looks import Looks
from liftwatch.storage.counting.relations import Relation, by_number, shared_hashes, table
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


def add_up(
    con: Connection,
    values: Mapping[str, Sequence[Value]],
    amounts: Relation,
    looks: Looks,
    base_look: int = 0,
    before: Sums | None = None,
) -> Sums:
    """`amounts` are the unit values. `before` holds the base look, and the largest other units."""
    changes = _changes(con, list(values.values()), looks.cuts.with_look(amounts, "known_at"))
    width, names = max(map(len, values.values())), ", ".join(map(literal, values))
    pairs = ", ".join(
        str((number, *pair))
        for number, own in enumerate(values.values())
        for pair in combinations_with_replacement(range(len(own)), 2)
    )

    def side(state: str, sign: int) -> str:
        a, b = (by_number(i, {n: f"{state}_{n}" for n in range(width)}) for i in "ij")
        return f"""
            select {_CELL}, look, {sign} as sign, {a} as a, {b} as b
            from {changes} join pairs using (metric) where look > {base_look} and (a <> 0 or b <> 0)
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
            select *, {", ".join(split)} from ({side("after", 1)} union all {side("before", -1)})
        ),
        steps as (
            select * replace ([{names}][metric + 1] as metric) from (
                select {_CELL}, look, {_each("sum(if(sign > 0, {term}, -({term}))) as {sum}")}
                from moved group by all
                union all by name
                from {looks.entering} join pairs using (metric)
            )
            {so_far}
        )
        select {_CELL}, look, sum(sum(n)) over so_far as n,
            {_each("coalesce(sum(sum({sum})) over so_far, 0) as {sum}")}
        from steps group by {_CELL}, look
        window so_far as (partition by {_CELL} order by look rows unbounded preceding)
    """
    amounts_only = [number for number, own in enumerate(values.values()) if not own[0].is_flag]
    largest = f"""(
        select metric, arm, unnest(max({{size: size, key: key}}, {LARGEST_KEPT}), recursive := true)
        from (
            select [{names}][metric + 1] as metric, arm, abs(after_0)::double as size, key
            from {changes} where last and after_0 <> 0 and metric in {amounts_only}::integer[]
            {f"union all by name from {before.largest}" if before else ""}
        )
        group by metric, arm
    )"""
    return Sums(table(con, "new_sums", exact), table(con, "new_largest", f"from {largest}"))


def moments_of(exact: Relation) -> Relation:
    """Over all strata: `n`, value i's `converters`, `total` and `absolute`, and the `product`.

    That is the sum of (a − ā)(b − b̄) for values i and j. Centring first on integers near the means
    is exact, and leaves little to cancel.
    """
    return f"""(
        with pooled as (
            select metric, i, j, arm, look, sum(n) as n, {_each("sum({sum}) as {sum}")}
            from {exact} group by all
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
        select metric, i, j, arm, look, n, converters,
            total::varchar::double as total, absolute::varchar::double as absolute,
            if(i < j or product > 1e-14 * around_integers, product, 0) as product
        from centred
    )"""


def _each(template: str) -> str:
    return ", ".join(template.format(sum=name, term=term) for name, term in _TERMS.items())


def _changes(con: Connection, values: Sequence[Sequence[Value]], dated: Relation) -> Relation:
    """A unit's values `before_N` and `after_N` each look that moves them; which is its `last`."""
    indices = range(max(map(len, values)))

    def each(template: str) -> str:
        return ", ".join(template.format(n=n) for n in indices)

    def limited(amount: str) -> str:
        columns = []
        for n in indices:
            sum, own = amount.format(n=n), {m: v[n] for m, v in enumerate(values) if n < len(v)}
            limits = {m: 1 if v.is_flag else v.cap for m, v in own.items() if v.is_flag or v.cap}
            most = {m: f"{literal(limit)}::{NUMBER}" for m, limit in limits.items()}
            columns.append(f"least({sum}, {by_number('metric', most)}) as after_{n}")
        return ", ".join(columns)

    unit, cell = "hash(metric, unit_hash)", "metric, key, arm, stratum, look"
    amounts = each("if(value = {n}, amount, 0) as amount_{n}")
    dated = table(con, "dated", f"select {cell}, unit_hash, unit, {amounts} from {dated}")
    once = f"""
        select {cell}, {each(f"0::{NUMBER} as before_{{n}}")}, {limited("amount_{n}")}, true as last
        from {dated}
    """
    if not (shared := shared_hashes(con, f"select {unit} from {dated}")):
        return f"({once})"
    return table(
        con,
        "changes",
        f"""
        with steps as (
            select {cell}, unit, {each("sum(amount_{n}) as amount_{n}")}
            from {dated} semi join {shared} on {unit} = hash group by all
        ),
        running as (
            select {cell}, unit, {limited("sum(amount_{n}) over so_far")} from steps
            window so_far as (partition by metric, unit order by look rows unbounded preceding)
        )
        select {cell}, {each("lag(after_{n}, 1, 0) over in_turn as before_{n}")},
            {each("after_{n}")}, lead(look) over in_turn is null as last
        from running window in_turn as (partition by metric, unit order by look)
        union all
        {once} anti join {shared} on {unit} = hash
        """,
    )
