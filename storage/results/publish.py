"""Writes `results.duckdb`: a copy of the last one is brought up to date, then renamed over it.

So a reader never sees half a run, never holds a lock that a run needs, and keeps its snapshot.
"""

import hashlib
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

import duckdb

from liftwatch.storage import layout
from liftwatch.storage.database import (
    Connection,
    attach,
    format_text,
    literal,
    run,
    scalar,
    transaction,
)
from liftwatch.storage.results.comments import COMMENTS
from liftwatch.storage.results.views import SCHEMA, VIEWS, Copied, tables
from liftwatch.storage.state.looks import at_least, delete_from

_OLDEST_CLIENT = "storage_version 'v1.4.0', block_size 65536"
_OF_EXPERIMENTS = tables(Copied.BY_EXPERIMENT)

_empty_files: dict[str, bytes] = {}
"""By edition. Making one takes as long as all the rest of a small project's publishing."""


def publish(con: Connection, folder: Path) -> None:
    target = layout.results_file(folder)
    draft = target.with_name(f".{target.name}.new")
    try:
        _open_draft(con, target, draft)
        with transaction(con):
            _copy_experiments(con)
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
    _release(target)
    draft.replace(target)


def _open_draft(con: Connection, target: Path, draft: Path) -> None:
    """The last results if they can be built on. It is all derived, so else an empty file."""
    made_from = SCHEMA, COMMENTS, format_text("store"), run(con, "from store.erasures")
    edition = hashlib.sha256(repr(made_from).encode()).hexdigest()
    _remove(draft)
    with suppress(FileNotFoundError, duckdb.Error):
        shutil.copyfile(target, draft)
        _use(con, draft)
        if run(con, "from stored.edition") == [(edition,)] and _matches_store(con):
            return
    run(con, "use store; detach database if exists results")
    _remove(draft)
    if edition not in _empty_files:
        _empty_files[edition] = _create(con, draft, edition)
    draft.write_bytes(_empty_files[edition])
    _use(con, draft)


def _use(con: Connection, draft: Path) -> None:
    attach(con, draft, "results", _OLDEST_CLIENT)
    run(con, "use results")


def _matches_store(con: Connection) -> bool:
    """False if the store is another one, or was put back to an earlier state since."""
    return not run(
        con, "select run, started_at from stored.runs except select run, started_at from store.runs"
    )


def _create(con: Connection, draft: Path, edition: str) -> bytes:
    _use(con, draft)
    with transaction(con):
        run(con, f"create schema stored; create table stored.edition as select '{edition}' as id")
        for name, query in tables(*Copied).items():
            columns = "* exclude (run)" if name in _OF_EXPERIMENTS else "*"
            run(con, f"create table stored.{name} as select {columns} from ({query}) limit 0")
        for name, each in VIEWS.items():
            run(con, f"create view {name} as {each.view or f'from stored.{name}'}")
            run(con, f"comment on view {name} is {literal(each.about)}")
            for column in con.view(name).columns:
                comment = each.comments.get(column) or COMMENTS.get(column, "")
                run(con, f"comment on column {name}.{column} is {literal(comment)}")
    run(con, "checkpoint results; use store; detach results")
    return draft.read_bytes()


def _copy_experiments(con: Connection) -> None:
    outdated = run(
        con,
        """
        select experiment, coalesce(before.updated_run + 1, 0), now.updated_run is not null
        from (from store.experiments where listed) as now
        full join stored.experiments as before using (experiment)
        where now.updated_run is distinct from before.updated_run
        """,
    )
    first_looks = {name: 1 for name, *_ in outdated}
    unseen = {name: first_run for name, first_run, is_wanted in outdated if is_wanted}
    new = at_least("run", unseen) if unseen else "false"
    first_looks |= run(con, f"select experiment, min(look) from store.looks where {new} group by 1")
    delete_from(con, "stored", first_looks, _OF_EXPERIMENTS)
    for table, query in _OF_EXPERIMENTS.items() if unseen else ():
        run(con, f"insert into stored.{table} select * exclude (run) from ({query}) where {new}")


def _copy_record(con: Connection) -> None:
    for table, query in tables(Copied.BY_RUN).items():
        last = scalar(con, f"select coalesce(max(run), 0) from stored.{table}")
        run(con, f"insert into stored.{table} from ({query}) where run > {last}")
    for table, query in tables(Copied.WHOLE).items():
        run(con, f"create or replace table stored.{table} as {query}")


def _remove(path: Path) -> None:
    _release(path)
    path.unlink(missing_ok=True)


def _release(path: Path) -> None:
    """Readies a file to be replaced or deleted, which Windows refuses while it is read-only."""
    with suppress(FileNotFoundError, PermissionError):  # it may be another user's
        path.chmod(path.stat().st_mode | stat.S_IWUSR)
    path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
