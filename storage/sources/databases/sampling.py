"""A look into a database that no source names yet. Both functions raise `Refused`.

A URL may hold `${VAR}`, and a file's path in it is relative to `folder`.
"""

from pathlib import Path

from liftwatch.storage.settings.tables import Source
from liftwatch.storage.sources.databases.asking import ask, session_for, tables_of
from liftwatch.storage.sources.databases.session import Question, Table


def list_tables(url: str, folder: Path) -> list[Table]:
    """The tables and views that the user may read, those of the default schema first."""
    tables = tables_of(session_for(url, folder, Source().timeout))
    return sorted(tables, key=lambda table: (table.schema or "", table.name))


def write_sample(url: str, folder: Path, query: str, path: Path, rows: int) -> None:
    """The first `rows` rows of a query, such as a table's, as the Parquet file `path`."""
    ask(session_for(url, folder, Source().timeout), Question(query, limit=rows), path)
