"""The experiments' steps. They only read the store, so their work can be done anywhere."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from liftwatch.analysis.errors import LiftwatchError, UsageError
from liftwatch.flows.dispatch import cluster
from liftwatch.flows.dispatch.imports import load_ahead
from liftwatch.flows.dispatch.processes import Processes, in_parts
from liftwatch.flows.ingest import Intake
from liftwatch.flows.steps import RunStep
from liftwatch.storage import layout
from liftwatch.storage.state.looks import Looked
from liftwatch.storage.store import let_go, open_store, read_store

log = logging.getLogger("liftwatch")

LOOKING = "liftwatch.flows.look"

Outcomes = dict[str, Looked | Exception]
_Work = Callable[..., Outcomes]

_EXPERIMENTS_A_PROCESS, _SMALL_STORE_BYTES = 8, 1e9
"""Past that size, each would need much memory, and DuckDB keeps all the cores busy anyway."""


@dataclass(frozen=True)
class Update:
    experiment: str
    looked: Looked | None = None
    problem: str | None = None
    misconfigured: bool = False
    """Whether the problem lies in the project file."""


def get_ready(processes: Processes, experiments: int) -> None:
    """Has the libraries loaded while the rows are."""
    processes.start_for(experiments // _EXPERIMENTS_A_PROCESS)
    load_ahead(LOOKING)


def update_all(
    folder: Path, intake: Intake, rebuild: bool, processes: Processes, step: RunStep
) -> Iterator[Update]:
    """Never raises for a fault in one experiment, so that the others go on.

    The first step does the work of all, which is far less than that of each on its own. With Dask
    the steps stay here and send only that work, so a worker need not reach Prefect.
    """
    names, outcomes = intake.pending, Outcomes()

    def take(position: int) -> Looked:
        if names[position] not in outcomes:
            left = [name for name in names[position:] if name not in outcomes]
            work = partial(_work, folder, rebuild)
            outcomes.update(
                _on_dask(dask, work, left) if dask else _here(processes, folder, work, left)
            )
        if isinstance(outcome := outcomes.pop(names[position]), Exception):
            raise outcome
        return outcome

    with cluster.connected(intake.cluster) if intake.cluster and names else nullcontext() as dask:
        for position, name in enumerate(names):
            try:
                yield Update(name, step(f"update {name}", partial(take, position)))
            except (LiftwatchError, OSError) as error:
                yield Update(name, problem=str(error), misconfigured=isinstance(error, UsageError))
            except Exception as error:
                log.debug("The step of %s failed", name, exc_info=True)
                yield Update(name, problem=f"unexpected {type(error).__name__}: {error}")


def _work(folder: Path, rebuild: bool, names: Sequence[str], opened: Any = read_store) -> Outcomes:
    # Imported here, so that a run with nothing new loads no numerical library.
    from liftwatch.flows.look import update_together

    with opened(folder) as con:
        return update_together(con, folder, names, rebuild)


def _here(processes: Processes, folder: Path, work: _Work, names: Sequence[str]) -> Outcomes:
    is_small = layout.store_file(folder).stat().st_size <= _SMALL_STORE_BYTES
    parts = len(names) // _EXPERIMENTS_A_PROCESS if is_small else 1
    processes.start_for(parts)
    if parts < 2 or not processes.idle:
        return work(names, open_store)
    let_go()
    return processes.share(work, names)


def _on_dask(dask: Any, work: _Work, names: Sequence[str]) -> Outcomes:
    let_go()
    parts, outcomes = in_parts(names, sum(dask.nthreads().values())), Outcomes()
    # Not `pure`, or Dask would answer with an earlier run's result.
    sent = [dask.submit(work, part, pure=False) for part in parts]
    for part, future in zip(parts, sent, strict=True):
        outcomes |= dict.fromkeys(part, error) if (error := future.exception()) else future.result()
    return outcomes
