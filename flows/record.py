"""The last steps of a run: the history, the alerts, and the published results."""

from pathlib import Path

from liftwatch.analysis.decision.alerts import Standing, review
from liftwatch.flows.ingest import Intake
from liftwatch.flows.requests import RunResult, utc_now
from liftwatch.flows.staleness import stale_for
from liftwatch.flows.update import Update
from liftwatch.storage.database import Connection, Row, open_store, transaction
from liftwatch.storage.results.publish import publish
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.state import experiments, runs


def record_updates(folder: Path, intake: Intake, updates: list[Update]) -> RunResult:
    alerts = _record_all(folder, intake, updates) if updates or intake.turning_stale else []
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
        runs.end_run(con, result.run, list(result.updated), result.problems, utc_now())
        publish(con, folder)


def _record_all(folder: Path, intake: Intake, updates: list[Update]) -> list[Row]:
    by_name = {update.experiment: update for update in updates}
    with open_store(folder) as con:
        entries, standing = experiments.entries(con), runs.standing_alerts(con)
        for name in dict.fromkeys([*by_name, *intake.turning_stale]):
            entry, update = entries[name], by_name.get(name)
            if update and update.problem:
                experiments.amend(con, entry, problem=update.problem)
            else:
                _record(con, folder, intake, entry, standing.get(name, []), updated=bool(update))
        return runs.alerts_of_run(con, intake.run)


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
    with runs.reading_experiment(con, folder, name) as summary, transaction(con):
        look, seen = runs.open_look(con, name), runs.rows_seen(con)
        news: Row = {"rows_seen": seen, "open_look": runs.open_look_digest(con)}
        if seen > entry["rows_seen"]:
            news["last_rows_at"] = now
        if updated:
            news |= {"stamp": summary["stamp"], "updated_run": intake.run, "problem": None}
        experiments.amend(con, entry, **news)
        if entry["what_if_of"]:
            return
        if news["open_look"] != entry["open_look"]:
            runs.add_history(con, intake.run, name, look.look["look"])
        design = Definition.from_text(name, summary["definition"]).experiment.design
        latest = Definition.from_text(name, entry["definition"])
        silence = stale_for(entry | news, latest, standing, now)
        drafts, ended = review(design, look, standing, silence)
        runs.end_alerts(con, ended)
        for draft in drafts:
            runs.raise_alert(con, intake.run, look, draft, intake.audiences, now)
