"""Starts a run: as a tracked Prefect flow run where an API is configured, else directly."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from liftwatch.flows.dispatch.prefect_api import Api, configured_api, served_api
from liftwatch.flows.requests import Request, RunResult
from liftwatch.flows.run import run_pipeline
from liftwatch.flows.steps import Progress

log = logging.getLogger("liftwatch")

_temporary_api: ContextVar[Api | None] = ContextVar("temporary_api", default=None)


def launch(folder: Path, request: Request, progress: Progress) -> RunResult:
    if api := _temporary_api.get() or served_api(folder) or configured_api():
        from liftwatch.flows.orchestration.tracking import ApiDown, run_tracked

        try:
            return run_tracked(api, folder, request, progress)
        except ApiDown as error:
            if _temporary_api.get():
                raise
            # Alerts matter more than the record of how they came about.
            log.warning("%s. This run goes ahead, untracked.", error)
    return run_pipeline(folder, request, progress)


@contextmanager
def tracked() -> Iterator[None]:
    """Runs within the block are flow runs on one temporary Prefect server, which leaves no trace.

    Entering takes several seconds.
    """
    from liftwatch.flows.orchestration.tracking import temporary_api

    with temporary_api() as api:
        token = _temporary_api.set(api)
        try:
            yield
        finally:
            _temporary_api.reset(token)
