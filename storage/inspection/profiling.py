"""What unknown files and tables hold, column by column, so that a project file can be drafted."""

import random
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import polars as pl

from liftwatch.analysis.errors import UsageError
from liftwatch.storage.database import Connection, connect, run, scalar
from liftwatch.storage.events.columns import column_key, means_no_value, text_column
from liftwatch.storage.formats import scanning, spelling
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.formats.staging import Staged, Stager, stage_alone
from liftwatch.storage.settings.tables import Source
from liftwatch.storage.sources.buckets.fetching import fetch, portion_of
from liftwatch.storage.sources.databases.sampling import write_sample
from liftwatch.storage.sources.lakes.delta import stage_whole
from liftwatch.storage.sources.listing import Found, look_at
from liftwatch.storage.sources.partitions import name_columns

Kind = Literal["flag", "whole", "decimal", "time", "text", "json", "blank"]

MOST_ROWS = 500_000
MOST_QUERIED = 200_000
_MOST_CELLS = 10_000_000
_LEAST_FILES, _MOST_FILES = 8, 100
_VALUES_TRIED = 500
_PLAIN_TIME = r"^\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d.*)?$"


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    kind: Kind
    texts: pl.Series
    values: pl.Series
    """The texts, with null for `NA` and the like."""
    numbers: pl.Series
    times: pl.Series
    """Seconds since 1970. A column of numbers has them too, if they could be times."""
    day_first: bool | None = None
    """A guess, where no date settles whether the day or the month comes first."""

    @property
    def key(self) -> str:
        return column_key(self.name)

    @cached_property
    def ids(self) -> pl.Series:
        """The values, alike for the spellings of one id."""
        return self.values.str.to_lowercase().str.replace(r"^(\d+)\.0+$", "$1")

    @cached_property
    def distinct_ids(self) -> pl.Series:
        return self.ids.drop_nulls().unique()

    @cached_property
    def distinct(self) -> int:
        return self.values.drop_nulls().n_unique()

    @property
    def filled(self) -> int:
        return self.values.count()

    def filter(self, rows: pl.Series) -> Self:
        series = ("texts", "values", "numbers", "times")
        return replace(self, **{name: getattr(self, name).filter(rows) for name in series})


@dataclass(frozen=True, eq=False)
class Profile:
    """The rows of one kind, or a sample of them."""

    name: str
    origin: Mapping[str, object]
    """The keys of a source that say where they are."""
    columns: list[Column]
    is_sample: bool = False
    path_columns: list[Column] = field(default_factory=list)
    """`_file` and `_folder`, where there are several files."""

    @property
    def rows(self) -> int:
        return len(self.columns[0].texts)

    def column(self, name: str) -> Column | None:
        named = (c for c in (*self.columns, *self.path_columns) if c.key == column_key(name))
        return next(named, None)

    def filter(self, rows: pl.Series) -> Self:
        own, paths = ([c.filter(rows) for c in each] for each in (self.columns, self.path_columns))
        return replace(self, columns=own, path_columns=paths)


@contextmanager
def profiler() -> Iterator["Profiler"]:
    with tempfile.TemporaryDirectory() as scratch, connect(Path(scratch)) as con:
        spelling.define_readers(con)
        yield Profiler(con, Path(scratch))


