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


def is_summary(table: Profile, arm: Column, experiment: Column | None = None) -> bool:
    """Whether it has no ids, and for each time and other label one row of numbers an arm."""
    columns = [c for c in table.columns if c is not arm]
    if any(
        is_id(c) and (is_named_id(c) or c.kind == "text") for c in columns if c is not experiment
    ):
        return False
    numbers = _numbers(columns)
    keys = [c for c in columns if c not in numbers or says(c.name, _STEPS) or c is experiment]
    cells = pl.DataFrame(
        [arm.texts.is_null(), *(c.texts.alias(f":{c.key}") for c in keys)]
    ).hash_rows()
    is_once = frame(cell=cells, arm=arm.texts).n_unique() >= 0.98 * arm.texts.count()
    return bool(numbers) and is_once and varying(arm.texts, cells) >= 0.5


def count_of(table: Profile, arm: Column, experiment: Column | None = None) -> Column | None:
    """The column of unit counts, in a summary."""
    if not is_summary(table, arm, experiment):
        return None
    columns = [c for c in table.columns if c is not arm and c is not experiment]
    counts = [c for c in _counts(columns) if share(c.numbers >= 10) >= 0.5]
    bounding = [count for count in counts if _within(columns, count)]
    if named := best(bounding, names.COUNT) or best(counts, names.COUNT):
        return named
    counts = [c for c in counts if not says(c.name, names.MONEY, names.BUY, names.GOAL)]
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
    n = pl.col("n")
    steps = summed.select((n / n.shift()).over(series), *series).drop_nulls()
    has_doubled = summed.group_by(series).agg(n.last() >= 2 * n.first())["n"].all()
    # Running totals may be revised down, seldom and by little.
    falls = share(steps["n"] < 1)
    if falls > 0.1 or (steps["n"] < 0.95).any() or (falls and not has_doubled):
        return False
    if share(steps["n"] > 1) < 0.3:
        return False
    if not time:
        raise UsageError(
            f'{table.name} seems to hold running totals of "{count.name}", which need a column '
            "of dates. Add one, or keep only the last row of each arm."
        )
    is_long = len(steps) >= 4 * steps.select(series).n_unique()
    return True if (is_long and has_doubled) or says(count.name, "cum* running") else None
