"""Spares fetching a refused object again, until it or something that it was judged by changes.

The stamp of its row in `files` holds both: its version, and a digest of those circumstances.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping

from liftwatch.storage.database import Connection, run
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.formats.limits import Refused, Unavailable
from liftwatch.storage.sources import records
from liftwatch.storage.sources.listing import Found, is_url
from liftwatch.storage.sources.records import File


def remember(
    con: Connection, rules: Rules, refused: Mapping[str, Refused], found: Mapping[str, Found]
) -> None:
    if not (names := list(filter(is_url, refused))):
        return
    now = _circumstances(con, rules)
    stamps = [
        [name, None if isinstance(refused[name], Unavailable) else f"{found[name].stamp} {now}"]
        for name in names
    ]
    run(
        con,
        """
        update files set stamp = pair[2]
        from (select unnest(from_json(?, '[["varchar"]]')) as pair)
        where source = ? and status = 'refused' and path = pair[1]
        """,
        [json.dumps(stamps), rules.name],
    )


def standing(
    con: Connection, rules: Rules, refused: Iterable[File], found: Mapping[str, Found]
) -> dict[str, Refused]:
    """By name, the refusals that would only be repeated."""
    remembered = [file for file in refused if file.stamp and file.path in found]
    now = _circumstances(con, rules) if remembered else ""
    return {
        file.path: Refused((file.problem or "").removeprefix(f"{file.path}: "))
        for file in remembered
        if file.stamp == f"{found[file.path].stamp} {now}"
    }


def _circumstances(con: Connection, rules: Rules) -> str:
    """The version, the settings, how the other files spell, and what has been taken back."""
    from importlib.metadata import version

    [others] = run(
        con,
        """
        select (select max(removed) from parts where source = $1),
            (select list(id order by id) from files where source = $1 and status = 'withdrawn'),
            (select list_sort(list_distinct(flatten(list(clues)))) from marks
                where source = $1 and name = $2)
        """,
        [rules.name, rules.required.get("count", "")],
    )
    clues = sorted(records.source_clues(con, rules.name))
    facts = [version("liftwatch"), rules.source.model_dump_json(), clues, others]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]
