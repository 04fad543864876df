"""The last steps of a run: the history, the alerts, and the published results."""

from pathlib import Path

from liftwatch.analysis.decision.alerts import Standing, review
from liftwatch.flows.ingest import Intake
from liftwatch.flows.requests import Request, RunResult, utc_now
from liftwatch.flows.staleness import stale_for
from liftwatch.flows.update import Update
from liftwatch.storage import layout
from liftwatch.storage.database import Connection, Row, open_store, transaction
from liftwatch.storage.lock import notice_restore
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


def publish_refusal(folder: Path, request: Request) -> None:
    """Marks the results as out of date. They quote no mistake, as others may read them."""
    if not (layout.store_file(folder).exists() and layout.results_file(folder).exists()):
        return
    problem, now = "liftwatch.toml has a mistake, which `liftwatch check` names.", utc_now()
    with open_store(folder) as con:
        with transaction(con):
            experiments.mark_out_of_date(con, problem)
            runs.begin_run(con, run := runs.next_run(con), request.command, now, 0, 0)
            runs.end_run(con, run, [], [problem], now)
        notice_restore(con, folder, run)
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
        look = runs.open_look(con, Definition.from_text(name, summary["definition"]))
        news = runs.progress(con)
        added = news["rows_seen"] - entry["rows_seen"]
        # A file that is replaced by one of as many rows shows only in what they add up to.
        if added > 0 or (added == 0 and runs.has_other_counts(con, look, summary["fingerprint"])):
            news["last_rows_at"] = now
        if updated:
            news |= {"stamp": summary["stamp"], "updated_run": intake.run, "problem": None}
        experiments.amend(con, entry, **news)
        if entry["what_if_of"]:
            return
        if news["open_look"] != entry["open_look"]:
            runs.add_history(con, intake.run, look)
        latest = Definition.from_text(name, entry["definition"])
        silence = stale_for(entry | news, latest, standing, now)
        drafts, ended = review(look, standing, silence)
        runs.end_alerts(con, ended)
        for draft in drafts:
            runs.raise_alert(con, intake.run, look, draft, intake.audiences, now)
