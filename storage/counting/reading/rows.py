"""A source's rows at one batch, with the repeats among them marked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from liftwatch.storage.counting.by_unit.reasons import Reason
from liftwatch.storage.counting.reading.workspace import Relation, Workspace
from liftwatch.storage.database import literal
from liftwatch.storage.events.columns import (
    column_key,
    matches,
    number_column,
    number_columns,
    text_column,
)
from liftwatch.storage.formats import spelling, times
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.tables import Source
from liftwatch.storage.sources.records import among

_TIMING = ("place", "time", "day_end", "fine")
_ALIASES = 0x5851F42D4C957F2D


@dataclass(frozen=True)
class Rows:
    """Which of a source's rows to count."""

    name: str
    source: Source = field(compare=False)
    table: Relation
    """Laid out as `events/columns.py` says, with each one's `row` in the stored table."""
    batch: int
    columns: Mapping[str, Sequence[int] | None] = field(compare=False)
    """Its text columns, each with the files that have it; None if all do."""
    wanted: str = "true"
    """The other rows of `table` only help to tell which are repeats."""
    share: str = "0"
    """SQL for each row's, where they are read in several."""
    set_aside: bool = False
    """Whether to take the rows that could not be read, in place of those that count."""

    @property
    def present(self) -> str:
        if self.set_aside:
            return "added is null and removed is null"
        return f"added <= {self.batch} and coalesce(removed > {self.batch}, true)"

    @property
    def node(self) -> str:
        """SQL for the `key`, told apart by its kind: the account 17 is not the user 17."""
        return as_alias("key") if self.source.through else "key"


Sources = Mapping[str, Rows]


def as_alias(key: str) -> str:
    """Twice gives the key again."""
    return f"xor({key}, {_ALIASES}::ubigint)"


def shares_ids(outcomes: Source, exposures: Source) -> bool:
    """Whether even a plain number is the same id in both."""
    return column_key(outcomes.unit or "") == column_key(exposures.unit or "")


def place_of(source: Source) -> str:
    return "epoch_us(time)" if source.time else "((file::bigint << 32) + line)"


def select_events(space: Workspace, definition: Definition, rows: Rows) -> Relation:
    """The stored columns, and `place` and `repeat`, which is 0 or a `Reason`.

    Rows that share an id all have the time of the earliest.
    """
    stored = f"""
        select *, coalesce({place_of(rows.source)}, 0) as place
        from {rows.table} where {rows.present} and {rows.wanted}
    """
    if not (repeats := _repeats(space, definition, rows)):
        return f"(select *, 0::tinyint as repeat from ({stored}))"
    retimed = [f"if(first is null, {column}, first.{column}) as {column}" for column in _TIMING]
    return f"""(
        select stored.* replace ({", ".join(retimed)}), coalesce(repeat, 0)::tinyint as repeat
        from ({stored}) as stored left join {repeats} using (row)
    )"""


def row_text(definition: Definition, rows: Rows, *, shared: bool = False) -> str:
    """SQL for all that a row says, as one text that ignores how it was spelled.

    With `shared`, leaves out the columns that some file in the window `event` lacks.
    """
    source = rows.source
    numbers = number_columns(rows.name, source, [definition.experiment])
    parts = ["epoch_us(time)"]
    for column, files in sorted(rows.columns.items()):
        if column != column_key(source.time or ""):
            value = number_column(column) if column in numbers else text_column(column)
            if shared and files:
                value = f"if(bool_and(file in {tuple(files)}) over event, {value}, null)"
            parts.append(f"{literal(column + '=')} || {value}")
    return f"concat_ws(chr(31), {', '.join(parts)})"


def _version(space: Workspace, rows: Rows) -> str:
    """SQL by which a `cursor` tells the latest of the rows with one id."""
    source = rows.source
    if not source.cursor or column_key(source.cursor) not in rows.columns:
        return "0"
    spelling.define_readers(space.con)
    parts = space.answer(f"select id from parts where day_first and source = {literal(rows.name)}")
    text, day_first = text_column(source.cursor), among("part", [id for (id,) in parts])
    time = times.instant(times.as_iso(text, source, day_first), source)
    written = f"coalesce(try_cast({text} as hugeint), epoch_us({time}), -1)"
    return f"({'part' if source.database else 0}, {written})"


def _repeats(space: Workspace, definition: Definition, rows: Rows) -> Relation | None:
    """The `row`s that are a `repeat`, or whose id had the timing `first` before."""
    source, experiment = rows.source, definition.experiment
    # Enrolment takes each unit's first exposure, and a link holds however often it is given.
    replaces_links = source.alias and source.rows in ("snapshots", "revisions")
    matters = experiment.metrics_of(rows.name) or replaces_links
    if rows.set_aside or not (source.id or (source.unit and matters)):
        return None

    event_id = text_column(source.id) if source.id else "null::varchar"
    unit = text_column(source.unit) if source.unit else "null::varchar"
    snapshots = source.rows == "snapshots"
    replaced_by = {"snapshots": "unit, belongs", "revisions": "unit, time"}.get(source.rows or "")
    suspect = (
        f"if({event_id} is null, {'key' if snapshots else 'hash(key, time)'}, hash({event_id}))"
    )
    mergeable = f"{rows.present} and coalesce({event_id}, {unit}) is not null"
    if not (shared := space.shared_hashes(f"select {suspect} from {rows.table} where {mergeable}")):
        return None

    files_add_up = bool(replaced_by) or (source.rows == "events" and not source.time)
    belongs = experiment.where if snapshots and rows.name == experiment.source else {}
    return space.table(
        f"""
        with compared as (
            select row, file, line, {place_of(source)} as place, time, day_end,
                coalesce(fine, false) as fine, {_version(space, rows)} as version,
                {event_id} as id, {unit} as unit,
                {matches(belongs)} as belongs,
                {row_text(definition, rows)} as whole,
                {row_text(definition, rows, shared=True)} as shared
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
                then if(shared = first(shared) over copies,
                    {Reason.REPEAT}, {Reason.CONFLICTING_ID})
            when id is null and file < max(file) over (partition by {replaced_by or "row"})
                then {Reason.SUPERSEDED}
            when occurrence > 1 and not fine then {Reason.TWIN}
        end as repeat,
        if(id is null, null, nullif(min(timing) over (partition by id), timing)) as first
        from (select *, struct_pack({", ".join(_TIMING)}) as timing from numbered)
        window copies as (
            partition by id, if(id is null, (shared, occurrence, if({files_add_up}, file, 0)), null)
            order by if({snapshots}, file, 0) desc, version desc, time desc, said_last desc,
                length(whole) desc, whole, file, line
        )
        qualify repeat is not null or first is not null
        """,
    )
