"""Puts a question to a database, and turns whatever goes wrong into a refusal without secrets."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from threading import Thread
from typing import TypeVar

from liftwatch.storage.extras import missing_extra
from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.sources.databases.addresses import address_of
from liftwatch.storage.sources.databases.alchemy import Alchemy
from liftwatch.storage.sources.databases.duckdb_file import DuckDBFile
from liftwatch.storage.sources.databases.postgres import Postgres
from liftwatch.storage.sources.databases.session import Answer, Question, Session, Table

T = TypeVar("T")

_SESSIONS = {"postgres": Postgres, "postgresql": Postgres, "duckdb": DuckDBFile}
_CANCEL_SECONDS = 1


def session_for(url: str, folder: Path, timeout: timedelta) -> Session:
    address = address_of(url, folder)
    kind = _SESSIONS.get(address.scheme, Alchemy)
    if kind.needs and (missing := missing_extra(*kind.needs)):
        raise Refused(f"{address.scheme}:// {missing}.")
    return kind(address, folder, timeout.total_seconds())


def ask(session: Session, question: Question, path: Path) -> Answer:
    """Writes the rows to the Parquet file `path`."""
    path.touch()
    return _watched(session, lambda: session.write(question, path), lambda: path.stat().st_size)


def tables_of(session: Session) -> list[Table]:
    return _watched(session, session.tables, lambda: 0)


def _watched(session: Session, work: Callable[[], T], progress: Callable[[], int]) -> T:
    """In a thread that can be left behind: no driver's own timeout covers a frozen server."""
    results: list[T] = []
    failures: list[Exception] = []

    def attempt() -> None:
        try:
            results.append(work())
        except Exception as error:
            failures.append(error)

    def cancel() -> None:
        with suppress(Exception):
            session.cancel()

    (worker := Thread(target=attempt, daemon=True)).start()
    reached, since = 0, time.monotonic()
    try:
        while worker.is_alive():
            if reached != (reached := progress()):
                since = time.monotonic()
            elif time.monotonic() - since > session.seconds:
                raise Refused(
                    f"the database sent no rows for {session.seconds:g} s. Nothing is lost. If "
                    "the query needs longer, raise the source's `timeout`."
                )
            worker.join(0.1)
    except BaseException:
        Thread(target=cancel, daemon=True).start()
        worker.join(_CANCEL_SECONDS)
        raise
    if results:
        return results[0]
    [error] = failures
    if isinstance(error, Refused):
        raise Refused(session.address.without_secrets(str(error)))
    cause = session.address.without_secrets(session.cause(error)).strip() or type(error).__name__
    raise Refused(
        f"the database could not be read ({' '.join(cause.splitlines()[0].split())}). Nothing is "
        "lost; the next run tries again."
    )
