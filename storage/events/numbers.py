"""Keeps the number columns, which only save each count from reading the text again.

A number depends on nothing but its own column's text and the source's settings, so no metric can
change what another reads. Values such as `1,234` are first read by a guess, and put right here.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from liftwatch.storage.database import Connection, literal, run
from liftwatch.storage.events import set_aside, table
from liftwatch.storage.events.columns import NUMBER, number_column, text_column
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.formats import spelling
from liftwatch.storage.sources import records
from liftwatch.storage.sources.records import among


def provide(con: Connection, rules: Rules) -> None:
    """Adds the columns that the settings have come to name. None is ever dropped."""
    table.add_text_columns(con, rules, rules.named)
    stored = table.stored_columns(con, rules, "number")
    new = [name for name in rules.numbers if name not in stored]
    for name in new:
        run(con, f"alter table {rules.table} add column {number_column(name)} {NUMBER}")
    if files := records.loaded_files(con, rules.name):
        parts = [part.id for part in records.live_parts(con, [file.id for file in files])]
        if settle(con, rules):  # as after a withdrawal
            table.close_batch(con, rules.name, start_over=True)
        for name in new:
            number = rules.number(name, records.is_typed(files))
            run(con, f"update {rules.table} set {number_column(name)} = {number}")
        survey(con, rules, parts, new)
        settle(con, rules)
        set_aside.list_values(con, rules, parts)
    run(con, "update sources set numbers = ? where source = ?", [rules.wanted, rules.name])


def survey(con: Connection, rules: Rules, parts: Collection[int], names: Sequence[str]) -> None:
    """Records the clues of columns that have just been read by the guess."""
    for name in names:
        text = text_column(name)
        run(
            con,
            f"""
            insert into marks
            select source, file, part, {literal(name)}, list(clue), false
            from (
                select distinct part, number_clue({text}) as clue from {rules.table}
                where {among("part", parts)} and {text} is not null
            )
            join parts on id = part
            -- Cut short, `1,234` would pass for a decimal comma.
            where clue is not null and not (provisional and clue in {tuple(spelling.MARKS)})
            group by all
            """,
        )


def settle(con: Connection, rules: Rules, fresh: Collection[int] = ()) -> set[int]:
    """Reads anew the values whose mark the clues now tell otherwise. Gives their parts.

    A `count` in doubt stays as it was read, but in the `fresh` parts, which can still be refused.
    """
    query = "select name, file, part, clues, comma from marks where source = ?"
    marks = run(con, query, [rules.name])
    clues: dict[tuple[str, int | None], set[str]] = defaultdict(set)
    for name, file, _, found, _ in marks:
        clues[name, file].update(found)
        clues[name, None].update(found)
    if not (doubtful := [mark for mark in marks if spelling.BOTH_WAYS & set(mark[3])]):
        return set()
    shapes = {file.id: file.read_to.shape for file in records.loaded_files(con, rules.name)}
    wrong: dict[tuple[str, bool | None], list[int]] = defaultdict(list)
    for name, file, part, _, was in doubtful:
        if not rules.source.decimal or shapes[file].typed:  # else the guess was right
            own, elsewhere = clues[name, file], clues[name, None]
            comma = spelling.decimal_comma(rules.source, shapes[file], own, elsewhere)
            is_needed = name == rules.required.get("count") and part not in fresh
            if comma != was and not (comma is None and is_needed):
                wrong[name, comma].append(part)
    for (name, comma), parts in wrong.items():
        text, within = text_column(name), among("part", parts)
        number = "null" if comma is None else f"read_number({text}, {comma}, false)"
        run(
            con,
            f"""update {rules.table} set {number_column(name)} = {number}
            where {within} and number_clue({text}) in {tuple(spelling.BOTH_WAYS)}""",
        )
        run(con, f"update marks set comma = ? where {within} and name = ?", [comma, name])
    return {part for parts in wrong.values() for part in parts}
