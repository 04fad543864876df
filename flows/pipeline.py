"""A run, from top to bottom."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.flows import cluster
from liftwatch.flows.delivery import deliver_alerts
from liftwatch.flows.intake import Intake, take_in
from liftwatch.flows.recording import publish_results, record_updates
from liftwatch.flows.requests import Request, RunResult
from liftwatch.flows.updating import Update, update_here
from liftwatch.storage.lock import project_lock

log = logging.getLogger("liftwatch")

Progress = Callable[[float, float], None]


class Steps(Protocol):
    """How the steps are carried out: called directly, or as Prefect tasks."""

    def take_in(self, folder: Path, request: Request) -> Intake: ...
    def update(self, folder: Path, intake: Intake, rebuild: bool) -> list[Update]: ...
    def record(self, folder: Path, intake: Intake, updates: list[Update]) -> RunResult: ...
    def deliver(self, folder: Path) -> list[str] | None: ...
    def publish(self, folder: Path, result: RunResult) -> None: ...


class DirectSteps:
    record = staticmethod(record_updates)
    deliver = staticmethod(deliver_alerts)
    publish = staticmethod(publish_results)

    def __init__(self, progress: Progress = lambda done, total: None) -> None:
        self._progress = progress

    def take_in(self, folder: Path, request: Request) -> Intake:
        return take_in(folder, request, lambda done, total: self._progress(done, 2 * total))

    def update(self, folder: Path, intake: Intake, rebuild: bool) -> list[Update]:
        names, updates = intake.pending, []
        if names and intake.cluster and cluster.reachable(intake.cluster):
            finished = cluster.update_on(intake.cluster, folder, names, rebuild)
        else:
            finished = update_here(folder, names, rebuild)
        for update in finished:
            updates.append(update)
            self._progress(len(names) + len(updates), 2 * len(names))
        return updates


def run_pipeline(folder: Path, request: Request, steps: Steps) -> RunResult:
    with project_lock(folder):
        intake = steps.take_in(folder, request)
        updates = steps.update(folder, intake, request.rebuild)
        result = steps.record(folder, intake, updates)
        # Published first, so that whoever gets an alert finds the results behind it.
        try:
            steps.publish(folder, result)
        except (LiftwatchError, OSError):
            steps.deliver(folder)  # an alert does not wait for a disk to be cleared
            raise
        if intake.audiences and (failures := steps.deliver(folder)) is not None:
            result.problems.extend(failures)
            steps.publish(folder, result)
    for problem in result.problems:
        log.error("%s", problem)
    return result
