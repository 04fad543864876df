"""Parquet files and data frames: their values as the text that a CSV file would have."""

import glob
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb

from liftwatch.analysis.errors import UsageError
from liftwatch.storage.database import Connection, identifier, literal, run
from liftwatch.storage.formats.limits import Refused, check_columns
from liftwatch.storage.formats.shape import Piece, Shape, distinct_names, path_list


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


def write_frame(con: Connection, frame: Any, path: Path) -> None:
    """As CSV, so that equal contents are equal bytes whichever library holds them."""
    try:
        con.register("frame", frame)
        names, places = _columns(con.sql("from frame"))
        texts = [f"{sql} as {identifier(n)}" for n, sql in zip(names, places, strict=True) if n]
        run(con, f"copy (select {', '.join(texts)} from frame) to {literal(path)} (format csv)")
    except (duckdb.InvalidInputException, duckdb.NotImplementedException, TypeError) as error:
        raise UsageError(
            f"this {type(frame).__name__} cannot be read as a table; give a polars, pandas or "
            f"Arrow frame. {str(error).splitlines()[0]}"
        ) from None
    finally:
        con.unregister("frame")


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
