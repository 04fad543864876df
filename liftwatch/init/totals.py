"""Tables whose rows are totals of many units: their count, their metrics, whether they run on."""

from collections import Counter

import polars as pl

from liftwatch.analysis.errors import UsageError
from liftwatch.init import names
from liftwatch.init.columns import best, frame, is_id, is_named_id, is_time, share, varying
from liftwatch.init.names import says, slug, words
from liftwatch.storage.inspection.profiling import Column, Profile

Keys = dict[str, object]

_SIDES = {"a", "b", "c", "t", "control", "treatment", "test", "variant"}
_STEPS = "day week period"


def count_of(
    table: Profile, arm: Column, experiment: Column | None = None, time: Column | None = None
) -> Column | None:
    """The column of unit counts, if the table has one row for each time, arm and other label."""
    columns = [c for c in table.columns if c is not arm and c is not experiment]
    if any(is_id(c) and (is_named_id(c) or c.kind == "text") for c in columns):
        return None
    counts = [c for c in _counts(columns) if (c.numbers.median() or 0) >= 10]  # type: ignore[operator]
    keys = [c for c in table.columns if c not in _numbers(columns) or says(c.name, _STEPS)]
    rows = pl.DataFrame({column.key: column.texts for column in (*keys, arm)})
    times = [time] if time else [column for column in columns if is_time(column)]
    if rows.n_unique() < 0.98 * len(rows) or (times and varying(arm.values, times[0].values) < 0.5):
        return None
    bounding = [count for count in counts if _within(columns, count)]
    if named := best(bounding, names.COUNT) or best(counts, names.COUNT):
        return named
    is_small = bool(times) or table.rows <= 100
    counts = [c for c in counts if is_small and not says(c.name, names.MONEY)]
    largest = max(counts, key=lambda column: column.numbers.sum(), default=None)
    return largest if largest and _within(columns, largest) else None


def _numbers(columns: list[Column]) -> list[Column]:
    numbers = [c for c in columns if c.kind in ("whole", "decimal")]
    return [c for c in numbers if not (is_time(c) or is_named_id(c))]


def _counts(columns: list[Column]) -> list[Column]:
    whole = [c for c in _numbers(columns) if c.kind == "whole" and (c.numbers >= 0).all()]
    return [c for c in whole if not says(c.name, _STEPS)]


def _within(columns: list[Column], count: Column) -> list[Column]:
    """The counts that could be of some of the units."""
    others = [c for c in _counts(columns) if c is not count and not says(c.name, names.MONEY)]
    return [c for c in others if share(c.numbers > count.numbers) < 0.05]


def refuse_side_by_side(table: Profile) -> None:
    """Totals that have a column for each arm, such as `count_c` and `count_t`."""
    counts = [c for c in _counts(table.columns) if says(c.name, names.COUNT)]
    rest = {c.name: frozenset(words(c.name)) - _SIDES for c in counts if _SIDES & {*words(c.name)}}
    sides = [name for name, own in rest.items() if Counter(rest.values())[own] > 1]
    if sides:
        raise UsageError(
            f"{table.name} holds totals with the arms side by side ({', '.join(sides)}). A source "
            "needs a row for each time and arm, with its units and its converters. To learn from "
            f"finished experiments, use `liftwatch prior learn FILE --units {','.join(sides)}`."
        )


def metrics_of(table: Profile, count: Column, taken: list[Column | None]) -> dict[str, Keys]:
    columns = [column for column in table.columns if column not in taken]
    outcomes = f"{names.BUY} {names.GOAL} {names.ACTION}"
    if flag := best((c for c in columns if c.kind == "flag"), outcomes):
        where = {flag.name: True}
        return {slug(flag.name): {"type": "conversion", "value": count.name, "where": where}}
    within = _within(columns, count)
    converters = best(within, outcomes) or (within[0] if len(within) == 1 else None)
    metrics: dict[str, Keys] = {}
    if converters:
        better = "lower" if says(converters.name, names.BAD) else None
        conversion: Keys = {"type": "conversion", "value": converters.name, "better": better}
        metrics[slug(converters.name)] = conversion
    squares = best(_numbers(columns), names.SQUARES)
    sums = best((c for c in _numbers(columns) if c is not squares), f"{names.MONEY} sum")
    if squares and sums:
        metrics[slug(sums.name)] = {
            "type": "revenue",
            "value": sums.name,
            "squares": squares.name,
            "converters": converters and converters.name,
            "guardrail": 0.01 if converters else None,
        }
    return metrics


def is_cumulative(
    table: Profile, count: Column, arm: Column, experiment: Column | None, time: Column | None
) -> bool | None:
    """None where a few periods of growth could be either."""
    step = best((c for c in table.columns if c.kind == "whole"), _STEPS)
    order = time.times if time else step.numbers if step else None
    if order is None:
        return False
    rows = frame(
        n=count.numbers, at=order, arm=arm.values, part=experiment.values if experiment else None
    )
    series = [name for name in ("arm", "part") if name in rows.columns]
    summed = rows.group_by("at", *series).agg(pl.col("n").sum()).sort("at")
    steps = summed.select(pl.col("n").diff().over(series), *series).drop_nulls()
    if share(steps["n"] < 0) > 0.1 or share(steps["n"] > 0) < 0.3:
        return False
    if not time:
        raise UsageError(
            f'{table.name} seems to hold running totals of "{count.name}", which need a column '
            "of dates. Add one, or keep only the last row of each arm."
        )
    is_long = len(steps) >= 4 * steps.select(series).n_unique()
    return True if is_long or says(count.name, "cum* running") else None
