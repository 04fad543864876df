"""A polars, pandas or Arrow frame that a program hands in. The same frame twice counts once."""

from collections.abc import Iterator
from pathlib import Path

import duckdb

from liftwatch.analysis.errors import UsageError
from liftwatch.storage.formats.staging import stage_table
from liftwatch.storage.sources import records
from liftwatch.storage.sources.contract import Batch, Delivery, Reader


class Frame(Reader):
    def look(self) -> None:
        self.has_news = True

    def deliveries(self, scratch: Path, ids: Iterator[int]) -> Iterator[Delivery]:
        try:
            staged = stage_table(self.con, self.handed, f"frame_{(id := next(ids))}")
        except (duckdb.InvalidInputException, duckdb.NotImplementedException, TypeError) as error:
            raise UsageError(
                f"this {type(self.handed).__name__} cannot be read as a table; give a polars, "
                f"pandas or Arrow frame. {str(error).splitlines()[0]}"
            ) from None
        if staged.digest not in dict(records.known_digests(self.con, self.rules.name)):
            yield Delivery([Batch(id, f"frame {id}", records.NO_FILE, staged)])
