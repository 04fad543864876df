"""Settles what one value cannot: whether the day comes first, and which mark is the decimal.

Each value gives at most one clue (`time_clue` in times.sql, `number_clue` in numbers.sql). A value
that reads only one way settles the matter for those that read both ways.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from liftwatch.storage.database import Connection, run, scalar
from liftwatch.storage.formats import times
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.shape import Shape
from liftwatch.storage.settings.tables import Source

_ORDERS = {"day first": True, "month first": False}
MARKS = {"comma": True, "point": False}


class Spelling(NamedTuple):
    day_first: bool = False
    decimal_comma: bool = False


def define_readers(con: Connection) -> None:
    """Once for each connection; the macros are temporary."""
    if not scalar(con, "select getvariable('readers_defined')"):
        for name in ("ids.sql", "times.sql", "numbers.sql"):
            run(con, Path(__file__).with_name(name).read_text(encoding="utf-8"))
        run(con, "set variable readers_defined = true")


def likely(source: Source, shape: Shape, elsewhere: Collection[str]) -> Spelling:
    """A guess to read a file with, before its own rows are known."""
    day_first = times.day_first_by_format(source)
    comma = source.decimal == "," if source.decimal else _only(MARKS, elsewhere)
    return Spelling(
        bool(_only(_ORDERS, elsewhere) if day_first is None else day_first),
        bool(comma) and not shape.typed,
    )


def settle(
    source: Source,
    shape: Shape,
    clues: Mapping[str, str],
    elsewhere: Collection[str],
    guess: Spelling,
) -> Spelling:
    """From a file's `clues`, each with a value that gave it, and those of the source's other files.

    Keeps the guess wherever it makes no difference.
    """
    day_first = _day_first(source, clues, elsewhere)
    comma = _decimal_comma(source, shape, clues, elsewhere)
    return Spelling(
        guess.day_first if day_first is None else day_first,
        guess.decimal_comma if comma is None else comma,
    )


def differs(one: Spelling, other: Spelling, clues: Collection[str]) -> bool:
    """Whether rows with these clues read differently under the two."""
    return (one.day_first != other.day_first and "day or month" in clues) or (
        one.decimal_comma != other.decimal_comma and ("1,234" in clues or "1.234" in clues)
    )


def _day_first(source: Source, clues: Mapping[str, str], elsewhere: Collection[str]) -> bool | None:
    if (given := times.day_first_by_format(source)) is not None or "day or month" not in clues:
        return given
    if (found := _only(_ORDERS, clues if _ORDERS.keys() & clues else elsewhere)) is None:
        raise Refused(
            f'in "{clues["day or month"]}" either the day or the month may come first, and the '
            'other rows do not settle it. Set the source\'s `time_format`, as "%d/%m/%Y" or '
            '"%m/%d/%Y".'
        )
    return found


def _decimal_comma(
    source: Source, shape: Shape, clues: Mapping[str, str], elsewhere: Collection[str]
) -> bool | None:
    no_commas = not {"comma", "1,234"} & clues.keys()
    if source.decimal:
        return source.decimal == "," and not (shape.typed and no_commas)
    if not (doubtful := clues.get("1,234") or clues.get("1.234")):
        return None
    if no_commas and (shape.typed or shape.delimiter == ","):
        return False
    if (found := _only(MARKS, clues if MARKS.keys() & clues else elsewhere)) is None:
        raise Refused(
            f'in "{doubtful}" the mark may be a decimal mark or a thousands separator, and the '
            'other rows do not settle it. Set the source\'s `decimal` to "." or ",".'
        )
    return found


def _only(meanings: Mapping[str, bool], clues: Collection[str]) -> bool | None:
    found = [meaning for clue, meaning in meanings.items() if clue in clues]
    return found[0] if len(found) == 1 else None
