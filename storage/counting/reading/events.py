"""A source's events as arrays. Experiments that read the same rows share them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from liftwatch.analysis.keys import Test
from liftwatch.storage.counting.arrays import Flags, Hashes, Integers
from liftwatch.storage.counting.reading import columns
from liftwatch.storage.counting.reading.identity import number_ids
from liftwatch.storage.counting.reading.rows import Rows, Sources, row_text, select_events
from liftwatch.storage.counting.reading.shares import deal
from liftwatch.storage.counting.reading.workspace import Workspace, is_valid, joined, to_numpy
from liftwatch.storage.counting.sums.decimals import Decimals
from liftwatch.storage.events.columns import id_key, lower, spellings, text_column
from liftwatch.storage.settings.definition import Definition

T = TypeVar("T")


@dataclass(frozen=True)
class Labels:
    """A column of text. A blank is the empty one."""

    codes: NDArray[Any]
    values: Sequence[str]

    def take(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.values)

    def passing(self, test: Test) -> Flags:
        """Of the values; as `matches` is in SQL."""
        passes = np.full(len(self.values), not test.among)
        for texts, is_in in ((test.among, True), (test.other_than, False)):
            for text in spellings(texts or ()):
                passes[self._by_lower.get(lower(text), [])] = is_in
        return passes

    def rows_with(self, values: Flags) -> Integers:
        """By value. Fifty experiments need not each look at every row."""
        order, starts = self._by_value
        runs = np.flatnonzero(np.diff(values, prepend=False, append=False)).reshape(-1, 2)
        return np.concatenate([order[:0], *(order[a:b] for a, b in starts[runs].tolist())])

    @cached_property
    def _by_lower(self) -> Mapping[str, list[int]]:
        found = defaultdict(list)
        for code, value in enumerate(self.values):
            found[lower(value)].append(code)
        return found

    @cached_property
    def _by_value(self) -> tuple[Integers, Integers]:
        counts = np.bincount(self.codes, None, len(self.values))
        return self.codes.argsort(kind="stable"), np.append(0, counts.cumsum())


class Numbers(NamedTuple):
    values: Decimals
    is_blank: Flags


class Ids(NamedTuple):
    number: NDArray[np.int32]
    """Equal for equal ids throughout the reading, and their position in its `names`."""
    key: Hashes


@dataclass(frozen=True)
class Events:
    rows: Rows
    ids: Ids
    """Of the units. In a source without a `unit`, each row has its own."""
    aliases: Ids | None
    names: pa.ChunkedArray
    own_names: pa.ChunkedArray
    """Those of its own rows' units."""
    lookalikes: Hashes
    """In order, the keys that several ids may share."""
    place: Integers
    repeat: NDArray[np.int8]
    columns: Mapping[str, Any]
    """By their SQL: `Labels`, `Numbers`, or a plain array."""
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.place)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """For what is the same in several experiments."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]  # type: ignore[no-any-return]

    def labels(self, column: str) -> Labels:
        return self.columns[text_column(column)]  # type: ignore[no-any-return]

    def matching(self, where: Mapping[str, Test]) -> Integers:
        for column, test in where.items():
            if not test.bounds:
                rows = (labels := self.labels(column)).rows_with(labels.passing(test))
                where = {other: own for other, own in where.items() if other != column}
                break
        else:
            rows = np.arange(len(self))
        return rows[self.passes(where, rows)] if where else rows

    def passes(self, where: Mapping[str, Test], rows: Integers, *, blanks: bool = False) -> Flags:
        """With `blanks`, a blank passes any test."""
        found = np.ones(len(rows), bool)
        for column, test in where.items():
            own = np.ones(len(rows), bool)
            if test.among or test.other_than:
                values = (labels := self.labels(column)).passing(test)
                values[-1] |= blanks
                own = values[labels.codes[rows]]
            if test.bounds:
                own &= self.columns[columns.within_bounds(column, test)][rows]
                own |= blanks and self.columns[columns.is_blank(column)][rows]
            found &= own
        return found


Asked = Sequence[tuple[Definition, Sources]]


def read(space: Workspace, asked: Asked, extra: Iterable[str] = ()) -> list[dict[str, Events]]:
    """For each that asked, the events of its sources. `extra` are further columns for all."""
    return fetch(space, asked, 1, None, extra)[0]()


def fetch(
    space: Workspace, asked: Asked, shares: int, folder: Path | None, extra: Iterable[str] = ()
) -> list[Callable[[], list[dict[str, Events]]]]:
    """DuckDB's part of `read`. For each share it gives the rest, which any thread can do once.

    Until then they wait in the `folder`, if there is one.
    """
    wanted: dict[str, dict[str, None]] = defaultdict(lambda: dict.fromkeys(extra))
    queries: dict[str, Rows] = {}
    chosen = []
    for definition, sources in asked:
        chosen.append({name: _query(space, definition, rows) for name, rows in sources.items()})
        for name, query in chosen[-1].items():
            queries[query] = sources[name]
            wanted[query].update(dict.fromkeys(columns.wanted(definition, sources[name])))
    fetched = [_fetch(space, q, rows, wanted[q], shares, folder) for q, rows in queries.items()]

    def rest(share: int) -> list[dict[str, Events]]:
        events = dict(zip(queries, _numbered([take(share) for take in fetched]), strict=True))
        return [{name: events[query] for name, query in own.items()} for own in chosen]

    return [partial(rest, share) for share in range(shares)]


class _Fetched(NamedTuple):
    rows: Rows
    ids: list[tuple[pa.ChunkedArray, pa.ChunkedArray]]
    """The units' keys and names, and then the aliases'."""
    columns: dict[str, Any]


def _query(space: Workspace, definition: Definition, rows: Rows) -> str:
    unit = rows.source.unit
    name = text_column(unit) if unit else row_text(definition, rows) if rows.source.time else "''"
    return f"select *, {name} as name from {select_events(space, definition, rows)}"


def _fetch(
    space: Workspace,
    query: str,
    rows: Rows,
    wanted: Iterable[str],
    shares: int,
    folder: Path | None,
) -> Callable[[int], _Fetched]:
    ids = [("key", "name")]
    if alias := rows.source.alias and text_column(rows.source.alias):
        ids.append((id_key(alias), alias))
    listed = [*dict.fromkeys(["place", "repeat", *["row"] * (not rows.source.unit), *wanted])]
    selected = [*listed, *(column for pair in ids for column in pair)]
    names = ", ".join(f"{column} as c{index}" for index, column in enumerate(selected))
    if folder:
        relation = space.con.sql(f"select {names}, ({rows.share})::usmallint from ({query})")
        with space.with_little_memory():
            shelves = deal(relation.to_arrow_reader(1 << 19), shares, folder)
        dealt: dict[int, Any] = dict(enumerate(shelves))
    else:  # a few scans are quicker than dealing the rows
        of_share = f"select {names} from ({query}) where {rows.share} = "
        dealt = {i: space.con.sql(f"{of_share}{i}").to_arrow_table() for i in range(shares)}

    def take(share: int) -> _Fetched:
        own = dealt.pop(share)
        found = (pa.Table.from_batches(list(own)) if folder else own).columns
        values = {column: found.pop(0) for column in listed}
        return _Fetched(rows, [(found.pop(0), found.pop(0)) for _ in ids], values)

    return take


def _converted(column: pa.ChunkedArray) -> Any:
    if pa.types.is_large_string(column.type):
        encoded = column.dictionary_encode()  # its chunks share one dictionary
        values = [*(encoded.chunks[-1].dictionary.to_pylist() if len(column) else ()), ""]

        def codes(chunk: pa.Array) -> NDArray[Any]:
            own = to_numpy(chunk.indices, np.int32).astype(np.min_scalar_type(len(values)))
            own[~is_valid(chunk.indices)] = len(values) - 1
            return own

        return Labels(joined(encoded, codes), values)
    if pa.types.is_decimal(column.type):
        has_one = joined(column, is_valid)
        words = joined(column, partial(to_numpy, dtype=(np.int64, 2))) * has_one[:, None]
        return Numbers(Decimals.from_words(words), ~has_one)
    dtype = bool if column.type == pa.bool_() else np.dtype(str(column.type))
    return joined(column, partial(to_numpy, dtype=dtype))


def _numbered(fetched: list[_Fetched]) -> Iterable[Events]:
    for each in fetched:
        for name, column in each.columns.items():
            each.columns[name] = _converted(column)
    keys = _converted(_chained([key for each in fetched for key, _ in each.ids]))
    names = _chained([own for each in fetched for _, own in each.ids])
    if all(each.rows.source.unit for each in fetched):
        number, lookalikes = number_ids(keys, names)
    else:
        number, lookalikes = np.arange(len(names), dtype=np.int32), np.zeros(0, np.uint64)
    cuts = np.cumsum([len(key) for each in fetched for key, _ in each.ids])[:-1]
    ids = map(Ids, np.split(number, cuts), np.split(keys, cuts))
    for rows, ((_, own), *alias), found in fetched:
        units, aliases = next(ids), next(ids) if alias else None
        yield Events(
            rows, units, aliases, names, own, lookalikes, found["place"], found["repeat"], found
        )


def _chained(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for each in columns for chunk in each.chunks], columns[0].type)
