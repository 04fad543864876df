"""Writes `results.duckdb`: a copy of the last one is brought up to date, then renamed over it.

So a reader never sees half a run, never holds a lock that a run needs, and keeps its snapshot.
"""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

import duckdb

from liftwatch.storage import layout
from liftwatch.storage.database import (
    Connection,
    attach,
    attach_empty,
    literal,
    run,
    scalar,
    transaction,
)
from liftwatch.storage.results import comments
from liftwatch.storage.results.views import PER_EXPERIMENT, PER_LOOK, VIEWS, WHOLE
from liftwatch.storage.state.runs import reading_experiment

_OLDEST_CLIENT = "storage_version 'v1.4.0', block_size 65536"


def publish(con: Connection, folder: Path) -> None:
    target = layout.results_file(folder)
    draft = target.with_name(f".{target.name}.new")
    try:
        _open_draft(con, target, draft)
        _copy_experiments(con, folder)
        with transaction(con):
            _copy_record(con)
        run(con, "checkpoint results")
    except Exception:
        with suppress(OSError):
            _remove(draft)  # on a full disk, the store needs its room
        raise
    finally:
        run(con, "use store; detach database if exists results")
    with draft.open("rb+") as written:
        os.fsync(written.fileno())
    # Without write bits, no client can leave a log that the next file would choke on.
    draft.chmod(draft.stat().st_mode & 0o444)
    _log_of(target).unlink(missing_ok=True)
    draft.replace(target)


def _open_draft(con: Connection, target: Path, draft: Path) -> None:
    queries = repr(
        (PER_LOOK, PER_EXPERIMENT, WHOLE, VIEWS, run(con, "from store.identity, store.erasures"))
    )
    edition = hashlib.sha256(queries.encode()).hexdigest()
    _remove(draft)
    with suppress(FileNotFoundError, duckdb.Error):  # it is all derived, so start afresh
        shutil.copyfile(target, draft)
        attach(con, draft, "results", _OLDEST_CLIENT)
        run(con, "use results")
        if run(con, "from stored.edition") == [(edition,)] and _matches_store(con):
            return
    run(con, "use store; detach database if exists results")
    _remove(draft)
    attach(con, draft, "results", _OLDEST_CLIENT)
    run(con, "use results")
    _create(con, edition)


def _matches_store(con: Connection) -> bool:
    """False if the store was put back to an earlier state since."""
    return not run(
        con,
        """
        select run, started_at from stored.runs except select run, started_at from store.runs
        """,
    )


def _create(con: Connection, edition: str) -> None:
    attach_empty(con, "experiment")
    with transaction(con):
        run(con, f"create schema stored; create table stored.edition as select '{edition}' as id")
        run(con, "create table stored.history as from store.history limit 0")
        for table, query in (PER_LOOK | PER_EXPERIMENT).items():
            run(con, f"create table stored.{table} as select '' as experiment, * from ({query})")
        for table, query in WHOLE.items():
            run(con, f"create table stored.{table} as from ({query}) limit 0")
        for view, query in VIEWS.items():
            run(con, f"create view {view} as {query}")
            described = [
                f"comment on column {view}.{name} is {literal(comments.column_comment(view, name))}"
                for name, *_ in run(con, f"describe {view}")
            ]
            run(con, f"comment on view {view} is {literal(comments.VIEWS[view])}")
            run(con, ";".join(described))
    run(con, "detach experiment")


def _copy_experiments(con: Connection, folder: Path) -> None:
    outdated = run(
        con,
        """
        select experiment, now.updated_run is not null
        from (from store.experiments where listed) as now
        full join stored.experiments as before using (experiment)
        where now.updated_run is distinct from before.updated_run
        """,
    )
    for name, wanted in outdated:
        if wanted and layout.experiment_file(folder, name).exists():
            with reading_experiment(con, folder, name), transaction(con):
                _copy_experiment(con, literal(name))
        else:
            for table in PER_LOOK | PER_EXPERIMENT:
                run(con, f"delete from stored.{table} where experiment = ?", [name])


def _copy_experiment(con: Connection, name: str) -> None:
    first = scalar(
        con,
        f"""
        select min(look) from experiment.looks
        anti join (from stored.enrolment where experiment = {name}) using (written)
        """,
    )
    for table, query in (PER_LOOK | PER_EXPERIMENT).items():
        rows = f"look >= {first or 'null'}" if table in PER_LOOK else "true"
        run(con, f"delete from stored.{table} where experiment = {name} and {rows}")
        run(con, f"insert into stored.{table} select {name}, * from ({query}) where {rows}")


def _copy_record(con: Connection) -> None:
    last = scalar(con, "select coalesce(max(run), 0) from stored.history")
    run(con, f"insert into stored.history from store.history where run > {last}")
    for table, query in WHOLE.items():
        run(con, f"create or replace table stored.{table} as {query}")


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    _log_of(path).unlink(missing_ok=True)


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.wal")
