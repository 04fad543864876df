"""Counts the stored rows of parts, and gathers what their values say about their spelling."""

from collections.abc import Iterable, Sequence

from liftwatch.storage.database import Connection, run
from liftwatch.storage.events.columns import text_column
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.formats import spelling, times
from liftwatch.storage.sources.records import Part, among


def survey(con: Connection, rules: Rules, parts: Sequence[Part]) -> dict[int, int]:
    """Fills in each part's `used` and `clues`. Gives the number of its stored rows."""
    by_id = {part.id: part for part in parts}
    rows = f"{rules.table} where {among('part', by_id)}"
    stored = dict.fromkeys(by_id, 0)
    for part in parts:
        part.used, part.clues = 0, {}
    for id, count, used in run(
        con, f"select part, count(*), count(*) filter ({rules.used}) from {rows} group by part"
    ):
        stored[id], by_id[id].used = count, used
    for text, clue, wanted in _clue_columns(rules):
        found = f"""
            select part, clue, min(value) from (
                select part, {text} as value, {clue} as clue
                from {rows} and {text} is not null and {wanted}
            ) group by all
        """
        for id, name, value in run(con, found):
            # Cut short, `1,234` would pass for a decimal comma.
            if name and not (by_id[id].provisional and name in spelling.MARKS):
                by_id[id].clues.setdefault(name, value[:80])
    return stored


def clues_of(parts: Iterable[Part]) -> dict[str, str]:
    return {clue: value for part in parts for clue, value in part.clues.items()}


def _clue_columns(rules: Rules) -> list[tuple[str, str, str]]:
    found = [
        (text_column(name), f"number_clue({text_column(name)})", rules.judged(name))
        for name in rules.numbers
    ]
    if time := rules.source.time:
        found.append((text_column(time), times.clue(text_column(time), rules.source), "true"))
    return found
