"""How a file's rows are arranged, and the scratch files that hold them."""

import glob
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from liftwatch.storage.database import literal
from liftwatch.storage.events.columns import column_key


class Shape(NamedTuple):
    format: Literal["csv", "json", "parquet", "table"]
    typed: bool = False
    """Whether a program wrote its numbers, and so with a decimal point."""
    delimiter: str = ""
    names: tuple[str, ...] = ()
    """The columns as the file spells them; empty for one without a name."""
    places: tuple[str, ...] = ()
    """Where each column is: a JSON pointer, or SQL over a Parquet file or a table."""

    @property
    def columns(self) -> list[str]:
        return list(_keys(self.names))


class Piece(NamedTuple):
    """Rows without a header: a scratch file, or in the format "table" a temporary table."""

    path: Path
    first_line: int
    lines: int
    provisional: bool = False
    """A last line without a line end, which its writer may not have finished."""
    serial: bool = False
    """Large, with quotes that span lines. DuckDB's threads would each guess where a row starts,
    and miscount without a word."""
    partition: tuple[tuple[str, str], ...] = ()
    """The columns that its file's path gives, with their values."""
    digest: str = ""
    """Where its reader has to tell its part from the others of its batch."""


def all_columns(shape: Shape, pieces: Iterable[Piece]) -> list[str]:
    """Those in the files, then those in their paths."""
    in_paths = [column for piece in pieces for column, _ in piece.partition]
    return list(dict.fromkeys([*shape.columns, *in_paths]))


@lru_cache(maxsize=16)  # thousands of files share a header
def _keys(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(column_key(name) for name in names if name))


def tidy_name(name: str) -> str:
    if name.isascii() and name.isprintable():
        return name.strip()
    letters = unicodedata.normalize("NFC", " ".join(name.split()))
    return "".join(filter(str.isprintable, letters)).strip()


def distinct_names(names: Iterable[str]) -> tuple[str, ...]:
    """The second `total` becomes `total (2)`."""
    seen: dict[str, int] = {}
    distinct = []
    for name in map(tidy_name, names):
        key = column_key(name)
        seen[key] = seen.get(key, 0) + 1
        distinct.append(f"{name} ({seen[key]})" if name and seen[key] > 1 else name)
    return tuple(distinct)


def path_list(pieces: Iterable[Piece]) -> str:
    """The first arguments of a DuckDB reader, which must see no pattern in the project's path."""
    paths = ", ".join(literal(glob.escape(str(piece.path))) for piece in pieces)
    return f"[{paths}], hive_partitioning = false"
