"""Postgres through ADBC, which turns a binary COPY into Arrow as it arrives."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from liftwatch.storage.database import identifier
from liftwatch.storage.sources.databases.session import (
    Answer,
    Question,
    Session,
    Table,
    listed,
    parquet_writer,
)

_CONNECT_SECONDS = 15
_BATCH_BYTES = 4 << 20

# The driver gives `money` in cents, `inet` as bytes and `infinity` as a date BC. So only these
# types come as they are, and the server spells the rest.
_PLAIN = ("bool", "int2", "int4", "int8", "float4", "float8", "text", "varchar", "bytea")
_SELECTED = {
    **dict.fromkeys(_PLAIN, "{0}"),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), "case when isfinite({0}) then {0} end"),
    **dict.fromkeys(("numeric", "uuid"), "{0}::text"),
    "money": "{0}::numeric::text",
}
_AS_PRINTED = "nullif(concat({0}), '')"

_TABLES = """
    select nullif(nspname, current_schema())::text, relname::text,
        quote_ident(nspname), quote_ident(relname)
    from pg_class join pg_namespace on pg_namespace.oid = relnamespace
    where relkind in ('r', 'p', 'v', 'm', 'f') and not relispartition
        and nspname !~ '^(pg_|information_schema$)'
        and has_schema_privilege(relnamespace, 'usage')
        and has_table_privilege(pg_class.oid, 'select')
"""


class Postgres(Session):
    needs = ("adbc_driver_postgresql", "postgres")

    def write(self, question: Question, path: Path) -> Answer:
        import pyarrow as pa

        with self._statement() as statement:
            statement.set_sql_query(question.sql)
            fields = pa.schema(statement.execute_schema())  # planned, not run
            kept = question.kept(fields.names)
            selected = [
                _SELECTED.get(kind, _AS_PRINTED).format(f"c{place}")
                for place in kept
                for kind in [fields[place].metadata[b"POSTGRESQL:type"].decode()]
            ]
            places = ", ".join(identifier(f"c{place}") for place in range(len(fields)))
            batches = _batches(
                statement,
                f"select now(), {', '.join(selected)} from ({question.sql}) as answer ({places})",
            )
            schema = pa.schema(zip(kept.values(), batches.schema.types[1:], strict=True))
            clock = None
            with parquet_writer(path, schema) as file:
                for batch in filter(len, batches):
                    clock = clock or batch[0][0].cast(pa.timestamp("us")).as_py()
                    file.write_batch(pa.record_batch(batch.columns[1:], schema=schema))
        return Answer(fields.names, clock)

    def tables(self) -> list[Table]:
        with self._statement() as statement:
            columns = _batches(statement, _TABLES).read_all().columns
        return listed(zip(*(column.to_pylist() for column in columns), strict=True))

    def cause(self, error: Exception) -> str:
        driver_says = r"^([A-Z_]+: )?(\[libpq\] )?([^:]*: (?=ERROR|FATAL|connection))?"
        return re.sub(driver_says, "", str(error))

    @contextmanager
    def _statement(self) -> Iterator[Any]:
        """Below the driver's DB-API, which would import pandas and polars."""
        from adbc_driver_manager import AdbcConnection, AdbcStatement
        from adbc_driver_postgresql import StatementOptions, connect

        server, _, options = self.address.url.partition("?")
        # Of an option that is given twice, the last holds.
        ours = f"connect_timeout={_CONNECT_SECONDS}&fallback_application_name=liftwatch"
        with (
            connect(f"{server}?{ours}{options and '&' + options}") as database,
            AdbcConnection(database) as connection,
        ):
            # A setting of the session would be refused by a pooler, or passed on to others.
            connection.set_autocommit(False)
            with AdbcStatement(connection) as statement:
                self.cancel = connection.cancel
                statement.set_options(
                    **{StatementOptions.BATCH_SIZE_HINT_BYTES.value: _BATCH_BYTES}
                )
                statement.set_sql_query("set transaction read only")
                statement.execute_update()
                yield statement


def _batches(statement: Any, query: str) -> Any:
    import pyarrow as pa

    statement.set_sql_query(query)
    stream, _ = statement.execute_query()
    return pa.RecordBatchReader.from_stream(stream)
