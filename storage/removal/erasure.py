"""Erases units from every source, under their aliases too, and keeps them out."""

import json
import re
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

_OF_PEOPLE = "user|customer|visitor|member|account|client|buyer|person|login|device|uid"


@dataclass(frozen=True)
class Erased:
    rows: dict[str, int]
    """By source."""
    linked: list[str]
    """Further ids that went with them: a unit's aliases, and a unit that had no other alias."""
    staying: list[str]
    """Units that were linked to an erased alias, and have not been erased."""
    unseen: list[str]
    """Ids that no row had. They are kept out all the same."""
    elsewhere: list[str]
    """A sentence for each column that still holds one of the ids."""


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
    if unseen := sorted(every.keys() - units - aliases):
        for place in _elsewhere(con, sources, unseen):
            raise UsageError(f"{place} Nothing was erased.")
    # A visitor with one login is that person. An account, or a device with several, is not.
    links = _links(
        con, sources, "unit", {unit for unit, _ in _links(con, sources, "alias", as_aliases)}
    )
    as_units |= {unit for unit, _ in links} - {u for u, alias in links if alias not in as_aliases}
    as_aliases |= {alias for _, alias in _links(con, sources, "unit", as_units)}
    staying = {unit for unit, _ in _links(con, sources, "alias", as_aliases)} - as_units

    with transaction(con):
        for is_alias, own in ((False, as_units), (True, as_aliases)):
            hashes = (
                f"select {erased.hash_of(con, 'id')}, {is_alias} from unnest(?::varchar[]) t(id)"
            )
            run(con, f"insert into erased {hashes} except from erased", [list(own)])
        counts = {rules.name: count for rules in sources if (count := _empty_rows(con, rules))}
        _unquote(con, as_units | as_aliases)
        table.note_erasure(con)
    purge_pending(con, folder)
    linked, left = sorted((as_units | as_aliases) - every.keys()), _elsewhere(con, sources, every)
    return Erased(counts, linked, sorted(staying), unseen, list(left))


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


def _links(
    con: Connection, sources: Sequence[Rules], side: Kind, ids: Collection[str]
) -> set[tuple[str, str]]:
    """The unit and the alias of each link that has one of the `ids` on that `side`."""
    found = set[tuple[str, str]]()
    for rules in (rules for rules in sources if rules.source.alias and rules.source.unit):
        unit, alias = (text_column(rules.required[key]) for key in ("unit", "alias"))
        links = f"select {unit} as unit, {alias} as alias from {rules.table} where removed is null"
        own = f"{side} in (select unnest(?::varchar[])) and unit is not null and alias is not null"
        found.update(run(con, f"select distinct * from ({links}) where {own}", [list(ids)]))
    return found


def _elsewhere(con: Connection, sources: Sequence[Rules], ids: Collection[str]) -> Iterator[str]:
    """The columns that hold them, but do not say whose a row is. A number could be anything."""
    for rules in sources:
        for column in table.stored_columns(con, rules):
            if column not in rules.people and column != rules.required.get("id"):
                text = text_column(column)
                query = f"""
                    select min({text}) from {rules.table} where {text} in (select unnest(?))
                        and ({bool(re.search(_OF_PEOPLE, column))} or not {is_plain_number(text)})
                """
                if id := scalar(con, query, [list(ids)]):
                    yield (
                        f'The column "{column}" of source "{rules.name}" holds {id}, but is not '
                        "its `unit` or `alias`. Name it as the `alias` to erase those rows, or in "
                        "`ignore` to drop the column; then run, and erase again."
                    )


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
