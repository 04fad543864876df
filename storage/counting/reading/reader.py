"""The three readings that a count can ask for. Each serves all the experiments that ask at once."""

import os
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from liftwatch.storage.counting.by_unit.steps import Steps, steps_of
from liftwatch.storage.counting.clock import Clock
from liftwatch.storage.counting.reading import subsets
from liftwatch.storage.counting.reading.events import Events, read
from liftwatch.storage.counting.reading.rows import Sources
from liftwatch.storage.counting.reading.workspace import Workspace
from liftwatch.storage.settings.definition import Definition

Read = Mapping[str, Events]


class Job(NamedTuple):
    definition: Definition
    sources: Sources
    """Those of all the jobs of one reader are at the same batches."""


@dataclass(frozen=True)
class Reader:
    space: Workspace

    def touched(self, asked: list[tuple[Job, Mapping[str, int]]]) -> Iterator[tuple[Read, Read]]:
        """The units that have changed since the batches that a job has seen: then, and now."""
        sources = _all_sources([job for job, _ in asked])
        since = {
            name: min(seen.get(name, rows.batch) for _, seen in asked)
            for name, rows in sources.items()
        }
        found = subsets.narrowed(self.space, sources, subsets.touched_keys(sources, since))
        wanted = [
            (job.definition, {name: replace(found[name], batch=at[name]) for name in job.sources})
            for job, seen in asked
            for at in (seen, {name: rows.batch for name, rows in job.sources.items()})
        ]
        events = read(self.space, wanted)
        return zip(events[::2], events[1::2], strict=True)

    def active(self, asked: list[tuple[Job, int, Clock]]) -> list[Read]:
        """At least the units that matter to the looks after a place."""
        jobs = [job for job, *_ in asked]
        keys = subsets.active_keys((*job, place, clock) for job, place, clock in asked)
        return self._read(jobs, subsets.narrowed(self.space, _all_sources(jobs), keys))

    def whole(self, jobs: list[Job]) -> list[Callable[[], Sequence[Steps]]]:
        """All the units. If memory could not hold them, they come in shares that wait on disk."""
        sources = _all_sources(jobs)
        weight = sum(
            self.space.size(rows.table)
            * (1 + max(len(job.definition.experiment.metrics_of(name)) for job in jobs))
            for name, rows in sources.items()
        )
        if weight <= (most := most_rows()):
            events = self._read(jobs, sources)
            return [
                partial(_alone, job.definition, own) for job, own in zip(jobs, events, strict=True)
            ]
        shelves = [Shelf(self.space.scratch) for _ in jobs]
        for share in subsets.shares(self.space, sources, -(-2 * weight // most)):
            for job, shelf, own in zip(jobs, shelves, self._read(jobs, share), strict=True):
                shelf.put(steps_of(job.definition, own))
            del own
        return [shelf.itself for shelf in shelves]

    def _read(self, jobs: Sequence[Job], sources: Sources) -> list[Read]:
        wanted = [(job.definition, {name: sources[name] for name in job.sources}) for job in jobs]
        return [*read(self.space, wanted)]


class Shelf(Sequence[Steps]):
    """In the project's private scratch folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._paths = folder, list[Path]()

    def put(self, steps: Steps) -> None:
        self._paths.append(self._folder / uuid4().hex)
        with self._paths[-1].open("wb") as file:
            pickle.dump(steps, file, pickle.HIGHEST_PROTOCOL)

    def itself(self) -> "Shelf":
        return self

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        with self._paths[index].open("rb") as file:
            return pickle.load(file)


def most_rows() -> int:
    """That are read at once. A row counts once more for each metric that reads it."""
    return int(os.environ.get("LIFTWATCH_ROWS_AT_ONCE", 12_000_000))


def _alone(definition: Definition, events: Read) -> list[Steps]:
    return [steps_of(definition, events)]


def _all_sources(jobs: Sequence[Job]) -> Sources:
    return {name: rows for job in jobs for name, rows in job.sources.items()}
