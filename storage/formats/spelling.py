"""Settles what one value cannot: whether the day comes first, and which mark is the decimal.

Each value gives at most one clue (`time_clue` in times.sql, `number_clue` in numbers.sql). A value
that reads only one way settles the matter for those that read both ways.
"""

from collections.abc import Collection, Mapping
from pathlib import Path

from liftwatch.storage.database import Connection, run, scalar
from liftwatch.storage.formats import times
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.shape import Shape
from liftwatch.storage.settings.tables import Source

_ORDERS = {"day first": True, "month first": False}
MARKS = {"comma": True, "point": False}
BOTH_WAYS = {"1,234", "1.234"}


def define_readers(con: Connection) -> None:
    """Once for each connection; the macros are temporary."""
    if not scalar(con, "select getvariable('readers_defined')"):
        for name in ("ids.sql", "times.sql", "numbers.sql"):
            run(con, Path(__file__).with_name(name).read_text(encoding="utf-8"))
        run(con, "set variable readers_defined = true")


def day_first(source: Source, clues: Mapping[str, str], elsewhere: Collection[str]) -> bool:
    """From a file's `clues`, each with a value that gave it, and those of the source's files."""
    if (given := times.day_first_by_format(source)) is not None:
        return given
    found = _only(_ORDERS, clues, elsewhere)
    if found is None and "day or month" in clues:
        raise Refused(
            f'in "{clues["day or month"]}" either the day or the month may come first, and the '
            'other rows do not settle it. Set the source\'s `time_format`, as "%d/%m/%Y" or '
            '"%m/%d/%Y".'
        )
    return bool(found)


def decimal_comma(
    source: Source, shape: Shape, clues: Collection[str], elsewhere: Collection[str]
) -> bool | None:
    """From a column's `clues` in one file and in all; None if nothing settles it."""
    no_commas = "comma" not in clues and "1,234" not in clues
    if source.decimal:
        return source.decimal == "," and not (shape.typed and no_commas)
    if no_commas and (shape.typed or shape.delimiter == ","):
        return False
    return _only(MARKS, clues, elsewhere)


def _only(
    meanings: Mapping[str, bool], own: Collection[str], elsewhere: Collection[str]
) -> bool | None:
    clues = own if meanings.keys() & own else elsewhere
    found = [meaning for clue, meaning in meanings.items() if clue in clues]
    return found[0] if len(found) == 1 else None
