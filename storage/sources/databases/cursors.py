"""How far a query has been read, and so from which value of its cursor to ask next time.

A row can commit after one with a higher cursor has been read. So a time is asked for from the
latest one read, less the lookback. An integer says nothing about time: it is asked for from the
highest one that had been read a lookback before the last reading.
"""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Literal, Self
from zoneinfo import ZoneInfo

from liftwatch.storage.database import Connection, literal, scalar
from liftwatch.storage.formats import times
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.sources.databases.session import Value

Kind = Literal["integer", "date", "local time", "instant", "text"]

_INTEGERS = ("tinyint", "smallint", "integer", "bigint")
_KINDS: dict[str, Kind] = {
    **{f"{sign}{size}": "integer" for sign in ("", "u") for size in _INTEGERS},
    **{f"timestamp{unit}": "local time" for unit in ("", "_s", "_ms", "_ns")},
    "timestamp with time zone": "instant",
    "date": "date",
    "varchar": "text",
}
_ISO = r"\d{4}-\d\d-\d\d([ T].*)?"


@dataclass(frozen=True)
class Position:
    """It is stored as the source's stamp, and so commits with the rows."""

    asked: str
    """A digest of the database, the query and the cursor."""
    column: str | None = None
    """The cursor, as the database spells it."""
    kind: Kind | None = None
    """None until a row has had a cursor."""
    reached: int | str | None = None
    """The latest time read; or the integer below which every row has had its time to commit."""
    highest: tuple[tuple[int, str], ...] = ()
    """Each higher integer that a reading has ended at, and when."""

    @classmethod
    def from_text(cls, text: str) -> Self:
        *fields, highest = json.loads(text)
        return cls(*fields, tuple(map(tuple, highest)))  # type: ignore[call-arg]

    @property
    def text(self) -> str:
        return json.dumps(list(vars(self).values()))

    def floor(self, lookback: timedelta) -> Value | None:
        """To ask the database with."""
        lowest = self._lowest(lookback)
        if not isinstance(lowest, datetime):
            return lowest
        match self.kind:
            case "date":
                return lowest.date()
            case "instant":
                return lowest.replace(tzinfo=UTC)
            case "text":  # compared letter by letter, whatever its separator and its offset
                return str(lowest.date() - timedelta(days=1))
        return lowest

    def covers(self, cursor: str, lookback: timedelta) -> str:
        """SQL: whether a row with the column `cursor` is among those to ask for."""
        if (lowest := self._lowest(lookback)) is None:
            return "true"
        bound = literal(lowest)
        if self.kind == "text":  # a date stands for its whole day
            bound = f"if(strlen({cursor}) = 10, {bound}::timestamp::date, {bound}::timestamp)"
        return f"coalesce({_value(cursor, self.kind)} >= {bound}, true)"

    def _lowest(self, lookback: timedelta) -> int | datetime | None:
        if not isinstance(self.reached, str):
            return self.reached
        lowest = datetime.fromisoformat(self.reached) - lookback
        return datetime.combine(lowest, datetime.min.time()) if self.kind == "date" else lowest


@dataclass(frozen=True)
class Cursors:
    """The cursors of one reading's rows."""

    con: Connection
    rows: str
    cursor: str
    """SQL for the column."""
    type: str
    """DuckDB's name for what the database holds in it."""

    def kind(self, earlier: Position) -> Kind | None:
        kind, name = _KINDS.get(self.type), earlier.column
        if not scalar(self.con, f"select count({self.cursor}) from {self.rows}"):
            return earlier.kind
        if not kind or (kind == "text" and self._has_other_text()):
            what = self.type if not kind else "text or decimals, not all of them ISO 8601 times"
            raise Refused(
                f'its cursor "{name}" holds {what}. Name a column of times, dates or integers, '
                "or cast it in the query."
            )
        if earlier.kind not in (None, kind):
            raise Refused(f'its cursor "{name}" has changed its type. Run once with `--reread`.')
        return kind

    def after_integers(self, earlier: Position, due: datetime, now: datetime) -> Position:
        """Rows that were begun before `due` had committed when this reading began."""
        highest = list(earlier.highest)
        known = [value for value, _ in highest]
        known += [earlier.reached] if isinstance(earlier.reached, int) else []
        top = scalar(self.con, f"select max({_value(self.cursor, 'integer')}) from {self.rows}")
        if top is not None and all(top > value for value in known):
            highest.append((top, str(now)))
        settled = [value for value, at in highest if datetime.fromisoformat(at) <= due]
        reached = settled[-1] if settled else earlier.reached
        return replace(earlier, reached=reached, highest=tuple(highest[len(settled) :]))

    def after_times(self, earlier: Position, clock: datetime, zone: str) -> Position:
        """A time past the `clock`, in UTC, is a stray: it would hide all that comes before it."""
        local = clock.replace(tzinfo=UTC).astimezone(ZoneInfo(zone)).replace(tzinfo=None)
        caps = {"instant": clock, "text": min(clock, local)}
        read = f"select {_value(self.cursor, earlier.kind)} as time from {self.rows}"
        query = f"select max(time) from ({read}) where time <= ? and {times.is_plausible('time')}"
        latest = scalar(self.con, query, [caps.get(earlier.kind or "", local)])
        if isinstance(earlier.reached, str):
            latest = max(latest or datetime.min, datetime.fromisoformat(earlier.reached))
        return replace(earlier, reached=latest and str(latest))

    def _has_other_text(self) -> bool:
        text, time = self.cursor, _value(self.cursor, "text")
        is_other = f"not regexp_full_match({text}, '{_ISO}') or {time} is null"
        query = f"select bool_or({is_other}) from {self.rows} where {text} is not null"
        return bool(scalar(self.con, query))


def _value(cursor: str, kind: Kind | None) -> str:
    if kind == "integer":
        return f"try_cast({cursor} as hugeint)"
    if kind in ("instant", "text"):
        return f"try(make_timestamp(epoch_us({cursor}::timestamptz)))"
    return f"try_cast({cursor} as timestamp)"
