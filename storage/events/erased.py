"""Keeps the rows of erased ids empty. The store has only a salted hash of each such id."""

from collections.abc import Iterable

from liftwatch.storage.database import Connection, literal, run, scalar
from liftwatch.storage.events.columns import number_column, text_column
from liftwatch.storage.events.rules import Rules

_FROM_THE_TEXT = ("time", "day_end", "time_form")


def hash_of(con: Connection, sql_text: str) -> str:
    return f"md5_number({literal(scalar(con, 'select id from identity'))} || {sql_text})"


def is_erased(con: Connection, rules: Rules) -> str | None:
    """SQL for whether a parsed row has an erased id; None if no row can."""
    kinds = {is_alias for (is_alias,) in run(con, "select distinct is_alias from erased")}
    tests = [
        f"{hash_of(con, text_column(column))} in (select hash from erased where is_alias = {kind})"
        for column, kind in rules.people.items()
        if kind in kinds
    ]
    return f"coalesce({' or '.join(tests)}, false)" if tests else None


def emptied(
    con: Connection,
    rules: Rules,
    parsed: str,
    texts: Iterable[str],
    numbers: Iterable[str],
    was_erased: str = "",
) -> str:
    """The `parsed` rows with `erased`. Those stay in their place, by which lines are numbered."""
    if not (tests := [test for test in (was_erased, is_erased(con, rules)) if test]):
        return parsed
    columns = [*map(text_column, texts), *map(number_column, numbers), *_FROM_THE_TEXT]
    blanks = [f"if(erased, null, {column}) as {column}" for column in dict.fromkeys(columns)]
    return f"""
        select * {f"exclude ({was_erased})" if was_erased else ""}
            replace ({", ".join(blanks)}, if(erased, hash(part), key) as key)
        from (select *, nullif({" or ".join(tests)}, false) as erased from ({parsed}))
    """
