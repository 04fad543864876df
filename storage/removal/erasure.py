"""Erases units from every source, under their aliases too, and keeps them out."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from liftwatch.analysis.errors import UsageError
from liftwatch.storage.database import Connection, run, scalar, transaction
from liftwatch.storage.events import erased, rereading, set_aside, table
from liftwatch.storage.events.columns import is_plain_number, text_column
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.formats import spelling
from liftwatch.storage.formats.scanning import trimmed
from liftwatch.storage.removal.purging import purge_pending
from liftwatch.storage.settings.tables import Source

Kind = Literal["unit", "alias"]


@dataclass(frozen=True)
class Erased:
    rows: dict[str, int]
    """By source."""
    aliases: int
    """Further ids that were linked to the units."""
    unseen: list[str]
    """Ids that no row had. They are kept out all the same."""


def erase(
    con: Connection, folder: Path, ids: Sequence[str], kind: Kind | None, now: datetime
) -> Erased:
    """`kind` says what the ids are, where a number could be a unit or an alias."""
    spelling.define_readers(con)
    sources = list(_stored_sources(con, now))
    given = f"select distinct read_id({trimmed('id')}) as id from unnest(?::varchar[]) as given(id)"
    run(con, f"create or replace temp table given as {given}", [list(ids)])
    if scalar(con, "select count(*) from given where id is null"):
        raise UsageError('a blank, or a placeholder such as "null", is no id. Nothing was erased.')
    units, aliases = (_seen(con, sources, is_alias) for is_alias in (False, True))
    every = dict(run(con, f"select id, {is_plain_number('id')} from given order by id"))
    numbers = {id for id, is_number in every.items() if is_number}
    if not kind and (both := sorted(numbers & units & aliases)) and not _share_ids(sources):
        raise UsageError(
            f"{both[0]} is the id of a unit, and also an alias that may be someone else's. Say "
            "which you mean with `--as unit` or `--as alias`. Nothing was erased."
        )
    as_units, as_aliases = set(every), set(every)
    for number in () if _share_ids(sources) else numbers:
        is_a = kind or ("unit" if number in units else "alias" if number in aliases else None)
        as_units -= {number} if is_a == "alias" else set()
        as_aliases -= {number} if is_a == "unit" else set()
    linked = _aliases_of(con, sources, as_units) - as_aliases

    with transaction(con):
        for is_alias, own in ((False, as_units), (True, as_aliases | linked)):
            hashes = (
                f"select {erased.hash_of(con, 'id')}, {is_alias} from unnest(?::varchar[]) t(id)"
            )
            run(con, f"insert into erased {hashes} except from erased", [list(own)])
        counts = {rules.name: count for rules in sources if (count := _empty_rows(con, rules))}
        _unquote(con, {*every, *linked})
        table.note_erasure(con)
    purge_pending(con, folder)
    return Erased(counts, len(linked), sorted(every.keys() - units - aliases))


def _stored_sources(con: Connection, now: datetime) -> Iterator[Rules]:
    """As their rows were last read, whether or not the project file still has them."""
    for name, text in run(con, "select source, rules from sources order by source"):
        keys = {key: value for key, value in json.loads(text).items() if key in Source.model_fields}
        keys["rows"] = None if json.loads(text)["returning"] else "events"
        yield Rules(name, Source.model_validate(keys), [], now)


def _share_ids(sources: Sequence[Rules]) -> bool:
    """Whether units and aliases are ids of one kind, as they are under one column name."""
    exposed = {rules.required.get("unit") for rules in sources if rules.source.arm}
    return any(rules.required.get("unit") in exposed for rules in sources if rules.source.through)


def _seen(con: Connection, sources: Sequence[Rules], as_alias: bool) -> set[str]:
    return {
        id
        for rules in sources
        for column, is_alias in rules.people.items()
        if is_alias == as_alias
        for (id,) in run(
            con, f"from given where id in (select {text_column(column)} from {rules.table})"
        )
    }


def _aliases_of(con: Connection, sources: Sequence[Rules], units: Collection[str]) -> set[str]:
    found = set[str]()
    for rules in (rules for rules in sources if rules.source.alias and rules.source.unit):
        unit, alias = (text_column(rules.required[key]) for key in ("unit", "alias"))
        own = f"{unit} in (select unnest(?::varchar[])) and {alias} is not null and removed is null"
        query = f"select distinct {alias} from {rules.table} where {own}"
        found.update(alias for (alias,) in run(con, query, [list(units)]))
    return found


def _empty_rows(con: Connection, rules: Rules) -> int:
    if not (test := erased.is_erased(con, rules)):
        return 0
    query = f"select count(*), count(*) filter (removed is null) from {rules.table} where {test}"
    [(stored, present)] = run(con, query)
    if stored:
        before = scalar(con, "select rules from sources where source = ?", [rules.name])
        rereading.reread(con, rules, json.loads(before))
        run(
            con,
            "delete from set_aside where source = ? and reason = ?",
            [rules.name, set_aside.VALUE],
        )
        # The next run lists those values again, for the metrics that read them.
        described = [rereading.describe(con, rules), rules.name]
        run(con, "update sources set rules = ?, numbers = null where source = ?", described)
    return int(present)


def _unquote(con: Connection, ids: Collection[str]) -> None:
    """The refusal of a file may give a unit as an example."""
    quotes = {"quotes": [f'unit "{id[:80]}"' for id in ids]}
    without = (
        "list_reduce($quotes::varchar[], lambda text, quote: replace(text, quote, 'a unit'), {})"
    )
    run(
        con,
        f"update files set problem = {without.format('problem')} where problem like '%unit \"%'",
        quotes,
    )
    each = f"list_transform(problems, lambda problem: {without.format('problem')})"
    run(con, f"update runs set problems = {each} where problems::varchar like '%unit %'", quotes)
