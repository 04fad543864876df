"""One experiment's step. It reads the store and writes only its own file, so it runs anywhere."""

import logging
from dataclasses import dataclass
from pathlib import Path

from liftwatch.analysis.errors import LiftwatchError, UsageError
from liftwatch.storage import layout
from liftwatch.storage.database import is_passing

log = logging.getLogger("liftwatch")


@dataclass(frozen=True)
class Update:
    experiment: str
    change: str = ""
    problem: str | None = None
    misconfigured: bool = False
    """Whether the problem lies in the project file."""
    passing: bool = False
    """Whether trying again in a moment may help."""


def update_experiment(folder: Path, name: str, rebuild: bool = False) -> Update:
    """Never raises for a fault in this experiment, so that the others go on."""
    try:
        change = bring_up_to_date(folder, name, layout.experiment_file(folder, name), rebuild)
    except (LiftwatchError, OSError) as error:
        return Update(name, "", str(error), isinstance(error, UsageError), is_passing(error))
    except Exception as error:
        log.debug("The step of %s failed", name, exc_info=True)
        return Update(name, problem=f"unexpected {type(error).__name__}: {error}")
    return Update(name, change)


def bring_up_to_date(folder: Path, name: str, path: Path, rebuild: bool) -> str:
    """Updates the looks kept at `path`, all or nothing, and says what changed."""
    # Imported here, so that a run with nothing new loads no numerical library.
    from liftwatch.analysis.outlook import outlook
    from liftwatch.analysis.trajectory import analyse
    from liftwatch.storage import differences, experiment_state, notes, registry
    from liftwatch.storage.database import transaction

    with experiment_state.open_experiment(folder, path) as con:
        target = registry.target_of(con, name)
        definition, design = target.definition, target.definition.experiment.design
        counted = experiment_state.recount(con, target, rebuild=rebuild)
        first_look = experiment_state.first_look_to_analyse(con, target, counted)
        differences.remember(con, first_look)
        with transaction(con):
            if counted:
                experiment_state.save_totals(con, counted)
            looks = experiment_state.looks_from(con, definition, first_look)
            tables = analyse(design, looks.enrolment, looks.totals, first_look)
            experiment_state.save_analysis(con, definition, tables, first_look)
            now = looks.open_look()
            experiment_state.save_summary(con, target, outlook(design, now.enrolment, now.totals))
            notes.save_notes(con, definition)
        return differences.describe(con)
