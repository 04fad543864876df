"""The last steps of a run: the history, the alerts, and the published results."""

from datetime import datetime, timedelta
from pathlib import Path

from liftwatch.analysis.alerts import Standing, review
from liftwatch.flows.intake import Intake
from liftwatch.flows.requests import RunResult, utc_now
from liftwatch.flows.updating import Update
from liftwatch.storage import ledger, registry
from liftwatch.storage.database import Connection, Row, open_store, transaction
from liftwatch.storage.definition import Definition
from liftwatch.storage.results.publish import publish


def record_updates(folder: Path, intake: Intake, updates: list[Update]) -> RunResult:
    by_name = {update.experiment: update for update in updates}
    with open_store(folder) as con:
        entries, standing = registry.entries(con), ledger.standing_alerts(con)
        for name in intake.watched:
            entry, update = entries[name], by_name.get(name)
            if update and update.problem:
                registry.amend(con, entry, problem=update.problem)
            elif update or _turns_stale(entry, standing.get(name, [])):
                _record(con, folder, intake, entry, standing.get(name, []), updated=bool(update))
        alerts = ledger.alerts_of_run(con, intake.run)
    failed = [f"{update.experiment}: {update.problem}" for update in updates if update.problem]
    return RunResult(
        run=intake.run,
        files=intake.files,
        rows=intake.rows,
        updated={update.experiment: update.change for update in updates if not update.problem},
        alerts=alerts,
        problems=[*intake.problems, *failed],
        misconfigured=any(update.misconfigured for update in updates),
    )


def publish_results(folder: Path, result: RunResult) -> None:
    with open_store(folder) as con:
        ledger.end_run(con, result.run, list(result.updated), result.problems, utc_now())
        publish(con, folder)


def _record(
    con: Connection,
    folder: Path,
    intake: Intake,
    entry: Row,
    standing: list[Standing],
    *,
    updated: bool,
) -> None:
    """One transaction, so that a look is never marked as seen without its alerts."""
    name, now = entry["experiment"], utc_now()
    with ledger.reading_experiment(con, folder, name) as summary, transaction(con):
        look, seen = ledger.open_look(con, name), ledger.rows_seen(con)
        news: Row = {"rows_seen": seen, "open_look": ledger.open_look_digest(con)}
        if seen > entry["rows_seen"]:
            news["last_rows_at"] = now
        if updated:
            news |= {"stamp": summary["stamp"], "updated_run": intake.run, "problem": None}
        registry.amend(con, entry, **news)
        if entry["what_if_of"]:
            return
        if news["open_look"] != entry["open_look"]:
            ledger.add_history(con, intake.run, name, look.look["look"])
        design = Definition.from_text(name, summary["definition"]).experiment.design
        drafts, ended = review(design, look, standing, _stale_for(entry | news, now))
        ledger.end_alerts(con, ended)
        for draft in drafts:
            ledger.raise_alert(con, intake.run, look, draft, intake.audiences, now)


def _turns_stale(entry: Row, standing: list[Standing]) -> bool:
    """Whether the clock alone has begun or ended a `stale` alert."""
    is_stale = _stale_for(entry, utc_now()) is not None
    return is_stale != any(alert.kind == "stale" for alert in standing)


def _stale_for(entry: Row, now: datetime) -> timedelta | None:
    definition = Definition.from_text(entry["experiment"], entry["definition"])
    start, end = definition.span
    if entry["what_if_of"] or (end and now > end):
        return None
    silence: timedelta = now - max(entry["last_rows_at"], start or datetime.min)
    return silence if silence >= definition.experiment.stale_after else None
