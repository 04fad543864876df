"""Finds files in which a unit returns in a way that only the source's `rows` can explain."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from liftwatch.storage.database import Connection, literal, run, scalar
from liftwatch.storage.events.columns import text_column, unspelled
from liftwatch.storage.events.re_exports import re_exports
from liftwatch.storage.events.repeated import find_repeated
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.sources.records import File, among

_TOO_MANY_TO_GROUP, _MOST_SPANS = 500_000, 30
_NON_ZERO = "true|yes|[ty]|([a-z]{3} ?)?[^a-z]*[1-9][^a-z]*"


def returning_units(
    con: Connection, rules: Rules, files: Sequence[File], first_part: int
) -> dict[int, Refused]:
    """Of `files`, all the loaded ones, those with such a unit in a part from `first_part` on."""
    source, paths = rules.source, {file.id: file.path for file in files if file.rows}
    if not (source.unit and rules.needs_rows_setting) or len(paths) < 2:
        return {}
    unit, live, fresh = text_column(source.unit), rules.live, f"part >= {first_part}"
    if source.time:
        if not (span := _overlap(con, live, fresh)):
            return {}
        live += f" and {span}"
    if not _find_moments(con, live, fresh):
        return {}
    refusals = re_exports(con, rules, files, first_part, live) if source.time else {}
    if source.time and not source.arm:
        return refusals
    wanted = f"{text_column(source.arm)} is not null" if source.time and source.arm else "true"
    suspects = f"""
        with suspects as (
            select distinct * exclude (line, part, added), part >= {first_part} as is_new
            from (from {live} and {wanted}) as stored
            semi join moments as shared on stored.key = shared.key
                and stored.time is not distinct from shared.time
        )
    """
    clashes = _changed_exposures(rules, unit, files) if source.time else _seen_before(unit)
    return {
        file: Refused(
            f'unit "{example[:80]}" is also in {paths[earlier]}'
            + (", exposed at the same time but with other values. " if source.time else ". ")
            + 'Set the source\'s `rows` to "events" if such rows add up, or to "snapshots" if '
            "the later file wins."
        )
        for file, (example, earlier) in _examples(con, f"{suspects} {clashes}").items()
    } | refusals


def _find_moments(con: Connection, rows: str, fresh: str) -> bool:
    """Makes `moments`: each key and time that a `fresh` one of `rows` shares with another file.

    Mostly there is none, which the narrow columns alone can tell.
    """
    suspect = f"key in (select key from {rows} and {fresh})"
    if scalar(con, f"select count(*) from {rows} and {fresh}") > _TOO_MANY_TO_GROUP:
        if not find_repeated(con, f"select hash(key, time) from {rows}", "repeated"):
            return False
        suspect = "hash(key, time) in (from repeated)"
    query = f"""
        create or replace temp table moments as select key, time from {rows} and {suspect}
        group by all having min(file) <> max(file) and bool_or({fresh})
    """
    return bool(scalar(con, query))


def _overlap(con: Connection, rows: str, fresh: str) -> str | None:
    """A test for the times that two files may share. Files of one day each share none."""
    [(first, last)] = run(con, f"select min(time), max(time) from {rows} and {fresh}")
    if first is None:
        return None
    within = f"time between {literal(first)} and {literal(last)}"
    query = f"select min(time), max(time) from {rows} and {within} group by file order by all"
    spans, reached = list[tuple[datetime, datetime]](), None
    for start, end in run(con, query):
        spans += [(start, min(end, reached))] if reached and start <= reached else []
        reached = max(end, reached or end)
    if len(spans) > _MOST_SPANS:
        spans = [(spans[0][0], max(end for _, end in spans))]
    tests = " or ".join(f"time between {literal(a)} and {literal(b)}" for a, b in spans)
    return f"{within} and ({tests})" if spans else None


def _examples(con: Connection, clashes: str) -> Mapping[int, tuple[str, int]]:
    query = f"select file, min(unit), arg_min(earlier, (unit, earlier)) from ({clashes}) group by 1"
    return {file: (unit, earlier) for file, unit, earlier in run(con, query)}


def _seen_before(unit: str) -> str:
    return f"""
        select file, {unit} as unit, first(file) over (partition by {unit} order by is_new, file)
            as earlier
        from suspects qualify is_new and file <> earlier
    """


def _changed_exposures(rules: Rules, unit: str, files: Sequence[File]) -> str:
    arm = rules.required["arm"]
    having: dict[str, list[int]] = {}
    for file in files:
        for column in file.columns:
            having.setdefault(column, []).append(file.id)
    having.pop(rules.required["time"], None)

    def agree(column: str) -> str:
        new, old = (unspelled(f"{side}.{text_column(column)}") for side in ("new", "old"))
        test = f"{new} is not distinct from {old}"
        if len(ids := having.get(column, [])) == len(files):
            return test
        return f"({test} or not ({among('new.file', ids)} and {among('old.file', ids)}))"

    has_value = [
        f"regexp_full_match(lower({side}.{text_column(name)}), {literal(_NON_ZERO)})"
        for name in having.keys() - {arm, rules.required["unit"]}
        for side in ("new", "old")
    ]
    return f"""
        select new.file, new.{unit} as unit, min(old.file) as earlier
        from (select *, row_number() over () as number from suspects where is_new) as new
        join suspects as old on new.{unit} = old.{unit} and new.time = old.time
        where old.file <> new.file and (old.file < new.file or not old.is_new)
            and {agree(arm)}
        group by new.number, new.file, new.{unit}
        having not bool_or({" and ".join(map(agree, having))})
            and bool_or({" or ".join(has_value) or "false"})
    """
