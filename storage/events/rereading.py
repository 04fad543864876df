"""Applies a source's changed settings to its stored rows, by the same SQL as a fresh load."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from liftwatch.storage.database import Connection, identifier, run, scalar
from liftwatch.storage.events import numbers, set_aside, table
from liftwatch.storage.events.columns import is_ignored, key_expression, text_column
from liftwatch.storage.events.erased import emptied
from liftwatch.storage.events.returning import returning_units
from liftwatch.storage.events.rules import Rules, by_part
from liftwatch.storage.formats import spelling, times
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.sources import records
from liftwatch.storage.sources.records import File, Part, clues_of


def describe(con: Connection, rules: Rules) -> str:
    """The rules as stored, with keys made as the rows' are: another DuckDB may hash differently."""
    unit = text_column(rules.source.unit or rules.source.id or "unit")
    samples = f"""
        select 1 as file, 2::bigint as line, timestamp '2026-03-01' as time,
            unnest([null, 'a', repeat('an id ', 6)]) as {unit}
    """
    keys = scalar(con, f"select list({key_expression(rules.source)}) from ({samples})")
    return json.dumps(rules.describe() | {"hash": keys})


def reread(con: Connection, rules: Rules, before: Mapping[str, Any]) -> list[tuple[File, Refused]]:
    """Within the caller's transaction. Gives the loaded files that these rules would refuse."""
    run(con, f"alter table {rules.table} add column if not exists erased boolean")
    texts = _without_ignored(con, rules, table.add_text_columns(con, rules, rules.named))
    cached = sorted({*table.stored_columns(con, rules, "number"), *rules.numbers} & {*texts})
    files = records.loaded_files(con, rules.name)
    parts = records.live_parts(con, [file.id for file in files])
    table.survey(con, rules, parts)
    refusals = _settle_order(rules, parts)
    records.save_parts(con, parts)

    day_first = by_part({part.id: part.day_first for part in parts}, "boolean")
    stored = _stored_text(rules, before, texts)
    draft, batch = "store.main.reread_events", table.next_batch(con, rules.name)
    table.create(con, rules, draft, texts, cached)
    parsed = rules.parse(stored, day_first, cached, records.is_typed(files))
    kept = emptied(con, rules, parsed, texts, cached, "was_erased")
    added = f"if({rules.counts(texts)}, {batch}, null) as added"
    run(con, f"insert into {draft} by name select *, {added} from ({kept})")
    run(con, f"drop table {rules.table}")
    run(con, f"alter table {draft} rename to {identifier(f'events:{rules.name}')}")
    table.close_batch(con, rules.name, start_over=True)

    ids = [part.id for part in parts]
    run(con, "delete from marks where source = ?", [rules.name])
    numbers.survey(con, rules, ids, cached)
    numbers.settle(con, rules, ids)
    set_aside.list_rows(con, rules, ids, files)
    refusals = returning_units(con, rules, files, 0) | set_aside.unfit(con, rules, parts) | refusals
    return [(file, refusals[file.id]) for file in files if file.id in refusals]


def _without_ignored(con: Connection, rules: Rules, columns: Sequence[str]) -> list[str]:
    kept = [name for name in columns if not is_ignored(rules.source, name)]
    if len(kept) < len(columns):
        update = "update files set columns = [c for c in columns if c in ?] where source = ?"
        run(con, update, [kept, rules.name])
        table.note_erasure(con)
    return kept


def _settle_order(rules: Rules, parts: Sequence[Part]) -> dict[int, Refused]:
    elsewhere, refusals = clues_of(parts), {}
    by_file = defaultdict(list)
    for part in parts:
        by_file[part.file].append(part)
    for file, own in by_file.items():
        try:
            settled = spelling.day_first(rules.source, clues_of(own), elsewhere)
        except Refused as refusal:
            refusals[file] = refusal
            continue
        for part in own:
            part.day_first = settled
    return refusals


def _stored_text(rules: Rules, before: Mapping[str, Any], texts: Sequence[str]) -> str:
    """The rows as they were read."""
    restored = [
        f"coalesce({text}, {times.rebuilt_text('stored.time', 'stored.time_form')}) as {text}"
        if name == before.get("time")
        else text
        for name, text in zip(texts, map(text_column, texts), strict=True)
    ]
    line = "null::bigint"
    if not rules.source.time:
        line = "stored.rowid + 1" if "time" in before else "stored.line"
    return f"""
        select file, part, {line} as line, coalesce(erased, false) as was_erased,
            {", ".join(restored)}
        from {rules.table} as stored where removed is null
    """
