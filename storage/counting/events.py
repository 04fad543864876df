"""A source's rows at one batch, with the repeats among them marked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from liftwatch.storage.counting.relations import Relation, shared_hashes, table
from liftwatch.storage.database import Connection, literal
from liftwatch.storage.events.columns import (
    column_key,
    matches,
    number_column,
    number_columns,
    text_column,
)
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.tables import Source

_TIMING = ("place", "time", "day_end", "fine")


@dataclass(frozen=True)
class Rows:
    """Which of a source's rows to count."""

    table: str
    """Laid out as `events/columns.py` says."""
    batch: int
    columns: Mapping[str, Sequence[int] | None]
    """Its text columns, each with the files that have it; None if all do."""
    wanted: str = "true"
    """The other rows of `table` only help to tell which are repeats."""

    @property
    def present(self) -> str:
        return f"added <= {self.batch} and coalesce(removed > {self.batch}, true)"


def place_of(source: Source) -> str:
    return "epoch_us(time)" if source.time else "((file::bigint << 32) + line)"


def select_events(con: Connection, definition: Definition, name: str, rows: Rows) -> Relation:
    """The stored columns, and `unit`, `unit_hash`, `place` and `repeat`.

    `repeat` is NULL, "twin" (identical to another row, but real), "repeat", "conflicting_id" or
    "superseded". Rows that share an id all have the time of the earliest.
    """
    source = definition.sources[name]
    unit, unit_hash = (text_column(source.unit), "key") if source.unit else ("rowid", "hash(rowid)")
    stored = f"""
        select *, rowid as row, {unit} as unit, {unit_hash} as unit_hash,
            {place_of(source)} as place
        from {rows.table} where {rows.present} and {rows.wanted}
    """
    if not (repeats := _repeats(con, definition, name, rows)):
        return f"(select *, null::varchar as repeat from ({stored}))"
    retimed = [f"if(first is null, {column}, first.{column}) as {column}" for column in _TIMING]
    return f"""(
        select stored.* replace ({", ".join(retimed)}), repeat
        from ({stored}) as stored left join {repeats} using (row)
    )"""


def row_text(definition: Definition, name: str, rows: Rows, *, shared: bool = False) -> str:
    """SQL for all that a row says, as one text that ignores how it was spelled.

    With `shared`, leaves out the columns that some file in the window `event` lacks.
    """
    source = definition.sources[name]
    numbers = number_columns(name, source, [definition.experiment])
    parts = ["epoch_us(time)"]
    for column, files in sorted(rows.columns.items()):
        if column != column_key(source.time or ""):
            value = number_column(column) if column in numbers else text_column(column)
            if shared and files:
                value = f"if(bool_and(file in {tuple(files)}) over event, {value}, null)"
            parts.append(f"{literal(column + '=')} || {value}")
    return f"concat_ws(chr(31), {', '.join(parts)})"


def _repeats(con: Connection, definition: Definition, name: str, rows: Rows) -> Relation | None:
    """The `row`s that are a `repeat`, or whose id had the timing `first` before."""
    source, experiment = definition.sources[name], definition.experiment
    has_outcomes = name in map(experiment.source_of, experiment.metrics.values())
    # Enrolment takes each unit's first exposure, so only an id can change what it sees.
    if not (source.id or (source.unit and has_outcomes)):
        return None

    event_id = text_column(source.id) if source.id else "null::varchar"
    unit = text_column(source.unit) if source.unit else "null::varchar"
    snapshots = source.rows == "snapshots"
    replaced_by = {"snapshots": "unit, belongs", "revisions": "unit, time"}.get(source.rows or "")
    suspect = (
        f"if({event_id} is null, {'key' if snapshots else 'hash(key, time)'}, hash({event_id}))"
    )
    mergeable = f"{rows.present} and coalesce({event_id}, {unit}) is not null"
    if not (shared := shared_hashes(con, f"select {suspect} from {rows.table} where {mergeable}")):
        return None

    files_add_up = bool(replaced_by) or (source.rows == "events" and not source.time)
    return table(
        con,
        f"repeats_{list(definition.sources).index(name)}",
        f"""
        with compared as (
            select rowid as row, file, line, {place_of(source)} as place, time, day_end,
                coalesce(fine, false) as fine, {"part" if source.cursor else 0} as reading,
                {event_id} as id, {unit} as unit,
                {matches(experiment.where if name == experiment.source else {})} as belongs,
                {row_text(definition, name, rows)} as whole,
                {row_text(definition, name, rows, shared=True)} as shared
            from {rows.table}
            where {mergeable} and {suspect} in (from {shared})
            window event as (partition by id, if(id is null, (unit, time), null))
        ),
        numbered as (
            -- Numbering identical rows within each file keeps the largest count in any one.
            select *, case
                when id is not null then 1
                when fine then dense_rank() over (partition by file, shared order by whole)
                else row_number() over (partition by file, shared order by whole, line)
            end as occurrence,
            if(id is null, null, max((file, row)) over (partition by id, shared)) as said_last
            from compared
        )
        select row, case
            when row_number() over copies > 1
                then if(shared = first(shared) over copies, 'repeat', 'conflicting_id')
            when id is null and file < max(file) over (partition by {replaced_by or "row"})
                then 'superseded'
            when occurrence > 1 and not fine then 'twin'
        end as repeat,
        if(id is null, null, nullif(min(timing) over (partition by id), timing)) as first
        from (select *, struct_pack({", ".join(_TIMING)}) as timing from numbered)
        window copies as (
            partition by id, if(id is null, (shared, occurrence, if({files_add_up}, file, 0)), null)
            order by if({snapshots}, file, 0) desc, reading desc, time desc, said_last desc,
                length(whole) desc, whole, file, line
        )
        qualify repeat is not null or first is not null
        """,
    )
