"""One experiment's step. It reads the store and writes only its own file, so it runs anywhere."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from liftwatch.analysis.errors import LiftwatchError, UsageError
from liftwatch.storage import layout
from liftwatch.storage.database import is_passing
from liftwatch.storage.interrupts import in_threads

log = logging.getLogger("liftwatch")

_SMALL_STORE_BYTES = 500e6
_MOST_THREADS = 4


@dataclass(frozen=True)
class Update:
    experiment: str
    change: str = ""
    problem: str | None = None
    misconfigured: bool = False
    """Whether the problem lies in the project file."""
    passing: bool = False
    """Whether trying again in a moment may help."""


def update_here(folder: Path, names: Sequence[str], rebuild: bool) -> Iterator[Update]:
    """Small steps run side by side, as each keeps one core busy. A large one needs them all."""
    step = partial(update_experiment, folder, rebuild=rebuild)
    if len(names) < 2 or layout.store_file(folder).stat().st_size > _SMALL_STORE_BYTES:
        return map(step, names)
    return in_threads(step, names, min(os.cpu_count() or 1, _MOST_THREADS))


def update_experiment(folder: Path, name: str, rebuild: bool = False) -> Update:
    """Never raises for a fault in this experiment, so that the others go on."""
    # Imported here, so that a run with nothing new loads no numerical library.
    from liftwatch.flows.looking import update_own_file

    try:
        change = update_own_file(folder, name, rebuild)
    except (LiftwatchError, OSError) as error:
        return Update(name, "", str(error), isinstance(error, UsageError), is_passing(error))
    except Exception as error:
        log.debug("The step of %s failed", name, exc_info=True)
        return Update(name, problem=f"unexpected {type(error).__name__}: {error}")
    return Update(name, change)
