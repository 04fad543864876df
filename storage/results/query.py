"""Reads `results.duckdb`. A query can neither write nor reach any other file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from liftwatch.analysis.errors import LiftwatchError, UsageError, nearest
from liftwatch.storage import layout
from liftwatch.storage.database import (
    Connection,
    Parameters,
    Row,
    attach,
    identifier,
    memory_database,
    rows,
    run,
)

if TYPE_CHECKING:
    import polars as pl

MAX_SECONDS = 600

# A sum of integers is 128 bits wide and would arrive as a decimal; an interval would not arrive.
_FOR_POLARS = {"HUGEINT": "{}::bigint", "INTERVAL": "epoch_us({})"}
_MISTAKES = (duckdb.ProgrammingError, duckdb.DataError, duckdb.PermissionException)


class Results:
    """One run's results. Later runs do not change what an open instance sees."""

    def __init__(self, con: Connection) -> None:
        self._con = con

    def rows(self, query: str, parameters: Parameters = None) -> list[Row]:
        return rows(self._con, self._checked(query), parameters)

    def frame(self, query: str, parameters: Parameters = None) -> "pl.DataFrame":
        import polars as pl

        relation = self._con.sql(self._checked(query), params=parameters)
        kinds = list(zip(relation.columns, map(str, relation.types), strict=True))
        columns = [
            f"{_FOR_POLARS.get(kind, '{}').format(f'#{position}')} as {identifier(name)}"
            for position, (name, kind) in enumerate(kinds, start=1)
        ]
        frame: pl.DataFrame = relation.project(", ".join(columns)).pl()
        return frame.cast({name: pl.Duration("us") for name, kind in kinds if kind == "INTERVAL"})

    def arrays(self, query: str) -> dict[str, Any]:
        return self._con.sql(self._checked(query)).fetchnumpy()

    def text(self, query: str) -> tuple[list[str], list[str], Iterator[tuple[str | None, ...]]]:
        """The names and types of the columns, and the rows with every value as text."""
        relation = self._con.sql(self._checked(query))
        as_text = relation.project("columns(*)::varchar")
        return relation.columns, [str(kind) for kind in relation.types], as_text.iter_rows()

    def json(self, query: str) -> Iterator[str]:
        """Each row as a JSON object."""
        relation = self._con.sql(self._checked(query)).set_alias("result")
        for (text,) in relation.project("to_json(result)").iter_rows():
            if "NaN" in text or "Infinity" in text:  # which JSON does not have
                text = json.dumps(json.loads(text, parse_constant=lambda _: None))
            yield text

    def experiments(self, name: str | None = None) -> list[Row]:
        """Rows of `experiments`: all of them, or the one that must have this name."""
        known = {row["experiment"]: row for row in self.rows("from experiments")}
        if name is not None and name not in known:
            raise UsageError(f'the results have no experiment "{name}". {nearest(name, known)}')
        return list(known.values()) if name is None else [known[name]]

    def _checked(self, query: str) -> str:
        kinds = [statement.type for statement in self._con.extract_statements(query)]
        if kinds == [duckdb.StatementType.MULTI]:
            # A PIVOT. It only reads if it can stand as a subquery.
            with suppress(duckdb.ParserException):
                self._con.extract_statements(f"from ({query.strip().rstrip(';')}\n)")
                return query
        if kinds != [duckdb.StatementType.SELECT]:
            raise UsageError("the results are read-only: give one query that only reads")
        return query


@contextmanager
def open_results(folder: Path) -> Iterator[Results]:
    path = layout.results_file(folder)
    if not path.exists():
        started = layout.project_file(folder).exists()
        remedy = "Start with `liftwatch run`." if started else "Name the folder with --project."
        raise UsageError(f"there are no results in {folder.resolve()} yet. {remedy}")
    try:
        with memory_database(spill_to="") as con:
            try:
                attach(con, path, "results")
            except duckdb.Error:  # a run was replacing the file at that instant
                attach(con, path, "results")
            run(
                con,
                f"""
                use results;
                set python_enable_replacements = false;
                set enable_external_access = false;
                set max_execution_time = {MAX_SECONDS * 1000};
                set lock_configuration = true
                """,
            )
            yield Results(con)
    except _MISTAKES as error:
        raise UsageError(str(error)) from None
    except duckdb.Error as error:
        raise LiftwatchError(str(error)) from None
