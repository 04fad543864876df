"""Levels that a metric takes from its own data: a percentile cap, or roughly its quantile.

A level is taken at one look, from what that look knows, and holds until the units have doubled or
their time has tripled. Each such *stretch* of looks is summed afresh. So no look uses hindsight,
and all the stretches together cost a few times the last.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from liftwatch.analysis.keys import Percentile
from liftwatch.analysis.metrics.kind import Value
from liftwatch.storage.counting.looks import Looks
from liftwatch.storage.counting.relations import Relation, from_frame, table
from liftwatch.storage.database import Connection, literal, rows
from liftwatch.storage.events.columns import NUMBER

Values = Mapping[str, Sequence[Value]]

_DAY = 86_400


def takes_a_level(value: Value) -> bool:
    return isinstance(value.cap, Percentile) or value.up_to_quantile is not None


def still_hold(
    con: Connection, values: Values, looks: Looks, base_look: int, levels: Relation, sums: Relation
) -> bool:
    """Whether the looks after the base, whose `sums` these are, all lie in the last stretch."""
    if not any(takes_a_level(value) for own in values.values() for value in own):
        return True
    query = f"""
        select * from (from {levels} where until is null and units is not null)
        join (select metric, sum(n) as n from {sums} where i = 0 and j = 0 group by all)
            using (metric)
    """
    names = list(values)
    return all(
        last["start"] <= base_look
        and not _is_due(last["n"] + units[-1], elapsed[-1], last["units"], last["elapsed"])
        for last in rows(con, query)
        for units, elapsed in [looks.growth(names.index(last["metric"]))]
    )


def take_levels(
    con: Connection, values: Values, arms: int, looks: Looks, dated: Relation
) -> Relation:
    """The `level` of each `metric`, `value` and `arm`, from the look `start` to before `until`.

    It is the most that a unit counts for or, for a quantile, that a counted row may have.
    `dated` has all the unit values, each with its `look`.
    """
    stretches = pl.DataFrame(
        [
            {"number": number, "metric": name, "value": index, "share": _share(value)} | stretch
            for number, (name, own) in enumerate(values.items())
            for stretch in (_stretches(looks, number) if any(map(takes_a_level, own)) else [{}])
            for index, value in enumerate(own)
        ],
        {"number": int, "metric": str, "value": int, "share": float}
        | {"start": int, "until": int, "units": float, "elapsed": float},
    ).with_columns(pl.col("start").fill_null(1))
    listed = from_frame(con, "stretches", stretches)
    known = f"""(
        select number, dated.value, start, arm, unit, amount, size
        from {dated} as dated join {listed} as stretches
            on dated.metric = number and dated.value = stretches.value and look <= start
    )"""
    taken = [
        f"""select {number} as number, {index} as value, start, arm, level::{NUMBER} as level
        from ({_level(value, f"(from {known} where number = {number} and value = {index})")})"""
        for number, own in enumerate(values.values())
        for index, value in enumerate(own)
    ]
    return table(
        con,
        "new_levels",
        f"""
        select stretches.* exclude (share), arms.arm, level
        from {listed} as stretches cross join range({arms}) as arms(arm)
        left join ({" union all ".join(taken)}) as taken
            on taken.number = stretches.number and taken.value = stretches.value
            and coalesce(taken.start = stretches.start, true)
            and coalesce(taken.arm = arms.arm, true)
        """,
    )


def _level(value: Value, known: Relation) -> str:
    """By `start` and `arm`, from the unit values `known` at each start. NULL stands for all."""
    at_share = f"quantile_disc(size, {_share(value)})"
    if value.up_to_quantile:
        return f"select start, arm, {at_share} as level from {known} group by all"
    if isinstance(value.cap, Percentile):
        return f"""
            select start, null::tinyint as arm, nullif(greatest({at_share}, 0), 0) as level
            from (select start, sum(amount) as size from {known} group by start, unit)
            where size <> 0 group by all
        """
    fixed = 1 if value.is_flag else literal(value.cap) if value.cap else "null"
    return f"select null::bigint as start, null::tinyint as arm, {fixed} as level"


def _share(value: Value) -> float | None:
    return value.cap.share if isinstance(value.cap, Percentile) else value.up_to_quantile


def _stretches(looks: Looks, number: int) -> Iterator[dict[str, Any]]:
    units, elapsed = looks.growth(number)
    start: int | None = 0
    while start is not None:
        due = np.flatnonzero(_is_due(units, elapsed, units[start], elapsed[start]))
        until = next((int(look) for look in due if look > start), None)
        stretch = {"start": start + 1, "until": until and until + 1}
        yield stretch | {"units": float(units[start]), "elapsed": float(elapsed[start])}
        start = until


def _is_due(units: Any, elapsed: Any, units_then: float, elapsed_then: float) -> Any:
    """Time counts too, since values go on growing once enrolment is over."""
    return (units >= max(2 * units_then, 1)) | (elapsed >= 3 * max(elapsed_then, _DAY))
