"""Loads what is new in the sources' files into the store."""

import csv
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from liftwatch.storage import columns
from liftwatch.storage.columns import column_key, events_table, number_column, text_column
from liftwatch.storage.database import Connection, identifier, literal, scalar, transaction
from liftwatch.storage.database import run as execute
from liftwatch.storage.settings import Experiment, Source


@dataclass(frozen=True)
class Ingested:
    files: int
    rows: int
    problems: list[str]


def ingest(
    con: Connection,
    folder: Path,
    sources: Mapping[str, Source],
    experiments: Sequence[Experiment],
    *,
    run: int,
    now: datetime,
    progress: Callable[[float, float], None],
) -> Ingested:
    files = rows = 0
    for name, source in sources.items():
        numbers = columns.number_columns(name, source, experiments)
        _prepare(con, name, source, experiments, numbers)
        seen = {path for (path,) in execute(con, "select path from files where source = ?", [name])}
        found = [
            path
            for pattern in source.path
            for path in folder.glob(f"{pattern}/*" if (folder / pattern).is_dir() else pattern)
        ]
        for path in sorted(found):
            if (relative := path.relative_to(folder).as_posix()) not in seen:
                with transaction(con):
                    rows += _load(con, name, source, numbers, path, relative, run, now)
                files += 1
    progress(1, 1)
    return Ingested(files, rows, [])


def _prepare(
    con: Connection,
    name: str,
    source: Source,
    experiments: Sequence[Experiment],
    numbers: list[str],
) -> None:
    table = events_table(name)
    if not execute(con, "from sources where source = ?", [name]):
        execute(con, "insert into sources values (?, 0, 0, null)", [name])
        execute(
            con,
            f"""create table {table} (file integer, line bigint, added integer, removed integer,
            key ubigint, time timestamp, day_end timestamp, fine boolean)""",
        )
    named = [source.unit, source.arm, source.id, source.time, *numbers]
    for experiment in experiments:
        named += experiment.where if experiment.source == name else []
        for metric in experiment.metrics.values():
            named += metric.where if experiment.source_of(metric) == name else []
    _add_text(con, table, [column for column in named if column])
    for column in numbers:
        execute(
            con,
            f"alter table {table} add column if not exists {number_column(column)} "
            + columns.NUMBER,
        )


def _add_text(con: Connection, table: str, names: list[str]) -> None:
    for column in names:
        execute(con, f"alter table {table} add column if not exists {text_column(column)} varchar")


def _load(
    con: Connection,
    name: str,
    source: Source,
    numbers: list[str],
    path: Path,
    relative: str,
    run: int,
    now: datetime,
) -> int:
    table = events_table(name)
    if path.suffix == ".parquet":
        scan = f"read_parquet({literal(path)})"
        header = [row[0] for row in execute(con, f"describe from {scan}")]
    else:
        with path.open(encoding="utf-8-sig") as text:
            header = next(csv.reader(text))
        types = ", ".join(f"{literal(column)}: 'varchar'" for column in header)
        scan = f"read_csv({literal(path)}, auto_detect=false, header=true, columns={{{types}}})"
    _add_text(con, table, header)
    file = scalar(con, "select coalesce(max(id), 0) + 1 from files")
    batch = scalar(con, "select batch + 1 from sources where source = ?", [name])
    texts = [f"nullif(trim({identifier(c)}::varchar), '') as {text_column(c)}" for c in header]
    written = text_column(source.time) if source.time else "null::varchar"
    zone = literal(source.timezone)
    parsed = "".join(
        f""", case lower({text_column(c)}) when 'true' then 1 when 'false' then 0
        else {text_column(c)}::{columns.NUMBER} end as {number_column(c)}"""
        for c in numbers
    )
    execute(con, f"set TimeZone = {zone}")
    [(count,)] = execute(
        con,
        f"""insert into {table} by name
        select *, {file} as file, {"null" if source.time else "row_number() over ()"} as line,
            timezone('UTC', {written}::timestamptz) as time,
            if(length({written}) = 10, timezone('UTC', ({written}::date + 1)::timestamptz)
                - interval 1 microsecond, null) as day_end,
            coalesce(contains({written}, '.'), false) as fine,
            if(time > ?, null, {batch}) as added,
            {columns.key_expression(source)} as key {parsed}
        from (select {", ".join(texts)} from {scan})""",
        [now + timedelta(hours=48)],
    )
    execute(con, "set TimeZone = 'UTC'")
    execute(
        con,
        f"insert into set_aside select ?, file, line, 'future', null from {table} "
        "where file = ? and added is null",
        [name, file],
    )
    execute(
        con,
        "insert into files values (?, ?, ?, 'loaded', ?, ?, null, ?)",
        [file, name, relative, [column_key(c) for c in header], count, run],
    )
    execute(
        con,
        f"""update sources set batch = ?, latest_time =
        (select max(time) from {table} where added is not null) where source = ?""",
        [batch, name],
    )
    return int(count)
