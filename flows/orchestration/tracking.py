"""Calls the flows from a command or a script, which then behaves as it does on a direct run."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from urllib.parse import urlsplit

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.flows.dispatch.prefect_api import Api, new_login
from liftwatch.flows.orchestration.server import LOOPBACK, local_server
from liftwatch.flows.requests import Request, RunResult
from liftwatch.flows.steps import Progress

log = logging.getLogger("liftwatch")

_ANSWER_SECONDS = 15


class ApiDown(LiftwatchError):
    """Prefect failed before the run began."""

    def __init__(self, api: Api, error: BaseException) -> None:
        host = urlsplit(api.url).netloc.rpartition("@")[2]
        status = getattr(getattr(error, "response", None), "status_code", None)
        why = f"HTTP {status}" if status else type(error).__name__
        super().__init__(f"The Prefect API at {host or api.url} cannot be used ({why})")


def run_tracked(api: Api, folder: Path, request: Request, progress: Progress) -> RunResult:
    load_prefect()
    from liftwatch.flows.orchestration import deployable, tasks

    with using_api(api), deployable.called_from(progress) as caller:
        try:
            if request.overrides:
                original, _, name = request.experiments[0].partition("@")
                deployable.rerun(original, dict(request.overrides), name, str(folder))
            elif request.rebuild:
                deployable.rerun(request.experiments[0], project=str(folder))
            else:
                deployable.monitor(list(request.experiments), str(folder), list(request.reread))
        except tasks.PartlyFailed:
            pass
        except Exception as error:
            if not caller.began:
                raise ApiDown(api, error) from None
            if caller.error:
                raise caller.error from None
            log.warning("%s. The run is done, but not recorded there.", ApiDown(api, error))
    if not caller.result:
        raise LiftwatchError("Prefect ended the flow run before it was done")
    return caller.result


def load_prefect() -> None:
    """Imports Prefect without letting it print. What it logs about a run still reaches its API."""
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    import_module("prefect.main")
    root.handlers[:] = handlers
    root.setLevel(level)
    if not logging.getLogger("prefect").handlers:
        logging.getLogger("prefect").addHandler(logging.NullHandler())


@contextmanager
def home_in(folder: Path) -> Iterator[None]:
    """Prefect, if it is imported within the block, leaves the user's own Prefect folder alone."""
    ours = {"PREFECT_HOME": str(folder), "PREFECT_PROFILE": "ephemeral"}
    theirs = {name: os.environ[name] for name in ours if name in os.environ}
    os.environ.update(ours)
    try:
        yield
    finally:
        for name in ours:
            del os.environ[name]
        os.environ.update(theirs)


@contextmanager
def using_api(api: Api) -> Iterator[None]:
    """Points Prefect at `api`, which must answer."""
    from prefect import get_client, settings

    login = api.login or settings.get_current_settings().api.auth_string
    with settings.temporary_settings({"api.url": api.url, "api.auth_string": login}):
        try:
            with (
                settings.temporary_settings({settings.PREFECT_CLIENT_MAX_RETRIES: 0}),
                get_client({"timeout": _ANSWER_SECONDS}, sync_client=True) as client,
            ):
                client.hello().raise_for_status()
        except Exception as error:
            raise ApiDown(api, error) from None
        yield


@contextmanager
def temporary_api() -> Iterator[Api]:
    """A server that shares neither settings nor files with the user's own Prefect."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
    bare = {"PREFECT__SERVER_EPHEMERAL": "1", "PREFECT_API_BLOCKS_REGISTER_ON_START": "false"}
    with (
        tempfile.TemporaryDirectory(prefix="liftwatch-") as home,
        local_server(Path(home), LOOPBACK, [0], new_login(), environment | bare) as server,
    ):
        with home_in(Path(home)):
            load_prefect()
        server.wait_until_ready()
        try:
            yield server.api
        finally:
            flush()


def flush() -> None:
    """Sends the logs and events that Prefect still holds, while their server is there."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=_ANSWER_SECONDS)
    EventsWorker.drain_all(timeout=_ANSWER_SECONDS)
