"""Finds files that export earlier events again with other contents, which would count twice.

A *moment* is a unit with a time and an arm. A row *comes again* if an earlier file
has its moment. A file is a re-export if some of these rows have changed, and they are many and most
of those in their span of time. A few are enough if they are most of the file, unless all their
numbers are new: those may as well be further items of the same orders.

Under a date, an hour or a minute, a regular customer's moments recur by chance. There a row comes
again only if its moment has as many rows as before, which by chance is so for at most 1/e of them
(the largest Poisson probability of a count above zero), and only if nearly all of that date do.
"""

from collections.abc import Sequence

from liftwatch.storage.database import Connection, literal, run
from liftwatch.storage.events.columns import text_column, unspelled
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.sources.records import File, among

_MANY = 10
_NEARLY_ALL = 0.8


def re_exports(
    con: Connection, rules: Rules, files: Sequence[File], first_part: int, suspects: str
) -> dict[int, Refused]:
    """Of `files`, all the loaded ones, the re-exports that have a part from `first_part` on.

    The table `moments` has those that files share, and `suspects` is SQL for at least their rows.
    """
    unit = text_column(rules.required["unit"])
    outcomes = f"{rules.live} and {unit} is not null"
    query = f"select distinct file from parts where id >= {first_part} and source = ?"
    fresh = among("file", [file for (file,) in run(con, query, [rules.name])])
    recurring = f"from (from {suspects} and {unit} is not null) semi join moments using (key, time)"
    run(con, f"create or replace temp table recurring as {recurring}")
    involved = {file for (file,) in run(con, "select distinct file from recurring")}
    compared = [file for file in files if file.id in involved]
    found = run(con, _judge(rules, compared, outcomes, fresh)) if compared else []
    run(con, "drop table recurring")
    paths = {file.id: file.path for file in compared}
    return {
        file: Refused(
            f"{again:,} of its rows have the unit and time of earlier ones, but not all are the "
            f'same: see unit "{example[:80]}" in {paths[earlier]}. If it exports those events '
            "again, set the source's `id` to the column that identifies an event, or `rows` to "
            '"revisions" so that the later rows win. If they are other events, set `rows` to '
            '"events".'
        )
        for file, again, example, earlier in found
    }


def _judge(rules: Rules, files: Sequence[File], outcomes: str, fresh: str) -> str:
    """From `recurring`: each re-export, its rows that come again, and a changed unit and file."""
    unit = text_column(rules.required["unit"])
    labels = [rules.source.arm] if rules.source.arm else []
    shared = set.intersection(*(set(file.columns) for file in files)) - {rules.required["time"]}
    texts = list(map(text_column, sorted(shared)))
    others = sorted(shared - set(rules.required.values()))
    numbers = [
        f"{literal(name)} || '=' || try_cast({text_column(name)} as double)" for name in others
    ]
    return f"""
        with contents as (
            select file, ({fresh}, file) as turn, {unit} as unit, time,
                day_end is not null as is_coarse,
                hash({", ".join([unit, "time", *map(text_column, labels)])}) as moment,
                hash({", ".join(["time", *map(unspelled, texts)])}) as content,
                list_distinct([{", ".join(numbers)}]::varchar[]) as numbers,
                count(*) as rows
            from recurring group by all
        ),
        by_moment as (
            select file, turn, unit, time, moment, bool_or(is_coarse) as is_coarse,
                sum(rows) as rows, count(*) as kinds, count(*) filter (is_first) as novel,
                bool_or(has_old_numbers) as has_old_numbers
            from (
                select *, turn = min(turn) over (partition by moment, content) as is_first,
                    turn > first(turn) over earlier and (
                        numbers = [] or list_has_any(numbers, first(numbers) over earlier)
                    ) as has_old_numbers
                from contents window earlier as (partition by moment order by turn, numbers)
            )
            group by all
        ),
        compared as (
            select *, sum(novel) over so_far - novel as before, first(file) over so_far as earlier
            from by_moment window so_far as (partition by moment order by turn)
            qualify {fresh} and if(is_coarse, before = kinds, before > 0)
        ),
        times as (
            select file, time, count(*) as total from {outcomes} and {fresh}
                and file in (select file from compared)
            group by all
        ),
        again as (
            -- A row has changed if it is new, and an earlier one of its moment is missing.
            select *, novel > 0 and kinds - novel < before as has_changed
            from compared join times using (file, time)
            qualify not is_coarse
                or sum(rows) over (partition by file, time) >= {_NEARLY_ALL} * total
        ),
        suspects as (
            select file, sum(rows)::bigint as rows, count(*) >= {_MANY} as is_many,
                bool_or(has_old_numbers and not is_coarse) as is_evident,
                min(time) as since, max(time) as until,
                min((unit, earlier)) filter (has_changed) as example
            from again group by file having bool_or(has_changed)
        )
        select file, rows, example[1], example[2]
        from suspects join times using (file)
        group by file, rows, example, is_many, is_evident
        having (is_many and 2 * rows > sum(total) filter (time between since and until))
            or (is_evident and 2 * rows > sum(total))
    """
