"""The experiments' steps. They only read the store, so their work can be done anywhere."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from liftwatch.analysis.errors import LiftwatchError, UsageError
from liftwatch.flows.dispatch import cluster
from liftwatch.flows.steps import RunStep
from liftwatch.storage.state.looks import Looked
from liftwatch.storage.store import let_go, open_store, read_store

log = logging.getLogger("liftwatch")

Outcomes = dict[str, Looked | Exception]


@dataclass(frozen=True)
class Update:
    experiment: str
    looked: Looked | None = None
    problem: str | None = None
    misconfigured: bool = False
    """Whether the problem lies in the project file."""


def update_all(
    folder: Path, names: Sequence[str], rebuild: bool, scheduler: str | None, step: RunStep
) -> Iterator[Update]:
    """Never raises for a fault in one experiment, so that the others go on.

    The first step does the work of all, which is far less than that of each on its own. With Dask
    the steps stay here and send only that work, so a worker need not reach Prefect.
    """
    outcomes: Outcomes = {}

    def take(position: int) -> Looked:
        if names[position] not in outcomes:
            left = [name for name in names[position:] if name not in outcomes]
            outcomes.update(
                _spread(dask, folder, left, rebuild) if dask else _here(folder, left, rebuild)
            )
        if isinstance(outcome := outcomes.pop(names[position]), Exception):
            raise outcome
        return outcome

    with cluster.connected(scheduler) if scheduler and names else nullcontext() as dask:
        for position, name in enumerate(names):
            try:
                yield Update(name, step(f"update {name}", partial(take, position)))
            except (LiftwatchError, OSError) as error:
                yield Update(name, problem=str(error), misconfigured=isinstance(error, UsageError))
            except Exception as error:
                log.debug("The step of %s failed", name, exc_info=True)
                yield Update(name, problem=f"unexpected {type(error).__name__}: {error}")


def _here(folder: Path, names: Sequence[str], rebuild: bool, opened: Any = open_store) -> Outcomes:
    # Imported here, so that a run with nothing new loads no numerical library.
    from liftwatch.flows.look import update_together

    with opened(folder) as con:
        return update_together(con, folder, names, rebuild)


def _spread(dask: Any, folder: Path, names: Sequence[str], rebuild: bool) -> Outcomes:
    """In as many parts as the cluster has threads."""
    let_go()
    count = min(len(names), max(1, sum(dask.nthreads().values())))
    parts = [names[len(names) * i // count : len(names) * (i + 1) // count] for i in range(count)]
    # Not `pure`, or Dask would answer with an earlier run's result.
    sent = [dask.submit(_here, folder, part, rebuild, read_store, pure=False) for part in parts]
    outcomes: Outcomes = {}
    for part, future in zip(parts, sent, strict=True):
        outcomes |= dict.fromkeys(part, error) if (error := future.exception()) else future.result()
    return outcomes
