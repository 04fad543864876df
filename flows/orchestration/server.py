"""A Prefect server behind a login, in a process that cannot outlive the one that started it."""

import gc
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.flows.dispatch.prefect_api import Api

LOOPBACK = "127.0.0.1"
_START_SECONDS = 300
_STOP_SECONDS = 30


@dataclass(frozen=True)
class Server:
    address: str
    api: Api
    log: Path

    def wait_until_ready(self) -> None:
        import httpx

        try:  # the socket already listens, so this waits for the first answer
            httpx.get(f"{self.api.url}/health", timeout=_START_SECONDS, trust_env=False)
        except httpx.HTTPError:
            raise _failure(self.log) from None


@contextmanager
def local_server(
    home: Path, host: str, ports: Sequence[int], login: str, environment: Mapping[str, str]
) -> Iterator[Server]:
    """Yielded while still starting, on the first free of `ports`. Its files go in `home`."""
    home.mkdir(parents=True, exist_ok=True)
    home.chmod(0o700)
    log = home / "server.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [sys.executable, "-m", __name__, host, *map(str, ports)],
            cwd=home,
            env={**environment, "PREFECT_HOME": str(home), "PREFECT_SERVER_API_AUTH_STRING": login},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,  # so that after Ctrl-C it can still record how runs ended
        ) as process,
    ):
        assert process.stdin and process.stdout
        try:
            if not (address := process.stdout.readline().strip()):
                raise _failure(log)
            # A proxy could not reach it, and has no business seeing the traffic.
            exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
            if (name := urlsplit(address).hostname or "") not in exempt:
                exempt = f"{exempt},{name}".lstrip(",")
            os.environ["no_proxy"] = exempt
            yield Server(address, Api(f"{address}/api", login), log)
        finally:
            process.stdin.close()


def _failure(log: Path) -> LiftwatchError:
    last_words = log.read_text(errors="replace").strip().rpartition("\n")[2]
    return LiftwatchError(f"the Prefect server did not start: {last_words or 'no answer'}")


def _listen(host: str, ports: Sequence[int]) -> socket.socket:
    for port in ports:
        with suppress(OSError):
            return socket.create_server((host, port))
    sys.exit(f"it cannot listen on {host}:{port}; choose another --port or --host")


def _serve(listener: socket.socket) -> None:
    host, port = listener.getsockname()
    host = LOOPBACK if host == "0.0.0.0" else host  # as in a container, with its port published
    address = f"http://{host}:{port}"
    print(address, flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.environ |= {
        "PREFECT_API_URL": f"{address}/api",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(Path("ui").resolve()),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": address,
    }
    import uvicorn
    from prefect.server.api.server import create_app
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    from liftwatch.flows.orchestration.patience import patient

    app = TrustedHostMiddleware(patient(create_app(final=True)), allowed_hosts=[host, "localhost"])
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run(sockets=[listener])


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the pipe closes, however the parent ends
    signal.raise_signal(signal.SIGTERM)
    time.sleep(_STOP_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # the default makes collecting a fifth of the start-up
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    _serve(_listen(sys.argv[1], [int(port) for port in sys.argv[2:]]))
