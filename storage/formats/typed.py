"""Parquet files and data frames: their values as the text that a CSV file would have."""

import glob
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import duckdb

from liftwatch.storage.database import Connection, identifier, literal, run, scalar
from liftwatch.storage.formats.limits import Refused, check_columns
from liftwatch.storage.formats.shape import Piece, Shape, distinct_names, path_list

_ROWS_AT_ONCE = 100_000


def parquet_shape(con: Connection, piece: Piece) -> Shape:
    try:
        relation = con.sql(f"from read_parquet({path_list([piece])})")
        names, places = _columns(relation, _int96_fields(con, piece, relation))
    except duckdb.Error:
        raise Refused(
            "it is cut short or damaged Parquet. If it is still being written, "
            "a later run will load it."
        ) from None
    check_columns(len(names))
    return Shape("parquet", True, "", names, places)


def scan(shape: Shape, pieces: Sequence[Piece]) -> tuple[str, list[str]]:
    """A table function over `pieces`, and the SQL of each column in it."""
    return f"read_parquet({path_list(pieces)})", list(shape.places)


def copy_table(con: Connection, rows: Any, table: str) -> tuple[Shape, int]:
    """Gives the shape of the temporary `table` that it makes, and its number of rows."""
    con.register("handed", rows)
    try:
        named = {n: sql for n, sql in zip(*_columns(con.sql("from handed")), strict=True) if n}
        fields = tuple(f"field{place}" for place in range(len(named)))
        texts = ", ".join(map("{} as {}".format, named.values(), fields))
        count = scalar(con, f"create or replace temp table {table} as select {texts} from handed")
    finally:
        con.unregister("handed")
    return Shape("table", True, "", tuple(named), fields), count


def scan_table(shape: Shape, pieces: Sequence[Piece]) -> tuple[str, list[str]]:
    tables = [f"select {i} as file_index, * from temp.{p.path}" for i, p in enumerate(pieces)]
    return f"({' union all '.join(tables)})", list(shape.places)


def as_csv(con: Connection, shape: Shape, table: str, rows: int) -> Iterator[str]:
    """For its digest: equal contents are equal text, whichever library or file holds them."""

    def line(texts: Iterable[str]) -> str:
        fields = (
            f"""if(regexp_matches({text}, '^$|[,"#\\r\\n]'),
                '"' || replace({text}, '"', '""') || '"', coalesce({text}, ''))"""
            for text in texts
        )
        joined = f"concat_ws(',', {', '.join(fields)})"
        return f"regexp_replace({joined}, '\\r\\n?', chr(10), 'g') || chr(10)"

    yield scalar(con, f"select {line(map(literal, shape.names))}")
    lines = f"select string_agg({line(shape.places)}, '' order by rowid) from temp.{table}"
    for start in range(0, rows, _ROWS_AT_ONCE):
        yield scalar(con, f"{lines} where rowid >= {start} and rowid < {start + _ROWS_AT_ONCE}")


def _int96_fields(con: Connection, piece: Piece, relation: duckdb.DuckDBPyRelation) -> set[str]:
    """Spark's and Hive's times. They are in UTC, but DuckDB gives them no zone."""
    if not any("TIMESTAMP" in str(kind) for kind in relation.types):
        return set()
    schema = f"parquet_schema({literal(glob.escape(str(piece.path)))})"
    return {name for (name,) in run(con, f"select name from {schema} where type = 'INT96'")}


def _columns(
    relation: duckdb.DuckDBPyRelation, in_utc: Collection[str] = ()
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    leaves = [
        leaf
        for name, kind in zip(relation.columns, relation.types, strict=True)
        if not name.startswith("__index_level_")  # pandas' row numbers are no part of an event
        for leaf in _leaves([name], identifier(name), kind, in_utc)
    ]
    return distinct_names(name for name, _ in leaves), tuple(sql for _, sql in leaves)


def _leaves(
    path: list[str], value: str, kind: Any, in_utc: Collection[str]
) -> Iterator[tuple[str, str]]:
    name = ".".join(path)
    if kind.id == "struct":
        for field, inner in kind.children:
            yield from _leaves([*path, field], f"({value})[{literal(field)}]", inner, in_utc)
    elif kind.id in ("float", "double", "decimal"):
        whole = f"{value} = trunc({value}) and abs({value}::double) < 1e37"
        yield name, f"if({whole}, {value}::hugeint::varchar, {value}::varchar)"
    elif kind.id == "blob":
        yield name, f"coalesce(try(decode({value})), lower(hex({value})))"
    elif kind.id == "timestamp with time zone" or (kind.id == "timestamp" and path[-1] in in_utc):
        yield name, f"make_timestamp(epoch_us({value}))::varchar || 'Z'"  # skips the calendar
    else:
        yield name, f"{value}::varchar"
