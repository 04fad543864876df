"""Lists the rows that do not count, and refuses a file that has too many unreadable ones."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from liftwatch.storage.database import Connection, run
from liftwatch.storage.events import table
from liftwatch.storage.events.rules import Rules, blank
from liftwatch.storage.formats import scanning
from liftwatch.storage.formats.delimited import Misfit
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.shape import Piece, Shape
from liftwatch.storage.sources.records import Part, among, insert_many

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
    query = f"select distinct part from {rules.table} where {parts} and added is null"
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
    insert_many(con, "anchors", anchors)
    insert_many(con, "set_aside", listed)
    return refusals


def _misfit_row(part: Part, shape: Shape, misfit: Misfit, line: int) -> dict[str, object]:
    is_blank = not misfit.text.replace(shape.delimiter, "").strip()
    fault = "a quote is out of place" if misfit.bad_quote else f"not {len(shape.names)} fields"
    return {
        "source": part.source,
        "file": part.file,
        "line": line,
        "reason": "blank" if is_blank else "unreadable",
        "detail": None if is_blank else f"{fault}: {misfit.text.strip()[:80]}",
        "part": part.id,
        "stored": False,
    }


def list_stored_rows(
    con: Connection, rules: Rules, parts: Collection[int], json_files: Collection[int]
) -> None:
    """Lists anew the stored rows of `parts` that do not count, each with its reason."""
    rows = f"{rules.table} where {among('part', parts)}"
    run(con, f"delete from set_aside where stored and {among('part', parts)}")
    if not (flawed := run(con, f"select distinct part from {rows} and added is null")):
        return
    rows = f"{rules.table} where {among('part', [part for (part,) in flawed])}"
    faults = " ".join(f"when {test} then {words}" for test, words in rules.faults())
    run(
        con,
        f"""
        insert into set_aside by name
        with judged as (
            select file, part, rowid, time, {rules.used} as wanted,
                {blank(table.stored_columns(con, rules))} as is_blank,
                is_blank and {among("file", json_files)} as is_broken,
                case when is_broken then 'not a JSON object with values' when is_blank then null
                    {faults} end as detail
            from {rows} and added is null
        ), placed as (
            select judged.*, judged.rowid - first as position
            from judged
            join (select part, min(rowid) as first from {rows} group by part) using (part)
        )
        select ? as source, file, part, true as stored,
            anchors.line + placed.position - anchors.position as line,
            case when placed.detail is not null then 'unreadable' when is_blank then 'blank'
                else 'future' end as reason,
            if(reason = 'future', 'dated ' || time || ' UTC', placed.detail) as detail,
            if(is_broken, null, wanted) as used, if(reason = 'future', time, null) as due
        from placed asof left join anchors using (part, position)
        """,
        [rules.name],
    )


def too_many(con: Connection, parts: Sequence[Part]) -> dict[int, Refused]:
    """The files of `parts`, which are all their live ones, that have too many unreadable rows."""
    rows: Counter[int] = Counter()
    used: Counter[int] = Counter()
    for part in parts:
        rows[part.file] += part.rows
        used[part.file] += part.used
    tallies = f"""
        select file, count(*) filter (reason = 'blank'),
            count(*) filter (reason = 'blank' and used),
            count(*) filter (reason = 'unreadable' and used), count(*) filter (against),
            first([line::varchar, detail] order by line) filter (against)
        from (select *, reason = 'unreadable' and coalesce(used, true) as against from set_aside)
        where {among("file", rows)} group by file
    """
    refusals = {}
    for file, blanks, used_blanks, used_bad, bad, first in run(con, tallies):
        for count, total in ((bad, rows[file] - blanks), (used_bad, used[file] - used_blanks)):
            if count and (count == total or count > max(_FEW, _SHARE * total)):
                line, detail = first
                refusals[file] = Refused(
                    f"{count:,} of {total:,} rows are unreadable, "
                    f"{f'the first on line {line}' if line else 'for example'}: {detail}. "
                    "Mend the file or the source's settings."
                )
                break
    return refusals
