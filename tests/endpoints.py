"""Loopback servers that receive alerts, and helpers for tests that start processes."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = "hang"


class Webhook(ThreadingHTTPServer):
    """Gives `answers` in turn, and then 200. An answer is a status, (status, headers) or HANG."""

    def __init__(self, *answers, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.answers, self.requests, self.accepted = list(answers), [], []
        self.released = threading.Event()
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/hook"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Senders get killed and time out on purpose."""

    @property
    def ids(self):
        return [body["id"] for body in self.accepted]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.at = time.monotonic()
        self.server.requests.append(self)
        answer = self.server.answers.pop(0) if self.server.answers else 200
        if answer == HANG:
            self.server.released.wait()
            return
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        if status < 300:
            self.server.accepted.append(body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"ok" if status < 300 else self.path.encode())

    def log_message(self, *_):
        pass


class ClosedPort(socket.socket):
    """A port that is ours and refuses every connection."""

    def __init__(self):
        super().__init__()
        self.bind(("127.0.0.1", 0))
        self.port = self.getsockname()[1]


def assert_closed(url, login):
    """The Prefect API at `url` takes requests and event streams with `login`, and none without."""
    import httpx
    from websockets.exceptions import WebSocketException
    from websockets.sync.client import connect

    def request(token):
        auth = token and tuple(token.split(":"))
        return httpx.post(f"{url}/flows/", json={"name": "x"}, auth=auth, timeout=120).status_code

    def opens(stream, token, protocols=("prefect",)):
        address = f"ws{url.removeprefix('http')}/{stream}"
        try:
            with connect(address, subprotocols=protocols, proxy=None, open_timeout=120) as socket:
                if not protocols:
                    return True
                socket.send(json.dumps({"type": "auth", "token": token}))
                return json.loads(socket.recv())["type"] == "auth_success"
        except WebSocketException:
            return False

    tokens = (None, "liftwatch:wrong", login)
    assert [request(token) for token in tokens] == [401, 401, 201]
    for stream in ("events/in", "events/out", "logs/out"):
        assert [opens(stream, token) for token in tokens] == [False, False, True]
        assert not opens(stream, None, protocols=None)


def eventually(condition, seconds=240):
    """The first true value of `condition()`. The limit only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def start(project, *arguments, env=None, **options):
    """`liftwatch ARGUMENTS` in a process of its own, with both output streams on one pipe."""
    return subprocess.Popen(
        [sys.executable, "-m", "liftwatch", *arguments],
        cwd=project.folder,
        env=os.environ | (env or {}),
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options,
    )


def add_tables(project, **tables):
    """Sets whole tables of the project file, as `alerts={"team": {"webhook": url}}`."""
    document = tomllib.loads((project.folder / "liftwatch.toml").read_text(encoding="utf-8"))
    return project.configure(**document | tables)


def winning(project, **tables):
    """A project whose first run raises the alert `e-1`, to ship B."""
    project.shop().enrol({"A": (50, 1000), "B": (150, 1000)})
    return add_tables(project, **tables)


def reverse(project):
    """Events after which the next run raises `e-2`, to keep A.

    They fall on the same days as the first, since so sharp a change over time raises a doubt.
    """
    project.enrol({"A": (600, 1000), "B": (10, 1000)}, name="2")
