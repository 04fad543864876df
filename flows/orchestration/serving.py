"""`liftwatch serve`: keeps a project's deployments running, and a server for them if need be."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from liftwatch.analysis.errors import LiftwatchError, UsageError
from liftwatch.flows.orchestration.server import local_server
from liftwatch.flows.orchestration.tracking import flush, home_in, load_prefect, using_api
from liftwatch.flows.prefect_api import announced, configured_api, sole_server
from liftwatch.storage import layout
from liftwatch.storage.project_file import load_settings

log = logging.getLogger("liftwatch")

USUAL_PORT = 4200
RECONNECT_SECONDS = 15


def serve(folder: Path, name: str | None, port: int | None, say: Callable[[str], None]) -> None:
    """Returns on SIGINT or SIGTERM. Once it has been up, it outlasts any outage of the API."""
    load_settings(folder)
    api = configured_api()
    if api and port is not None:
        raise UsageError("--port is for a server of its own, but a Prefect API is configured")
    layout.private_folder(folder).mkdir(exist_ok=True)
    with sole_server(folder):
        if not api:
            os.environ.update(home_in(layout.private_folder(folder) / "prefect"))
        load_prefect()
        logging.getLogger("prefect").addHandler(_Relay(logging.WARNING))
        from liftwatch.flows.orchestration.deployments import Deployments

        deployments = Deployments(folder, name, say)
        while True:
            try:
                with _connected(api, port, say) as url, announced(folder, url):
                    return deployments.run(shared=bool(api))
            except Exception as error:
                if not deployments.were_up:
                    raise
                why = error if isinstance(error, LiftwatchError) else "Prefect stopped answering"
                log.warning("%s. No run starts until it is back; trying again.", why)
                time.sleep(RECONNECT_SECONDS)


@contextmanager
def _connected(api: str | None, port: int | None, say: Callable[[str], None]) -> Iterator[str]:
    if api:
        with using_api(api):
            yield api
        return
    say("Starting a Prefect server...")
    ports = [USUAL_PORT, 0] if port is None else [port]
    environment = {"PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs", **os.environ}
    with local_server(Path(os.environ["PREFECT_HOME"]), ports, environment) as server:
        server.wait_until_ready()
        with using_api(server.api):
            say(f"Prefect UI: {server.address}")
            try:
                yield server.api
            finally:
                flush()


class _Relay(logging.Handler):
    """Passes on what Prefect's runner complains of, as a crashed run, without the traceback."""

    def emit(self, record: logging.LogRecord) -> None:
        log.warning("Prefect: %s", record.getMessage().strip().partition("\n")[0])
