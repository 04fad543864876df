"""The last steps of a run: the history, the alerts, and the published results."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from liftwatch.analysis.decision.alerts import review
from liftwatch.flows.ingest import Intake
from liftwatch.flows.requests import Request, RunResult, utc_now
from liftwatch.flows.staleness import stale_for
from liftwatch.flows.update import Update
from liftwatch.storage import layout
from liftwatch.storage.database import Connection, Row, transaction
from liftwatch.storage.results.publish import publish
from liftwatch.storage.settings.definition import Definition
from liftwatch.storage.state import experiments, looks, runs
from liftwatch.storage.state.open_looks import Reached, read_open_looks
from liftwatch.storage.store import open_store


def record_updates(folder: Path, intake: Intake, updates: list[Update]) -> RunResult:
    alerts = _record_all(folder, intake, updates) if updates or intake.turning_stale else []
    failed = [f"{update.experiment}: {update.problem}" for update in updates if update.problem]
    return RunResult(
        run=intake.run,
        files=intake.files,
        rows=intake.rows,
        updated={update.experiment: update.looked.change for update in updates if update.looked},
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
        publish(con, folder)


def _record_all(folder: Path, intake: Intake, updates: list[Update]) -> list[Row]:
    """One transaction, so that a look is never stored without its alerts."""
    looked, now = {each.experiment: each.looked for each in updates if each.looked}, utc_now()
    failed = {each.experiment: each.problem for each in updates if each.problem}
    with open_store(folder) as con:
        entries = experiments.entries(con)
        with transaction(con):
            looks.save(con, intake.run, list(looked.values()))
            for name, problem in failed.items():
                experiments.amend(con, entries[name], problem=problem)
            for name, each in looked.items():
                entries[name] |= {"stamp": each.stamp, "updated_run": intake.run, "problem": None}
            names = [name for name in [*looked, *intake.turning_stale] if name not in failed]
            found = read_open_looks(con, list(dict.fromkeys(names)))
            _note_progress(con, intake.run, entries, found, now)
            _raise_alerts(con, intake, entries, found, now)
        return runs.alerts_of_run(con, intake.run)


def _note_progress(
    con: Connection, run: int, entries: dict[str, Row], found: Mapping[str, Reached], now: datetime
) -> None:
    added = {name: each.rows_seen - entries[name]["rows_seen"] for name, each in found.items()}
    # A file that is replaced by one of as many rows shows only in what they add up to.
    revised = runs.with_other_counts(con, [name for name, rows in added.items() if not rows])
    moved = [name for name, each in found.items() if each.digest != entries[name]["open_look"]]
    runs.add_history(con, run, [name for name in moved if not entries[name]["what_if_of"]])
    for name, each in found.items():
        entries[name] |= {"rows_seen": each.rows_seen, "open_look": each.digest}
        if added[name] > 0 or name in revised:
            entries[name]["last_rows_at"] = now
    experiments.save_progress(con, [entries[name] for name in found])


def _raise_alerts(
    con: Connection,
    intake: Intake,
    entries: Mapping[str, Row],
    found: Mapping[str, Reached],
    now: datetime,
) -> None:
    standing = runs.standing_alerts(con)
    for name, (look, *_) in found.items():
        if not (entry := entries[name])["what_if_of"]:
            own, latest = standing.get(name, []), Definition.from_text(name, entry["definition"])
            drafts, ended = review(look, own, stale_for(entry, latest, own, now))
            runs.end_alerts(con, ended)
            for draft in drafts:
                runs.raise_alert(con, intake.run, look, draft, intake.audiences, now)
