"""What each kind of database does: it writes the answer to one question to a Parquet file."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from liftwatch.storage.database import identifier, literal
from liftwatch.storage.events.columns import column_key
from liftwatch.storage.formats.shape import distinct_names, tidy_name
from liftwatch.storage.sources.databases.addresses import Address

Value = int | date | datetime | str


@dataclass(frozen=True)
class Question:
    query: str
    ignore: Collection[str] = ()
    cursor: str | None = None
    """With a `floor`, as the database spells it."""
    floor: Value | None = None
    """Leaves out the rows whose cursor is lower. Those without a cursor always come."""
    limit: int | None = None

    @property
    def statement(self) -> str:
        """The query in a form that can stand in brackets."""
        return re.sub(r";(\s|--.*)*+\Z", "", self.query) + "\n"

    @property
    def sql(self) -> str:
        """All of the question, as Postgres and DuckDB spell it."""
        sql = f"select * from ({self.statement}) as answer"
        if self.cursor and self.floor is not None:
            cursor = identifier(self.cursor)
            floor = self.floor if isinstance(self.floor, int) else literal(self.floor)
            sql += f" where {cursor} >= {floor} or {cursor} is null"
        return sql if self.limit is None else f"{sql} limit {self.limit}"

    def kept(self, names: list[str]) -> dict[int, str]:
        """By position, the columns that are not ignored, each with a name of its own."""
        ignored = set(map(column_key, self.ignore))
        named = [tidy_name(name) or "column" for name in names]
        return {
            place: distinct
            for place, distinct in enumerate(distinct_names(named))
            if ignored.isdisjoint(map(column_key, (named[place], distinct)))
        }

    def is_cursor(self, name: str) -> bool:
        return bool(self.cursor) and column_key(name) == column_key(self.cursor or "")


class Answer(NamedTuple):
    names: list[str]
    """All the query's columns, as the database spells them."""
    clock: datetime | None = None
    """The database's, where it has one and has sent a row. Without a zone it is taken for UTC."""
    cursor_type: str | None = None
    """DuckDB's name for it, where the file holds the cursor as text."""


class Table(NamedTuple):
    """A table or a view."""

    schema: str | None
    """None for the one that the database looks in by default."""
    name: str
    query: str
    """Gives all its rows."""


@dataclass
class Session:
    """Each call connects, reads without the right to write, and disconnects."""

    needs: ClassVar[tuple[str, str] | None] = None
    """A module, and the extra that installs it."""

    address: Address
    folder: Path
    seconds: float
    """How long the caller waits for the next rows."""
    cancel: Callable[[], object] = field(default=lambda: None, init=False)
    """Stops the query under way, from another thread."""

    def write(self, question: Question, path: Path) -> Answer:
        raise NotImplementedError

    def tables(self) -> list[Table]:
        raise NotImplementedError

    def cause(self, error: Exception) -> str:
        return str(error)


def listed(found: Iterable[tuple[Any, ...]]) -> list[Table]:
    """From rows of a schema and a name, and of both as SQL."""
    return [
        Table(schema, name, f"select * from {f'{in_sql}.' if schema else ''}{name_in_sql}")
        for schema, name, in_sql, name_in_sql in found
    ]


def parquet_writer(path: Path, schema: Any) -> Any:
    """For a file that is read once, so that packing it would not pay."""
    from pyarrow.parquet import ParquetWriter

    return ParquetWriter(
        path, schema, compression="none", use_dictionary=False, write_statistics=False
    )
