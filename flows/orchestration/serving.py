"""`liftwatch serve`: keeps a project's deployments running, and a server for them if need be."""

import logging
import os
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from liftwatch.analysis.errors import LiftwatchError, UsageError
from liftwatch.flows.dispatch.prefect_api import (
    Api,
    announced,
    configured_api,
    login_file,
    project_login,
    sole_server,
)
from liftwatch.flows.orchestration.server import LOOPBACK, local_server
from liftwatch.flows.orchestration.tracking import flush, home_in, load_prefect, using_api
from liftwatch.storage import layout
from liftwatch.storage.settings.project_file import load_settings

log = logging.getLogger("liftwatch")

USUAL_PORT = 4200
RECONNECT_SECONDS = 15


def serve(
    folder: Path, name: str | None, host: str | None, port: int | None, say: Callable[[str], None]
) -> None:
    """Returns on SIGINT or SIGTERM. Once it has been up, it outlasts any outage of the API."""
    load_settings(folder)
    api = configured_api()
    if api and (host or port is not None):
        raise UsageError(
            "--host and --port are for its own server, but a Prefect API is configured"
        )
    layout.private_folder(folder).mkdir(exist_ok=True)
    with sole_server(folder), nullcontext() if api else home_in(_home(folder)):
        load_prefect()
        logging.getLogger("prefect").addHandler(_Relay(logging.WARNING))
        from liftwatch.flows.orchestration.deployments import Deployments

        deployments = Deployments(folder, name, say)
        while True:
            try:
                with (
                    nullcontext(api) if api else _own_server(folder, host, port, say) as found,
                    using_api(found),
                    announced(folder, found),
                ):
                    return deployments.run(shared=bool(api))
            except Exception as error:
                if not deployments.were_up:
                    raise
                why = error if isinstance(error, LiftwatchError) else "Prefect stopped answering"
                log.warning("%s. No run starts until it is back; trying again.", why)
                time.sleep(RECONNECT_SECONDS)


def _home(folder: Path) -> Path:
    return layout.private_folder(folder) / "prefect"


@contextmanager
def _own_server(
    folder: Path, host: str | None, port: int | None, say: Callable[[str], None]
) -> Iterator[Api]:
    say("Starting a Prefect server...")
    ports, login = [USUAL_PORT, 0] if port is None else [port], project_login(folder)
    environment = {"PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs", **os.environ}
    with local_server(_home(folder), host or LOOPBACK, ports, login, environment) as server:
        server.wait_until_ready()
        say(f"Prefect UI: {server.address}")
        # Never the login itself, since this output often goes to a log.
        say(f"To log in there, paste what this prints: cat {shlex.quote(str(login_file(folder)))}")
        try:
            yield server.api
        finally:
            flush()


class _Relay(logging.Handler):
    """Passes on what Prefect's runner complains of, as a crashed run, without the traceback."""

    def emit(self, record: logging.LogRecord) -> None:
        log.warning("Prefect: %s", record.getMessage().strip().partition("\n")[0])
