"""Which columns of the exposures were fixed before anyone saw an arm.

A segment that the arm or the outcome has shaped compares unlike units, and shows false harm.
"""

from collections.abc import Collection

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


def segments_of(
    seen: Exposures, used: Collection[str], converted: pl.Series, has_outcomes: bool
) -> list[Column]:
    """`converted` is by row. With `has_outcomes`, the rows were written after the exposure."""
    rows = next(iter(seen.experiments.values()))
    units = (seen.unit.ids if seen.unit else pl.int_range(len(rows), eager=True)).filter(rows)
    arms, first = arms_of(seen.arm).filter(rows), units.is_first_distinct()
    found = {}
    for whole in seen.table.columns:
        column = whole.filter(rows)
        if whole.key in used or not (known := _how_known(column)):
            continue
        values = column.texts.fill_null("")
        if known < 3 and varying(values, units) > 0.05:
            continue
        values = values.filter(first)
        # An uneven split within a browser is a fault that the segment should bring to light.
        if known < 3 and (_follows(values, arms.filter(first)) or (has_outcomes and known == 2)):
            continue
        if varying(arms, column.values) > 0 and not _settles(
            values, converted.filter(rows).filter(first), known == 3
        ):
            found[whole] = known
    return sorted(found, key=lambda column: -found[column])[:_MOST]


def _how_known(column: Column) -> int:
    """3 for a lasting trait, 2 for one that a unit may change, 1 for any label, else 0."""
    name = column.name
    if not is_label(column) or column.distinct < 2 or share(column.values.is_null()) > 0.5:
        return 0
    if is_id(column) or is_personal(column) or says(name, names.LATER, names.BUY, "bot version"):
        return 0
    labels = list(tally(column.values))[:5]
    if says(name, names.FIXED) or 2 * sum(says(v, names.FIXED_VALUES) for v in labels) > len(
        labels
    ):
        return 3
    is_words = column.kind == "text" and column.distinct <= _MOST_VALUES
    if not is_words or is_named_id(column) or says(name, names.EVENT, "url currency"):
        return 2 * (is_words and says(name, names.PERSON, names.GROUP) and not is_named_id(column))
    return 2 if says(name, "plan tier segment") else 1


def _follows(values: pl.Series, arms: pl.Series) -> bool:
    """Whether the values differ between the arms, far beyond chance."""
    from scipy.special import chdtrc

    cells = frame(value=values, arm=arms).group_by(pl.all()).len().cast({"len": pl.Float64})
    n = pl.col("len")
    ratio = cells.select((n**2 / n.sum().over("value") / n.sum().over("arm")).sum()).item()
    freedom = (values.n_unique() - 1) * (arms.n_unique() - 1)
    return bool(chdtrc(freedom, len(values) * (ratio - 1)) < 0.001)


def _settles(values: pl.Series, outcomes: pl.Series, only_blanks: bool = False) -> bool:
    """Whether some value, beyond chance, always comes with one outcome: it was set by that."""
    rows, totals = (
        frame(value=values, outcome=outcomes.cast(pl.String)),
        tally(outcomes.cast(pl.String)),
    )
    found = rows.group_by("value").agg(
        pl.len(), pl.col("outcome").first(), kinds=pl.col("outcome").n_unique()
    )
    return any(
        kinds == 1 and (totals[outcome] / len(rows)) ** size < 1e-6
        for value, size, outcome, kinds in found.rows()
        if not (only_blanks and value)
    )
