"""Applies changed settings to a source's stored rows, by the same SQL as a fresh load."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from liftwatch.storage.database import Connection, identifier, run, scalar
from liftwatch.storage.events import set_aside, table
from liftwatch.storage.events.columns import number_column, text_column
from liftwatch.storage.events.load import spelling_by_part
from liftwatch.storage.events.returning import returning_units
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.events.survey import clues_of, survey
from liftwatch.storage.formats import spelling, times
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.sources import records
from liftwatch.storage.sources.records import File, Part


def describe(con: Connection, rules: Rules) -> str:
    """The rules as stored. Another DuckDB may hash differently, which makes the keys stale."""
    return json.dumps(rules.describe() | {"hash": scalar(con, "select hash('liftwatch')")})


def is_upgrade(rules: Rules, before: str | None) -> bool:
    """Whether the rows were last read by another version's method."""
    return before is not None and json.loads(before).get("method") != rules.describe()["method"]


def adopt(
    con: Connection, rules: Rules, before: str | None, leaving: Collection[int]
) -> dict[str, Refused]:
    """Makes the source's table follow `rules`, within the caller's transaction.

    Gives the loaded files that these rules would have refused, but for those that are `leaving`.
    """
    refusals = {}
    if before is None:
        table.create(con, rules, rules.table, rules.named)
        run(con, "insert into sources (source, batch, oldest) values (?, 0, 0)", [rules.name])
    else:
        files = records.files_where(con, "source = ? and status = 'loaded'", rules.name)
        found = _reread(con, rules, json.loads(before), files)
        refusals = {f.path: found[f.id] for f in files if f.id in found and f.id not in leaving}
    run(con, "update sources set rules = ? where source = ?", [describe(con, rules), rules.name])
    return refusals


def _reread(
    con: Connection, rules: Rules, before: Mapping[str, Any], files: Sequence[File]
) -> dict[int, Refused]:
    texts = table.add_text_columns(con, rules, rules.named)
    parts = records.live_parts(con, [file.id for file in files])
    survey(con, rules, parts)
    refusals = _respell(rules, files, parts)
    records.save_parts(con, parts)

    batch = table.next_batch(con, rules.name)
    numbers = table.stored_columns(con, rules, "number")
    shared = [name for name in rules.numbers if name in numbers]
    parsed = rules.parse(_stored_text(rules, before, texts, shared), *spelling_by_part(parts))
    added = f"""case when removed is not null then was.added
        when {rules.counts(texts)} then coalesce(was.added, {batch}) end"""
    reread = f"select *, {added} as added from ({parsed})"
    same = [
        f"was.{name} is not distinct from {name}"
        for name in ("added", "key", "time", "day_end", "fine", *map(number_column, shared))
    ]
    [(altered, gained, differs)] = run(
        con,
        f"""
        select bool_or(was.added is not null and not same), bool_or(added = {batch}),
            bool_or(not same or was.time_form is distinct from time_form)
        from (select *, {" and ".join(same)} as same from ({reread}))
        """,
    )
    now = json.loads(describe(con, rules))
    moved = any(before.get(key) != now.get(key) for key in ("method", "unit", "id", "time"))
    # Ids are respelled in place, which the comparison above does not see.
    altered = altered or (parts and before.get("method") != now["method"])
    if differs or moved or set(numbers) != set(rules.numbers):
        draft = "store.main.reread_events"
        table.create(con, rules, draft, texts)
        run(con, f"insert into {draft} by name select * exclude (was) from ({reread})")
        run(con, f"drop table {rules.table}")
        run(con, f"alter table {draft} rename to {identifier(f'events:{rules.name}')}")
    if altered or gained:
        run(con, "update sources set latest_time = null where source = ?", [rules.name])
        table.close_batch(con, rules.name, batch, start_over=bool(altered))

    json_files = [file.id for file in files if file.read_to.shape.format == "json"]
    set_aside.list_stored_rows(con, rules, [part.id for part in parts], json_files)
    return returning_units(con, rules, files, 0) | set_aside.too_many(con, parts) | refusals


def _respell(rules: Rules, files: Sequence[File], parts: Sequence[Part]) -> dict[int, Refused]:
    elsewhere, refusals = clues_of(parts), {}
    by_file: dict[int, list[Part]] = {}
    for part in parts:
        by_file.setdefault(part.file, []).append(part)
    for file in files:
        if own := by_file.get(file.id):
            try:
                settled = spelling.settle(
                    rules.source, file.read_to.shape, clues_of(own), elsewhere, own[-1].spelling
                )
            except Refused as refusal:
                refusals[file.id] = refusal
                continue
            for part in own:
                part.day_first, part.decimal_comma = settled
    return refusals


def _stored_text(
    rules: Rules, before: Mapping[str, Any], texts: Sequence[str], numbers: Sequence[str]
) -> str:
    """The rows as they were read, with what they gave before in the struct `was`."""
    restored = [
        f"coalesce({text}, {times.rebuilt_text('stored.time', 'stored.time_form')}) as {text}"
        if name == before.get("time")
        else text
        for name, text in zip(texts, map(text_column, texts), strict=True)
    ]
    line = "null::bigint"
    if not rules.source.time:
        line = "stored.rowid + 1" if "time" in before else "stored.line"
    was = ["added", "key", "time", "day_end", "fine", "time_form", *map(number_column, numbers)]
    return f"""
        select file, part, removed, {line} as line,
            struct_pack({", ".join(f"{name} := {name}" for name in was)}) as was,
            {", ".join(restored)}
        from {rules.table} as stored
    """
