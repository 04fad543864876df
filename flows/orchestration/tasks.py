"""The steps of a run, as Prefect tasks."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from prefect import State, task
from prefect.cache_policies import NO_CACHE
from prefect.futures import PrefectFuture
from prefect.settings import get_current_settings
from prefect.task_runners import ThreadPoolTaskRunner

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.flows import cluster
from liftwatch.flows.delivery import deliver_alerts
from liftwatch.flows.intake import Intake, take_in
from liftwatch.flows.pipeline import Progress
from liftwatch.flows.recording import publish_results, record_updates
from liftwatch.flows.requests import Request, RunResult
from liftwatch.flows.updating import Update, update_experiment
from liftwatch.storage.database import is_passing
from liftwatch.storage.interrupts import stopping_together

T = TypeVar("T")


class StepFailed(LiftwatchError):
    """Marks a task as failed, and carries what the rest of the run needs from it."""

    def __init__(self, message: str, outcome: Any = None, passing: bool = False) -> None:
        super().__init__(message)
        self.outcome, self.passing = outcome, passing


def _worth_retrying(_task: object, _run: object, state: State[Any]) -> bool:
    error = state.data
    return error.passing if isinstance(error, StepFailed) else is_passing(error)


def _without_traceback(record: logging.LogRecord) -> bool:
    """Our errors name their cause and remedy, which a traceback would only bury."""
    if record.exc_info and isinstance(record.exc_info[1], LiftwatchError):
        record.exc_info = None
    return True


for _logger in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_logger).addFilter(_without_traceback)

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_OPTIONS: dict[str, Any] = {
    "cache_policy": NO_CACHE,
    "persist_result": False,
    "retries": 3,
    "retry_delay_seconds": [1, 5, 20],
    "retry_condition_fn": _worth_retrying,
}


@task(name="ingest", **_OPTIONS)
def _ingest(folder: Path, request: Request, progress: Progress) -> Intake:
    intake = take_in(folder, request, progress)
    if intake.problems:
        raise StepFailed("\n".join(intake.problems), intake)
    return intake


@task(name="update", task_run_name="update {name}", **_OPTIONS)
def _update(
    folder: Path, name: str, rebuild: bool, step: Callable[..., Update] = update_experiment
) -> Update:
    update = step(folder, name, rebuild)
    if update.problem:
        raise StepFailed(update.problem, update, update.passing)
    return update


@task(name="deliver", **_OPTIONS)
def _deliver(folder: Path) -> list[str] | None:
    if failures := deliver_alerts(folder):  # which has done its own retrying
        raise StepFailed("\n".join(failures), failures)
    return failures


_record = task(name="record", **_OPTIONS)(record_updates)
_publish = task(name="publish", **_OPTIONS)(publish_results)


class TaskSteps:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def take_in(self, folder: Path, request: Request) -> Intake:
        return _outcome(
            lambda: _ingest(folder, request, lambda done, total: self._progress(done, 2 * total))
        )

    def update(self, folder: Path, intake: Intake, rebuild: bool) -> list[Update]:
        names, updates = intake.pending, list[Update]()
        with _submitter(intake) as submit, stopping_together():
            futures = [submit(folder=folder, name=name, rebuild=rebuild) for name in names]
            for name, future in zip(names, futures, strict=True):
                self._progress(len(names) + len(updates), 2 * len(names))
                try:
                    updates.append(_outcome(future.result))
                except Exception as error:
                    updates.append(cluster.lost(name, error))
        return updates

    def record(self, folder: Path, intake: Intake, updates: list[Update]) -> RunResult:
        return _record(folder, intake, updates)

    def deliver(self, folder: Path) -> list[str] | None:
        return _outcome(partial(_deliver, folder))

    def publish(self, folder: Path, result: RunResult) -> None:
        _publish(folder, result)


def _outcome(call: Callable[[], T]) -> T:
    try:
        return call()
    except StepFailed as failure:
        return cast(T, failure.outcome)


@contextmanager
def _submitter(intake: Intake) -> Iterator[Callable[..., PrefectFuture[Update]]]:
    """Submits to the project's Dask cluster, or else to the flow's task runner."""
    if not (intake.pending and intake.cluster and cluster.reachable(intake.cluster)):
        yield _update.submit
    elif _workers_reach_api(intake.cluster):
        from prefect_dask import DaskTaskRunner

        with DaskTaskRunner(address=intake.cluster) as runner:
            yield lambda **parameters: runner.submit(_update, parameters)
    else:  # a task cannot start without the API, so it stays here and waits for its step
        with (
            cluster.connect(intake.cluster) as client,
            ThreadPoolTaskRunner[Any](len(intake.pending)) as waiters,
        ):
            remote = {"step": lambda *arguments: cluster.submit(client, *arguments).result()}
            yield lambda **parameters: waiters.submit(_update, parameters | remote)


def _workers_reach_api(scheduler: str) -> bool:
    """Not from other machines if it listens on loopback, as the server of `serve` does."""
    return _on_loopback(scheduler) or not _on_loopback(get_current_settings().api.url or "")


def _on_loopback(address: str) -> bool:
    return urlsplit(address if "//" in address else f"//{address}").hostname in _LOOPBACK
