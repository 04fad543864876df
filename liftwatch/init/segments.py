"""Which columns of the exposures were fixed before anyone saw an arm.

A segment that the arm or the outcome has shaped compares unlike units, and shows false harm.
"""

from collections.abc import Collection
from enum import IntEnum

import polars as pl

from liftwatch.init import names
from liftwatch.init.arms import arms_of
from liftwatch.init.columns import frame, is_id, is_label, is_named_id, share, tally, varying
from liftwatch.init.exposures import Exposures
from liftwatch.init.names import says
from liftwatch.init.personal import is_personal
from liftwatch.storage.inspection.profiling import Column

_MOST = 4
_MOST_VALUES = 30


class _Hint(IntEnum):
    NONE = 0
    LABEL = 1
    CHANGING = 2
    """As a plan, which a unit may change."""
    LASTING = 3


def segments_of(
    seen: Exposures, used: Collection[str], converted: pl.Series, has_outcomes: bool
) -> list[Column]:
    """`converted` is by row. With `has_outcomes`, the rows were written after the exposure."""
    rows = next(iter(seen.experiments.values()))
    units = (seen.unit.ids if seen.unit else pl.int_range(len(rows), eager=True)).filter(rows)
    first = units.is_first_distinct()
    arms, converted = (each.filter(rows).filter(first) for each in (arms_of(seen.arm), converted))

    def is_fixed(column: Column, hint: _Hint) -> bool:
        every = column.texts.fill_null("")
        values = every.filter(first)
        if hint is _Hint.LASTING:
            # An uneven split within a browser is a fault that the segment should bring to light.
            return varying(arms, values) > 0 and "" not in _settling(values, converted)
        if (hint is _Hint.CHANGING and has_outcomes) or varying(every, units) > 0.05:
            return False
        return not (_follows(values, arms) or _settling(values, converted))

    found = {}
    for column in (column.filter(rows) for column in seen.table.columns if column.key not in used):
        if (hint := _hint(column)) and is_fixed(column, hint):
            found[column] = hint
    return sorted(found, key=lambda column: -found[column])[:_MOST]


def _hint(column: Column) -> _Hint:
    name = column.name
    if not is_label(column) or column.distinct < 2 or share(column.values.is_null()) > 0.5:
        return _Hint.NONE
    if is_id(column) or is_personal(column) or says(name, names.LATER, names.BUY, "bot version"):
        return _Hint.NONE
    known = [says(label, names.FIXED_VALUES) for label in list(tally(column.values))[:5]]
    if says(name, names.FIXED) or 2 * sum(known) > len(known):
        return _Hint.LASTING
    if column.kind != "text" or column.distinct > _MOST_VALUES or is_named_id(column):
        return _Hint.NONE
    if says(name, "plan tier segment", names.PERSON, names.GROUP) and not says(name, "feature"):
        return _Hint.CHANGING
    return _Hint.NONE if says(name, names.EVENT, "url currency") else _Hint.LABEL


def _follows(values: pl.Series, arms: pl.Series) -> bool:
    """Whether the values differ between the arms, far beyond chance."""
    from scipy.special import chdtrc

    cells = frame(value=values, arm=arms).group_by(pl.all()).len().cast({"len": pl.Float64})
    n = pl.col("len")
    ratio = cells.select((n**2 / n.sum().over("value") / n.sum().over("arm")).sum()).item()
    freedom = (values.n_unique() - 1) * (arms.n_unique() - 1)
    return bool(chdtrc(freedom, len(values) * (ratio - 1)) < 0.001)


def _settling(values: pl.Series, converted: pl.Series) -> list[str]:
    """The values that, beyond chance, always come with one outcome: they were set by it."""
    rate = share(converted)
    found = frame(value=values, x=converted).group_by("value").agg(pl.len(), pl.col("x").sum())
    return [
        value
        for value, n, x in found.rows()
        if x in (0, n) and (rate if x else 1 - rate) ** n < 1e-6
    ]
