"""Brings one experiment's looks up to date: totals, then estimates and verdicts."""

from pathlib import Path

from liftwatch.analysis.breakdown import day_tables, segment_tables
from liftwatch.analysis.decision.doubts.review import review
from liftwatch.analysis.decision.outlook import outlook
from liftwatch.analysis.trajectory import analyse
from liftwatch.storage import layout
from liftwatch.storage.database import Connection, transaction
from liftwatch.storage.state import differences, experiments
from liftwatch.storage.state import looks as state
from liftwatch.storage.state.findings import notes
from liftwatch.storage.state.findings.facts import gather_facts, span_of, with_ending
from liftwatch.storage.state.parts import read_breakdown, save_breakdown


def update_own_file(folder: Path, name: str, rebuild: bool) -> str:
    path = layout.experiment_file(folder, name)
    with state.open_experiment(folder, path, salvage=rebuild) as con:
        return bring_up_to_date(con, experiments.target_of(con, name), rebuild=rebuild)


def bring_up_to_date(con: Connection, target: experiments.Target, *, rebuild: bool) -> str:
    """Updates the open experiment file, all or nothing, and says what changed."""
    definition, design = target.definition, target.definition.experiment.design
    counted = state.recount(con, target, rebuild=rebuild)
    first_look = state.first_look_to_analyse(con, target, counted)
    clock = counted.clock if counted else state.stored_clock(con)
    before = differences.looks_from(con, first_look)
    with transaction(con):
        if counted:
            state.save_totals(con, definition, counted)
        hours, days_to_end = span_of(con, target)
        looks = state.looks_from(con, definition, first_look)
        looks = with_ending(con, target, looks, days_to_end)
        tables = analyse(design, looks.enrolment, looks.totals, first_look, looks.raw)
        state.save_analysis(con, definition, tables, first_look)
        now, breakdown = looks.open_look(), read_breakdown(con, definition, clock)
        segments = segment_tables(design, breakdown, now.totals)
        save_breakdown(con, segments, day_tables(design, breakdown))
        facts = gather_facts(con, target, now, tables, breakdown, hours)
        found = review(facts)
        state.save_doubts(con, found.doubts, found.hold)
        ahead = outlook(
            design,
            facts.enrolment,
            facts.totals,
            units_a_day=facts.recent_pace,
            days_to_end=days_to_end,
        )
        state.save_summary(con, target, clock, ahead)
        notes.save_notes(con, definition, facts, found.notes)
    return differences.describe(before, differences.looks_from(con, first_look))
