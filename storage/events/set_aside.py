"""Lists the rows that do not count, and refuses a file that has too many unreadable ones."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from liftwatch.storage.database import Connection, insert, run
from liftwatch.storage.events import table
from liftwatch.storage.events.columns import is_unreadable, number_column, text_column
from liftwatch.storage.events.rules import Rules, blank, describe
from liftwatch.storage.formats import scanning, spelling
from liftwatch.storage.formats.delimited import Misfit
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.shape import Piece, Shape
from liftwatch.storage.sources.records import File, Part, among

VALUE = "unreadable_value"
"""The reason of a row that counts, but has a value that some metric cannot read."""

BOTH_WAYS = (
    "may have a decimal mark or a thousands separator, and the other rows do not settle it; "
    'set the source\'s `decimal` to "." or ","'
)
_FEW, _SHARE = 10, 0.01
_SMALL = 10_000  # lines that take no time to walk


class Scanned(NamedTuple):
    part: Part
    shape: Shape
    piece: Piece
    misfits: list[Misfit]


def find_lines(
    con: Connection, rules: Rules, scanned: Sequence[Scanned], stored: Mapping[int, int]
) -> dict[int, Refused]:
    """Records the parts' anchors and their misfits. Gives the files with an open quote."""
    parts = among("part", stored)
    flaws = " or ".join(["added is null", *map(is_unreadable, rules.values)])
    query = f"select distinct part from {rules.table} where {parts} and ({flaws})"
    flawed = {part for (part,) in run(con, query)}
    anchors = []
    listed: list[dict[str, object]] = []
    refusals: dict[int, Refused] = {}
    for part, shape, piece, misfits in scanned:
        part.rows = stored[part.id] + len(misfits)
        is_cheap = piece.lines < _SMALL or scanning.is_regular(shape, piece, part.rows)
        is_wanted = is_cheap or misfits or part.id in flawed
        if not is_wanted and scanning.is_accounted_for(shape, piece, part.rows):
            continue
        try:
            lines = scanning.locate(shape, piece, stored[part.id], misfits)
        except Refused as refusal:
            refusals.setdefault(part.file, refusal)
            continue
        anchors += [{"part": part.id, "position": at, "line": n} for at, n in lines.anchors.items()]
        listed += map(partial(_misfit_row, part, shape), misfits, lines.misfits)
    insert(con, "anchors", anchors)
    insert(con, "set_aside", listed)
    return refusals


def _misfit_row(part: Part, shape: Shape, misfit: Misfit, line: int) -> dict[str, object]:
    """It quotes nothing: where the fields are out of place, any of them may be a private one."""
    is_blank = not misfit.text.replace(shape.delimiter, "").strip()
    fault = "a quote is out of place" if misfit.bad_quote else f"not {len(shape.names)} fields"
    return {
        "source": part.source,
        "file": part.file,
        "line": line,
        "reason": "blank" if is_blank else "unreadable",
        "detail": None if is_blank else fault,
        "part": part.id,
        "stored": False,
    }


def list_rows(con: Connection, rules: Rules, parts: Collection[int], files: Sequence[File]) -> None:
    """Lists anew the stored rows of `parts` that do not count. `files` include theirs."""
    is_json = among("file", [file.id for file in files if file.read_to.shape.format == "json"])
    is_blank = blank(table.stored_columns(con, rules))
    faults = " ".join(f"when {test} then {words}" for test, words in rules.faults())
    judged = f"""
        case when erased then null
            when {is_blank} then if({is_json}, 'not a JSON object with values', null) {faults}
        end as fault,
        case when fault is not null then 'unreadable' when erased then 'erased'
            when {is_blank} then 'blank' else 'future'
        end as reason,
        if(reason = 'future', 'dated ' || time || ' UTC', fault) as detail,
        if(reason = 'future', time, null) as due
    """
    _list(con, rules, parts, f"reason <> '{VALUE}'", "added is null", judged)


def list_values(con: Connection, rules: Rules, parts: Collection[int]) -> None:
    """Lists anew the rows that count, but for a value that some metric cannot read."""
    tests = {name: f"{is_unreadable(name)} and {read}" for name, read in rules.values.items()}
    cases = " ".join(f"when {test} then {fault_of_number(rules, n)}" for n, test in tests.items())
    flawed = f"added >= 0 and ({' or '.join(tests.values()) or 'false'})"
    judged = f"'{VALUE}' as reason, case {cases} end as detail, null as due"
    _list(con, rules, parts, f"reason = '{VALUE}'", flawed, judged)


def fault_of_number(rules: Rules, name: str) -> str:
    """SQL for what is wrong with a row's unreadable value."""
    reads_both_ways = f"number_clue({text_column(name)}) in {tuple(spelling.BOTH_WAYS)}"
    other = describe(
        name, f"is not a number, or is past 1e{rules.digits}; see the source's `decimal`"
    )
    return f"if({reads_both_ways}, {describe(name, BOTH_WAYS)}, {other})"


def _list(
    con: Connection, rules: Rules, parts: Collection[int], earlier: str, flawed: str, judged: str
) -> None:
    """The `flawed` rows with their lines, in place of the `earlier` ones."""
    within = among("part", parts)
    run(con, f"delete from set_aside where stored and {within} and {earlier}")
    if not (
        found := run(con, f"select distinct part from {rules.table} where {within} and {flawed}")
    ):
        return
    rows = f"{rules.table} where {among('part', [part for (part,) in found])}"
    run(
        con,
        f"""
        insert into set_aside by name
        with placed as (
            select *, row - first as position
            from (select file, part, rowid as row, {judged} from {rows} and {flawed})
            join (select part, min(rowid) as first from {rows} group by part) using (part)
        )
        select ? as source, file, part, true as stored, reason, detail, due,
            anchors.line + placed.position - anchors.position as line
        from placed asof left join anchors using (part, position)
        """,
        [rules.name],
    )


def is_too_many(unreadable: int, rows: int) -> bool:
    return bool(unreadable) and (unreadable == rows or unreadable > max(_FEW, _SHARE * rows))


def unfit(con: Connection, rules: Rules, parts: Sequence[Part]) -> dict[int, Refused]:
    """The files of `parts`, which are all their live ones, that are too unreadable to load."""
    rows: Counter[int] = Counter()
    for part in parts:
        rows[part.file] += part.rows
    tallies = f"""
        select file, count_if(reason in ('blank', 'erased')), count_if(reason = 'unreadable'),
            first((line, detail) order by line) filter (reason = 'unreadable')
        from set_aside where {among("file", rows)} group by file
    """
    refusals = {
        file: Refused(
            f"{bad:,} of {rows[file] - blanks:,} rows are unreadable, "
            f"{f'the first on line {first[0]}' if first[0] else 'for example'}: {first[1]}. "
            "Mend the file or the source's settings."
        )
        for file, blanks, bad, first in run(con, tallies)
        if is_too_many(bad, rows[file] - blanks)
    }
    if count := rules.source.count:
        unsettled = f"""
            select file, min({describe(count, BOTH_WAYS)}) from {rules.table}
            where {among("file", rows)} and added >= 0 and removed is null
                and {number_column(count)} is null
            group by file
        """
        refusals |= {file: Refused(f"its {what}.") for file, what in run(con, unsettled)}
    return refusals
