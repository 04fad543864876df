"""A DuckDB file, as dbt leaves it. A reader locks writers out, so it is held only briefly."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from liftwatch.storage.database import SETTINGS, Connection, identifier, literal, run
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.sources.databases.session import Answer, Question, Session, Table, listed

_LOCK_SECONDS = 60

_TABLES = """
    select nullif(table_schema, current_schema()), table_name from information_schema.tables
    where table_catalog = current_database()
"""


class DuckDBFile(Session):
    def write(self, question: Question, path: Path) -> Answer:
        with self._opened() as con:
            run(con, f"set temp_directory = {literal(path.with_suffix('.spill'))}")
            answer = con.sql(question.sql)
            selected = [
                # Parquet would make a float of it.
                f"#{place + 1}{'::varchar' * ('hugeint' in answer.types[place].id)} "
                f"as {identifier(name)}"
                for place, name in question.kept(answer.columns).items()
            ]
            kept = f"select {', '.join(selected)} from ({question.sql})"
            run(con, f"copy ({kept}) to {literal(path)} (format parquet, use_tmp_file false)")
            return Answer(answer.columns)

    def tables(self) -> list[Table]:
        with self._opened() as con:
            keywords = "select keyword_name from duckdb_keywords() where keyword_category <> ?"
            taken = {word for (word,) in run(con, keywords, ["unreserved"])}
            found = run(con, _TABLES)

        def in_sql(name: str) -> str:
            return name if name.isidentifier() and name.lower() not in taken else identifier(name)

        return listed((schema, name, in_sql(schema or ""), in_sql(name)) for schema, name in found)

    @contextmanager
    def _opened(self) -> Iterator[Connection]:
        with self._connect() as con:
            self.cancel = con.interrupt
            run(con, "set TimeZone = 'UTC'; set enable_progress_bar = false")
            run(con, f"set file_search_path = {literal(self.folder)}")  # for views over files
            yield con

    def _connect(self) -> Connection:
        if not self.address.file.is_file():
            raise Refused(f"there is no file {self.address.file}.")
        config = SETTINGS | {"memory_limit": os.environ.get("LIFTWATCH_MEMORY", "2GB")}
        patience = min(_LOCK_SECONDS, self.seconds / 2)
        deadline = time.monotonic() + patience
        while True:
            try:
                return duckdb.connect(self.address.file, read_only=True, config=config)
            except duckdb.IOException as error:
                if "Could not set lock" not in str(error):
                    raise
            if time.monotonic() > deadline:
                raise Refused(
                    f"another program, such as dbt, has kept {self.address.file.name} locked for "
                    f"{patience:g} s. Nothing is lost; a later run will read it."
                )
            time.sleep(0.2)
