"""Carries out a step as a Prefect task."""

import logging
from collections.abc import Callable
from contextlib import suppress

from prefect import task
from prefect.cache_policies import NO_CACHE

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.flows import steps
from liftwatch.flows.steps import T
from liftwatch.storage.database import is_passing


class PartlyFailed(LiftwatchError):
    """Some file, experiment or delivery failed, and the rest was done."""


def as_task(
    name: str, work: Callable[[], T], problems: Callable[[T], list[str] | None] = lambda _: None
) -> T:
    outcomes: list[T] = []

    @task(
        name=name.partition(" ")[0],
        task_run_name=lambda: name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(steps.RETRY_SECONDS),
        retry_delay_seconds=list(steps.RETRY_SECONDS),
        retry_condition_fn=lambda _task, _run, state: is_passing(state.data),
    )
    def step() -> None:
        outcomes.append(work())
        if found := problems(outcomes[0]):
            raise PartlyFailed("\n".join(found))

    with suppress(PartlyFailed):  # the task has failed, and the run goes on
        step()
    return outcomes[0]


def without_traceback(record: logging.LogRecord) -> bool:
    """Our errors name their cause and remedy, which a traceback would only bury."""
    if record.exc_info and isinstance(record.exc_info[1], LiftwatchError):
        record.exc_info = None
    return True
