"""The three readings that a count can ask for. Each serves all the experiments that ask at once."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from liftwatch.storage.counting.by_unit.steps import Steps, steps_of
from liftwatch.storage.counting.clock import Clock
from liftwatch.storage.counting.reading import subsets
from liftwatch.storage.counting.reading.events import Asked, Events, fetch, read
from liftwatch.storage.counting.reading.rows import Sources
from liftwatch.storage.counting.reading.shares import Shelf
from liftwatch.storage.counting.reading.workspace import Workspace
from liftwatch.storage.interrupts import in_threads
from liftwatch.storage.settings.definition import Definition

Read = Mapping[str, Events]

_WORTH_THREADS, _MOST_THREADS = 2_000_000, 4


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
        return [
            *read(self.space, _asked(jobs, subsets.narrowed(self.space, _all_sources(jobs), keys)))
        ]

    def whole(self, jobs: list[Job]) -> list[Callable[[], Sequence[Steps]]]:
        """All the units. Many come in shares, which wait on disk if memory could not hold them."""
        sources, most = _all_sources(jobs), most_rows()
        weight = sum(
            self.space.size(rows.table)
            * (1 + max(len(job.definition.experiment.metrics_of(name)) for job in jobs))
            for name, rows in sources.items()
        )
        if weight <= min(most, _WORTH_THREADS * len(jobs)):
            events = zip(jobs, read(self.space, _asked(jobs, sources)), strict=True)
            return [partial(_alone, job.definition, own) for job, own in events]

        folder = self.space.scratch if weight > most else None
        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        count = threads * (-(-2 * weight // most) if folder else 1)
        dealt = subsets.with_shares(self.space, sources, count)
        shares = fetch(self.space, _asked(jobs, dealt), count, folder)
        shelves = [Shelf[Steps](folder) for _ in jobs]

        def count_share(rest: Callable[[], Sequence[Read]]) -> list[Steps]:
            return [steps_of(job.definition, own) for job, own in zip(jobs, rest(), strict=True)]

        for start in range(0, count, threads):
            for found in in_threads(count_share, shares[start : start + threads], threads):
                for shelf, steps in zip(shelves, found, strict=True):
                    shelf.put(steps)
        return [partial(lambda own: own, shelf) for shelf in shelves]


def most_rows() -> int:
    """That are read at once. A row counts once more for each metric that reads it."""
    return int(os.environ.get("LIFTWATCH_ROWS_AT_ONCE", 12_000_000))


def _asked(jobs: Sequence[Job], sources: Sources) -> Asked:
    return [(job.definition, {name: sources[name] for name in job.sources}) for job in jobs]


def _alone(definition: Definition, events: Read) -> list[Steps]:
    return [steps_of(definition, events)]


def _all_sources(jobs: Sequence[Job]) -> Sources:
    return {name: rows for job in jobs for name, rows in job.sources.items()}
