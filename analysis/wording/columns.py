"""`wording` for whole columns: text for many looks without a Python step for each."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from liftwatch.analysis import wording
from liftwatch.analysis.totals import Floats

Text = str | pl.Expr


def say(template: str, *parts: Text) -> pl.Expr:
    """`template` with a part at each `{}`; null where any part is. Users' names go in `parts`."""
    return pl.format(template, *map(_expression, parts))


def join(separator: str, *parts: pl.Expr) -> pl.Expr:
    """The parts that are not null."""
    return pl.concat_str(parts, separator=separator, ignore_nulls=True)


def when(condition: NDArray[np.bool_], then: Text, otherwise: Text | None = None) -> pl.Expr:
    chosen = pl.when(pl.lit(pl.Series(condition))).then(_expression(then))
    return chosen.otherwise(_expression(otherwise))


def counts(values: Floats) -> pl.Expr:
    return _each(values, wording.count)


def chances(values: Floats) -> pl.Expr:
    return _each(values.round(3), wording.chance)


def risks(values: Floats) -> pl.Expr:
    return _each(_to_digits(np.maximum(values, 1e-6), 2), wording.risk)


def percents(values: Floats) -> pl.Expr:
    return _each(_to_digits(values, 3), wording.percent)


def lifts(values: Floats) -> pl.Expr:
    return _each(values.round(6), wording.lift)


def differences(values: Floats) -> pl.Expr:
    return _each(_to_digits(values, 3), wording.difference)


def odds(values: Floats) -> pl.Expr:
    """Rounded down, so that odds short of a threshold never read as meeting it."""
    tenths = np.floor(10 * np.clip(values, 0.1, 1e9)) / 10
    return _each(tenths, lambda value: f"{value:,.1f}".removesuffix(".0") + " to 1")


def _each(values: Floats, word: Callable[[float], str]) -> pl.Expr:
    """Values come rounded to the digits shown, so few are distinct, and each is worded once."""
    distinct, position = np.unique(values, return_inverse=True)
    return pl.lit(pl.Series([word(value) for value in distinct.tolist()]).gather(position))


def _to_digits(values: Floats, digits: int) -> Floats:
    step = 10 ** (np.floor(np.log10(np.maximum(np.abs(values), 1e-12))) + 1 - digits)
    rounded: Floats = (values / step).round() * step
    return rounded


def _expression(text: Text | None) -> pl.Expr:
    return text if isinstance(text, pl.Expr) else pl.lit(text, pl.String)
