"""Brings one experiment's looks up to date: totals, then estimates and verdicts."""

from pathlib import Path

from liftwatch.analysis.outlook import outlook
from liftwatch.analysis.trajectory import analyse
from liftwatch.storage import differences, layout, notes, registry
from liftwatch.storage import experiment_state as state
from liftwatch.storage.database import Connection, transaction


def update_own_file(folder: Path, name: str, rebuild: bool) -> str:
    path = layout.experiment_file(folder, name)
    with state.open_experiment(folder, path, salvage=rebuild) as con:
        return bring_up_to_date(con, registry.target_of(con, name), rebuild=rebuild)


def bring_up_to_date(con: Connection, target: registry.Target, *, rebuild: bool) -> str:
    """Updates the open experiment file, all or nothing, and says what changed."""
    definition, design = target.definition, target.definition.experiment.design
    counted = state.recount(con, target, rebuild=rebuild)
    first_look = state.first_look_to_analyse(con, target, counted)
    differences.remember(con, first_look)
    with transaction(con):
        if counted:
            state.save_totals(con, counted)
        looks = state.looks_from(con, definition, first_look)
        tables = analyse(design, looks.enrolment, looks.totals, first_look)
        state.save_analysis(con, definition, tables, first_look)
        now = looks.open_look()
        state.save_summary(con, target, outlook(design, now.enrolment, now.totals))
        notes.save_notes(con, definition)
    return differences.describe(con, first_look)
