"""The experiments' steps. Each writes only its own file, so it runs anywhere."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from liftwatch.analysis.errors import LiftwatchError, UsageError
from liftwatch.flows.dispatch import cluster
from liftwatch.flows.steps import RunStep
from liftwatch.storage import layout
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


def update_all(
    folder: Path, names: Sequence[str], rebuild: bool, scheduler: str | None, step: RunStep
) -> Iterator[Update]:
    """Never raises for a fault in one experiment, so that the others go on.

    With Dask, a step stays here and sends only its work, so a worker need not reach Prefect.
    """
    if not names:
        return
    # Imported here, so that a run with nothing new loads no numerical library.
    from liftwatch.flows.look import update_own_file

    def work(name: str) -> str:
        if not dask:
            return update_own_file(folder, name, rebuild)
        # Not `pure`, or Dask would answer with an earlier run's result.
        return str(dask.submit(update_own_file, folder, name, rebuild, pure=False).result())

    def update(name: str) -> Update:
        try:
            return Update(name, step(f"update {name}", lambda: work(name)))
        except (LiftwatchError, OSError) as error:
            return Update(name, problem=str(error), misconfigured=isinstance(error, UsageError))
        except Exception as error:
            log.debug("The step of %s failed", name, exc_info=True)
            return Update(name, problem=f"unexpected {type(error).__name__}: {error}")

    with cluster.connected(scheduler) if scheduler else nullcontext() as dask:
        threads = min(len(names), sum(dask.nthreads().values()) if dask else _threads(folder))
        yield from in_threads(update, names, threads) if threads > 1 else map(update, names)


def _threads(folder: Path) -> int:
    """Small steps run side by side, as each keeps one core busy. A large one needs them all."""
    is_small = layout.store_file(folder).stat().st_size <= _SMALL_STORE_BYTES
    return min(os.cpu_count() or 1, _MOST_THREADS) if is_small else 1
