"""What unknown files hold, column by column, so that a project file can be drafted for them."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from liftwatch.analysis.errors import UsageError
from liftwatch.storage.database import Connection, connect, literal, rows, run, scalar
from liftwatch.storage.events.columns import column_key, means_no_value, text_column
from liftwatch.storage.formats import scanning, spelling
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.staging import Staged, Stager, stage_alone
from liftwatch.storage.inspection.assignment import assigned_on
from liftwatch.storage.settings.tables import Source
from liftwatch.storage.sources.listing import Found

_SAMPLE = 2000
_MOST_FILES = 50
"""Of one kind, spread over all of them."""


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["flag", "number", "epoch", "time", "text", "blank"]
    """An `epoch` is a number that could be a time."""
    filled: int
    distinct: int
    """Approximate where it is large."""
    negative: bool

    @property
    def key(self) -> str:
        return column_key(self.name)


@dataclass(frozen=True)
class Profile:
    """Files that have the same columns."""

    files: list[Found]
    rows: int
    columns: list[Column]
    _con: Connection
    _table: str

    def combinations(self, *columns: Column) -> dict[tuple[str, ...], int]:
        """Rows by the values of `columns`, where none is blank."""
        names = [text_column(column.name) for column in columns]
        found = run(
            self._con,
            f"""
            select {", ".join(names)}, count(*) from {self._table}
            where {" and ".join(f"{name} is not null" for name in names)} group by all order by all
            """,
        )
        return {tuple(values): count for *values, count in found}

    def is_unique(self, column: Column) -> bool:
        name = text_column(column.name)
        return bool(
            scalar(self._con, f"select count(distinct {name}) = count({name}) from {self._table}")
        )

    def always_rises(self, column: Column, time: Column, *groups: Column) -> bool:
        """Whether a number grows from each time to the next, over three times or more."""
        number = f"read_number({text_column(column.name)}, false, false)"
        by = ", ".join(text_column(group.name) for group in groups)
        order = f"iso_time({text_column(time.name)}, true, false)"
        query = f"""
            select max(place) >= 3 and bool_and(rises) from (
                select row_number() over along as place,
                    {number} > lag({number}) over along as rises
                from {self._table} window along as (partition by {by} order by {order})
            )
        """
        return bool(scalar(self._con, query))

    def assigned_on(
        self, unit: Column, arm: Column, experiment: Column | None, others: Sequence[Column]
    ) -> Column | None:
        """The column, coarser than `unit`, on which every experiment's arms were assigned."""
        tests = ["true"]
        if experiment:
            labels = self.combinations(experiment)
            tests = [f"{text_column(experiment.name)} = {literal(label)}" for (label,) in labels]
        by_key = {column.key: column for column in others}
        given = f"read_id({text_column(unit.name)})", text_column(arm.name), by_key
        found = {assigned_on(self._con, f"from {self._table} where {t}", *given) for t in tests}
        return by_key.get(found.pop() or "") if len(found) == 1 else None

    def share_found(self, column: Column, other: "Profile", other_column: Column) -> float:
        """How many of this column's values the other one has."""
        query = f"""
            with known as (select {text_column(other_column.name)} from {other._table})
            select avg((value in (from known))::int)
            from (select {text_column(column.name)} as value from {self._table} limit {_SAMPLE})
        """
        return float(scalar(self._con, query) or 0)


@contextmanager
def profiled(files: Sequence[Found]) -> Iterator[list[Profile]]:
    with tempfile.TemporaryDirectory() as scratch, connect(Path(scratch)) as con:
        spelling.define_readers(con)
        stager = Stager(Path(scratch), Source(), [])
        alike: dict[frozenset[str], list[Found]] = {}
        for file in files:
            if columns := _stage(con, stager, file, most_lines=_SAMPLE).columns:
                alike.setdefault(frozenset(columns), []).append(file)
        yield [
            _profile(con, stager, group, f"files_{index}")
            for index, group in enumerate(alike.values())
        ]


def _stage(con: Connection, stager: Stager, file: Found, most_lines: int | None = None) -> Staged:
    try:
        return stage_alone(con, stager, file, most_lines)
    except Refused as refusal:
        raise UsageError(f"{file.name}: {refusal}") from None


def _profile(con: Connection, stager: Stager, files: list[Found], table: str) -> Profile:
    staged = [_stage(con, stager, file) for file in files[:: -(-len(files) // _MOST_FILES)]]
    spelled = {column_key(name): name for name in reversed(staged[0].shape.names)}
    names = [spelled.get(key, key) for key in staged[0].columns]
    run(con, f"create table {table} ({', '.join(f'{text_column(n)} varchar' for n in names)})")
    for file in staged:
        if file.pieces:
            texts = scanning.texts(file.shape, file.pieces)
            run(con, f"insert into {table} by name select * exclude (piece) from ({texts})")
    count = scalar(con, f"select count(*) from {table}")
    return Profile(files, count, [_column(con, table, name) for name in names], con, table)


def _column(con: Connection, table: str, name: str) -> Column:
    text = text_column(name)
    [(filled, distinct)] = run(
        con, f"select count({text}), approx_count_distinct({text}) from {table}"
    )
    [found] = rows(
        con,
        f"""
        with sampled as (
            select text, read_number(text, false, false) as number
            from (
                select distinct {text} as text
                from (select {text} from {table} where not {means_no_value(text)})
                limit {_SAMPLE}
            )
        )
        select count(*) as distinct, coalesce(min(number) < 0, false) as negative,
            avg((number is not null)::int) > 0.9 as numeric,
            avg((iso_time(text, true, false) is not null)::int) > 0.9 as timely,
            bool_and(number in (0, 1)) as binary
        from sampled
        """,
    )
    distinct = found["distinct"] if found["distinct"] < _SAMPLE else max(distinct, _SAMPLE)
    if not found["distinct"]:
        return Column(name, "blank", filled, distinct, negative=False)
    if found["numeric"]:
        kind = "flag" if found["binary"] else "epoch" if found["timely"] else "number"
        return Column(name, kind, filled, distinct, found["negative"])  # type: ignore[arg-type]
    return Column(name, "time" if found["timely"] else "text", filled, distinct, negative=False)
