"""Any other database, through SQLAlchemy. Values become text one by one: SQLite's have no type."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.sources.databases.session import (
    Answer,
    Question,
    Session,
    Table,
    listed,
    parquet_writer,
)

_ROWS_AT_ONCE = 20_000
_HAVE_READ_ONLY_TRANSACTIONS = ("mariadb", "mysql", "oracle", "postgresql")
_OWN_SCHEMAS = ("information_schema", "mysql", "performance_schema", "sys")


class Alchemy(Session):
    needs = ("sqlalchemy", "sql")

    def write(self, question: Question, path: Path) -> Answer:
        import pyarrow as pa

        with self._connected() as connection:
            result = connection.execution_options(stream_results=True).execute(_select(question))
            *names, _ = result.keys()
            kept, clock, types = question.kept(names), None, set[str]()
            cursors = [place for place in kept if question.is_cursor(names[place])]
            schema = pa.schema((name, pa.string()) for name in kept.values())
            with parquet_writer(path, schema) as file:
                for rows in result.partitions(_ROWS_AT_ONCE):
                    columns, clock = list(zip(*rows, strict=True)), rows[0][-1]
                    types.update(_type_of(v) for c in cursors for v in columns[c] if v is not None)
                    texts = [list(map(_text, columns[place])) for place in kept]
                    file.write_batch(pa.record_batch(texts, schema=schema))
        return Answer(names, clock, " and ".join(sorted(types)) or None)

    def tables(self) -> list[Table]:
        from sqlalchemy import inspect

        with self._connected() as connection:
            catalogue, quote = inspect(connection), connection.dialect.identifier_preparer.quote
            usual = catalogue.default_schema_name or "main"  # SQLite's
            return listed(
                (None if schema == usual else schema, name, quote(schema), quote(name))
                for schema in catalogue.get_schema_names()
                if schema.lower() not in _OWN_SCHEMAS
                for name in [*catalogue.get_table_names(schema), *catalogue.get_view_names(schema)]
            )

    def cause(self, error: Exception) -> str:
        drivers = getattr(error, "orig", None)  # without the statement, which SQLAlchemy adds
        return " ".join(map(str, drivers.args)) if drivers else str(error)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        """Its transaction is never committed."""
        import sqlalchemy as sa

        url = sa.make_url(self.address.url)
        if url.get_backend_name() == "sqlite":
            if not self.address.file.is_file():
                raise Refused(f"there is no file {self.address.file}.")
            url = url.set(database=self.address.file.resolve().as_uri())
            url = url.update_query_dict({"mode": "ro", "uri": "true"})
        try:
            engine = sa.create_engine(url, poolclass=sa.NullPool, pool_logging_name="liftwatch")
        except (ImportError, sa.exc.NoSuchModuleError) as error:
            raise Refused(
                f"SQLAlchemy has no driver for {self.address.scheme}:// ({error}). Install one and "
                "name it in the URL, as `pip install pymysql` for mysql+pymysql://."
            ) from None
        engine.pool.logger.disabled = True  # type: ignore[union-attr]  # it logs tracebacks
        with engine.connect() as connection:
            driver = connection.connection.dbapi_connection
            self.cancel = getattr(driver, "interrupt", getattr(driver, "cancel", self.cancel))
            if engine.dialect.name in _HAVE_READ_ONLY_TRANSACTIONS:
                connection.exec_driver_sql("set transaction read only")
            yield connection


def _select(question: Question) -> Any:
    import sqlalchemy as sa

    # A colon would mark a parameter.
    answer = sa.text(question.statement.replace(":", r"\:")).columns().subquery("answer")
    clock = sa.func.current_timestamp().label("liftwatch_clock")
    select: Any = sa.select(sa.text("answer.*"), clock).select_from(answer)
    if question.cursor and question.floor is not None:
        cursor: Any = sa.column(question.cursor)
        select = select.where((cursor >= question.floor) | cursor.is_(None))
    return select.limit(question.limit)


def _type_of(value: object) -> str:
    match value:
        case datetime():
            return "timestamp with time zone" if value.tzinfo else "timestamp"
        case date():
            return "date"
        case str():
            return "varchar"
        case int() | Decimal() if str(value).lstrip("-").isdigit():
            return "bigint"
    return type(value).__name__.lower()


def _text(value: Any) -> str | None:
    """As `formats/typed.py` spells it."""
    match value:
        case None | str():
            return value
        case bool():
            return str(value).lower()
        case float() | Decimal():
            is_whole = abs(float(value)) < 1e37 and value == int(value)  # neither for NaN
            return str(int(value)) if is_whole else format(value, "f" * isinstance(value, Decimal))
        case datetime() if value.tzinfo:
            return f"{value.astimezone(UTC).replace(tzinfo=None)}Z"
        case bytes() | bytearray() | memoryview():
            try:
                return bytes(value).decode()
            except UnicodeError:
                return bytes(value).hex()
        case dict() | list():
            return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)
