"""Changes that a person asks for between runs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from liftwatch.analysis.errors import LiftwatchError, UsageError, nearest
from liftwatch.flows.ingest import define
from liftwatch.flows.requests import RunResult, utc_now
from liftwatch.storage.database import transaction
from liftwatch.storage.events.ingest import ingest
from liftwatch.storage.events.rules import Rules
from liftwatch.storage.lock import locked_store
from liftwatch.storage.removal import erasure, withdrawal
from liftwatch.storage.results.publish import publish
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.settings.project_file import parse_settings, read_document
from liftwatch.storage.sources.kinds import kind_of
from liftwatch.storage.state import experiments as registry
from liftwatch.storage.state import runs

log = logging.getLogger("liftwatch")


def conclude(
    folder: Path, name: str, shipped: str | None, note: str | None, *, undo: bool = False
) -> None:
    """Freezes an experiment's looks and ends its alerts. What is None stays as recorded."""
    if undo and (shipped or note):
        raise UsageError("reopening forgets what was shipped, and the note; give neither.")
    with locked_store(folder) as con:
        entry = registry.entry_of(con, name)
        if entry["what_if_of"]:
            raise UsageError(f'"{name}" is a what-if; conclude "{entry["what_if_of"]}".')
        arms = Definition.from_text(name, entry["definition"]).experiment.arms
        if shipped is not None and shipped not in arms:
            raise UsageError(f'"{name}" has no arm "{shipped}". {nearest(shipped, arms)}')
        with transaction(con):
            if undo:
                forgotten = dict.fromkeys(("concluded_at", "stamp", "shipped", "note"))
                registry.amend(con, entry, **forgotten, last_rows_at=utc_now())
            elif entry["stamp"] is None:
                raise UsageError(f'"{name}" has no looks to keep yet; start with `liftwatch run`.')
            else:
                registry.amend(
                    con,
                    entry,
                    concluded_at=entry["concluded_at"] or utc_now(),
                    shipped=shipped or entry["shipped"],
                    note=entry["note"] if note is None else note,
                )
                standing = runs.standing_alerts(con).get(name, [])
                runs.end_alerts(con, [alert.id for alert in standing])
        publish(con, folder)


def forget(folder: Path, what_if: str) -> None:
    with locked_store(folder) as con:
        known = registry.what_ifs(con)
        if what_if not in known:
            raise UsageError(f'there is no what-if "{what_if}". {nearest(what_if, known)}')
        registry.forget(con, what_if)
        publish(con, folder)


def withdraw(folder: Path, file: str, *, undo: bool = False) -> list[str]:
    """Takes back a file's rows. The looks follow in the next run."""
    with locked_store(folder) as con:
        return withdrawal.withdraw(con, folder, file, undo=undo)


def erase(folder: Path, units: Sequence[str], kind: erasure.Kind | None) -> erasure.Erased:
    """The looks follow in the next run."""
    if not units:
        raise UsageError("name the units to erase.")
    with locked_store(folder) as con:
        return erasure.erase(con, folder, units, kind, utc_now())


def with_leftovers(result: RunResult, erased: erasure.Erased) -> RunResult:
    """The run after an erasure has failed in part if the ids are still somewhere."""
    for sentence in erased.elsewhere:
        log.error("%s", sentence)
    return replace(result, problems=[*result.problems, *erased.elsewhere])


def add_frame(folder: Path, source: str, frame: Any) -> int:
    """Loads a frame into a source, and gives its rows. The looks follow in the next run."""
    if frame is None:
        raise UsageError("None cannot be read as a table; give a polars, pandas or Arrow frame.")
    document = read_document(folder)
    settings = parse_settings(folder, document)
    if source not in settings.sources:
        raise UsageError(f'there is no source "{source}". {nearest(source, settings.sources)}')
    with locked_store(folder) as con:
        definitions, _ = define(folder, settings, document, registry.what_ifs(con))
        experiments = [definition.experiment for definition in definitions.values()]
        rules = Rules(source, settings.sources[source], experiments, utc_now())
        reader = kind_of(rules.source, frame)(con, folder, rules, runs.next_run(con), frame)
        loaded = ingest(con, folder, [reader])
    if loaded.problems:
        raise LiftwatchError("\n".join(loaded.problems))
    return loaded.rows
