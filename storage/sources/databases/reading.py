"""An answer in its Parquet file, as the loader is to see it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from liftwatch.storage.database import Connection, literal, run, scalar
from liftwatch.storage.events.columns import column_key
from liftwatch.storage.formats import typed
from liftwatch.storage.formats.shape import Piece, Shape
from liftwatch.storage.formats.staging import Staged


@dataclass(frozen=True)
class Reading:
    con: Connection
    path: Path
    shape: Shape

    @classmethod
    def of(cls, con: Connection, path: Path) -> Self:
        return cls(con, path, typed.parquet_shape(con, Piece(path, 1, 0)))

    @property
    def rows(self) -> str:
        return typed.scan(self.shape, [Piece(self.path, 1, 0)])[0]

    @property
    def hash(self) -> str:
        """SQL for all that a row says. Hashed twice, so that sums of it do not cancel."""
        places = sorted(zip(map(column_key, self.shape.names), self.shape.places, strict=True))
        return f"hash(hash({', '.join(place for _, place in places)}))"

    def count(self) -> int:
        return int(scalar(self.con, f"select count(*) from {self.rows}"))

    def digest(self) -> str:
        """The same for the same rows in any order."""
        columns = literal(sorted(self.shape.columns))
        digest = f"md5(concat_ws(' ', {columns}, count(*), sum({self.hash})))"
        return str(scalar(self.con, f"select {digest} from {self.rows}"))

    def with_columns(self, is_kept: Callable[[str], bool]) -> Self:
        """`is_kept` is asked of each column's key."""
        kept = [i for i, name in enumerate(self.shape.names) if is_kept(column_key(name))]
        names, places = (
            tuple(each[i] for i in kept) for each in (self.shape.names, self.shape.places)
        )
        return replace(self, shape=self.shape._replace(names=names, places=places))

    def with_rows(self, condition: str, *, in_order: bool) -> Self:
        path = self.path.with_suffix(".kept")
        rows = f"from {self.rows} where {condition} {'order by file_row_number' * in_order}"
        run(self.con, f"copy ({rows}) to {literal(path)} (format parquet)")
        return replace(self, path=path)

    def staged(self, *, after: int = 0, digest: str = "") -> Staged:
        """Its rows are numbered on from `after`."""
        pieces = [Piece(self.path, after + 1, rows)] if (rows := self.count()) else []
        return Staged(self.shape, pieces, 0, 0, {0: digest})