class Profiler:
    def __init__(self, con: Connection, scratch: Path) -> None:
        self._con, self._scratch = con, scratch
        self._stager = Stager(scratch, Source(), [])
        self._copies: dict[Found, Found] = {}
        self._is_partial = False

    def header(self, file: Found) -> frozenset[str]:
        staged = self._stage(file, most_lines=2000)
        _discard(staged)
        return frozenset(staged.columns)

    def of_files(self, name: str, origin: Mapping[str, object], files: Sequence[Found]) -> Profile:
        # At random: every second file might be of one arm.
        shuffled = random.Random(0).sample(files, min(len(files), _MOST_FILES))
        picked = set(shuffled[: max(_LEAST_FILES, portion_of([file.size for file in shuffled]))])
        self._is_partial = len(picked) < len(files)
        names = self._gather([file for file in files if file in picked])
        count = scalar(self._con, "select count(*) from gathered")
        most = min(MOST_ROWS, _MOST_CELLS // len(names))
        # DuckDB's reservoir takes four times as long.
        drawn = f"select rowid from gathered order by hash(rowid) limit {most}"
        sample = f"where rowid in ({drawn})" if count > most else ""
        frame = self._con.sql(f"from gathered {sample}").pl()
        columns = [self._column(name, frame[f"text:{key}"]) for key, name in names.items()]
        paths = [self._column(name, frame[name]) for name in ("_file", "_folder") if files[1:]]
        return Profile(name, origin, columns, bool(sample) or self._is_partial, paths)

    def of_query(
        self, name: str, origin: Mapping[str, object], url: str, folder: Path, query: str
    ) -> Profile:
        path = self._scratch / "sample.parquet"
        write_sample(url, folder, query, path, MOST_QUERIED)
        profile = self.of_files(name, origin, list(filter(None, [look_at(str(path), name)])))
        return replace(profile, is_sample=profile.is_sample or profile.rows == MOST_QUERIED)

    def _stage(self, file: Found, most_lines: int | None = None) -> Staged:
        try:
            if file.records is not None:
                staged = stage_whole(
                    self._con, self._stager, file, 0 if most_lines else _MOST_FILES
                )
                self._is_partial |= len(staged.pieces) == _MOST_FILES
                return staged
            if file not in self._copies:
                [self._copies[file]], _ = fetch([file], self._scratch)
            return stage_alone(self._con, self._stager, self._copies[file], most_lines)
        except Refused as refusal:
            raise UsageError(f"{file.name}: {refusal}") from None

    def _gather(self, files: Sequence[Found]) -> dict[str, str]:
        """Fills the table `gathered`, and gives its columns' names by key."""
        run(self._con, "create or replace table gathered (_file varchar, _folder varchar)")
        names: dict[str, str] = {}
        for file in files:
            staged = self._stage(file)
            spelled = {column_key(name): name for name in reversed(staged.shape.names)}
            for key in (key for key in staged.columns if key not in names):
                names[key] = spelled.get(key, key)
                run(self._con, f"alter table gathered add column {text_column(key)} varchar")
            if staged.pieces:
                run(
                    self._con,
                    f"""
                    insert into gathered by name
                    select * exclude (piece), $_file as _file, $_folder as _folder
                    from ({scanning.texts(staged.shape, staged.pieces)})
                    """,
                    name_columns(file.name),
                )
            _discard(staged)
        return names

    def _column(self, name: str, texts: pl.Series) -> Column:
        texts = texts.alias("text")
        short = texts.filter(texts.str.len_bytes().is_between(1, 36)).unique()
        suspects = short.filter(short.str.contains(r"^\D{1,15}$|^\{?0{8}"))
        is_blank = f"is_placeholder(text) or {means_no_value('text')}"
        values = texts.set(
            texts.is_in(suspects.filter(self._read(suspects, is_blank)).implode()), None
        )
        tried = values.drop_nulls().unique(maintain_order=True)
        tried = tried.gather_every(max(1, len(tried) // _VALUES_TRIED))
        nothing = pl.repeat(None, len(texts), dtype=pl.Float64, eager=True)
        if tried.is_empty():
            return Column(name, "blank", texts, values, nothing, nothing)
        if tried.str.contains(r'^(\{\s*["}]|\[\s*["{\]])').all():
            return Column(name, "json", texts, values, nothing, nothing)
        numbers, times, day_first = nothing, nothing, None
        if _mostly(self._numbers(tried)):
            numbers = self._numbers(values)
        if tried.str.contains(r"^\d{5}|\d[-/., ]+\w+[-/., ]+\d").any() and _mostly(
            self._times(tried)
        ):
            day_first, times = self._ordered_times(values, tried)
        kind: Kind = "time" if times.count() else "text"
        if numbers.count():
            is_whole = (numbers % 1 == 0).all()
            kind = "flag" if numbers.is_in([0.0, 1.0]).all() else "whole" if is_whole else "decimal"
        return Column(name, kind, texts, values, numbers, times, day_first)

    def _numbers(self, texts: pl.Series) -> pl.Series:
        plain = texts.cast(pl.Float64, strict=False)
        if plain.count() == texts.count() and plain.is_finite().all():
            return plain
        return self._read(texts, "read_number(text, false, false)::double")

    def _times(self, texts: pl.Series, day_first: bool = True) -> pl.Series:
        if texts.str.contains(_PLAIN_TIME).all():  # the readers take 20 ms to start
            plain = (texts + " 00:00:00").str.slice(0, 19).str.replace("T", " ")
            return plain.str.to_datetime("%F %T", strict=False).dt.epoch("s").cast(pl.Float64)
        iso = f"replace(iso_time(text, {day_first}, false), '_', '0')"
        return self._read(texts, f"epoch(try_cast({iso} as timestamp))")

    def _ordered_times(self, texts: pl.Series, tried: pl.Series) -> tuple[bool | None, pl.Series]:
        """Where the order is open, the one that keeps the dates closer together."""
        clues = set() if tried.str.contains(r"^\d{3}").all() else self._clues(texts)
        if clues != {"day or month"}:
            return None, self._times(texts, "month first" not in clues)
        both = {order: self._times(texts, order) for order in (True, False)}
        day_first = min(both, key=lambda order: both[order].std() or 0)
        return day_first, both[day_first]

    def _clues(self, texts: pl.Series) -> set[str]:
        return set(self._read(texts.unique(), "time_clue(text)").drop_nulls())

    def _read(self, texts: pl.Series, sql: str) -> pl.Series:
        """`sql` over each `text`, with the readers that a run uses."""
        self._con.register("given", texts.to_frame())
        found: pl.DataFrame = self._con.sql(f"select {sql} from given").pl()
        return found.to_series()


def _mostly(read: pl.Series) -> bool:
    return read.count() > 0.9 * len(read)


def _discard(staged: Staged) -> None:
    for piece in staged.pieces:
        piece.path.unlink()
