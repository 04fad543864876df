"""A real S3-compatible server on loopback, behind a relay that sees and can disturb requests."""

import itertools
import os
import re
import select
import shutil
import socket
import socketserver
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pytest
from endpoints import eventually
from servers.clouds import KEY_ID, SECRET, Cloud, serving

_NUMBERS = itertools.count()


def _free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


class Minio:
    def __init__(self, folder):
        self.folder, self.port, self._process = folder, _free_port(), None
        (folder / "data" / "events").mkdir(parents=True)

    def start(self):
        if self._process and self._process.poll() is None:
            return
        addresses = f"--address 127.0.0.1:{self.port} --console-address 127.0.0.1:{_free_port()}"
        self._process = subprocess.Popen(
            [shutil.which("minio"), "server", "--quiet", *addresses.split(), "data"],
            cwd=self.folder,
            env={
                "HOME": str(self.folder),
                "MINIO_UPDATE": "off",
                "MINIO_BROWSER": "off",
                "MINIO_DRIVE_SYNC": "off",
                "MINIO_ROOT_USER": KEY_ID,
                "MINIO_ROOT_PASSWORD": SECRET,
            },
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        eventually(self._is_ready)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _is_ready(self):
        with suppress(httpx.TransportError):
            url = f"http://127.0.0.1:{self.port}/minio/health/cluster"
            return httpx.get(url, trust_env=False, verify=False).is_success


class Relay(socketserver.ThreadingTCPServer):
    """What a test has of the server: a prefix of its own at `url`, and the requests made."""

    daemon_threads, request_queue_size = True, 64

    def __init__(self, minio):
        from obstore.store import S3Store

        super().__init__(("127.0.0.1", 0), _Passage)
        self.minio, self.prefix = minio, f"test-{next(_NUMBERS)}"
        self.url, self.endpoint = f"s3://events/{self.prefix}", self._at(self.server_address[1])
        self.requests, self.on_request = [], lambda request: None
        self.bytes_left = float("inf")
        """Of replies, before every connection is cut."""
        self._store = lambda: S3Store(
            "events",
            prefix=self.prefix,
            endpoint=self._at(minio.port),
            metadata_endpoint=self._at(minio.port),
            access_key_id=KEY_ID,
            secret_access_key=SECRET,
            region="us-east-1",
            client_options={"allow_http": True},
        )

    def put(self, objects):
        store = self._store()
        contents = [each.encode() if isinstance(each, str) else each for each in objects.values()]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(store.put, objects, contents))

    def delete(self, *keys):
        for key in keys:
            self._store().delete(key)

    def mirror(self, folder, prefix):
        """Makes the objects below `prefix` those of the folder."""
        paths = (path for path in folder.rglob("*") if path.is_file())
        files = {f"{prefix}/{path.relative_to(folder)}": path.read_bytes() for path in paths}
        there = {each["path"] for each in self._store().list(prefix).collect()}
        self.put({key: files[key] for key in files.keys() - there})
        self.delete(*there - files.keys())

    def take_requests(self):
        """Since last asked: the number of pages listed, and the keys fetched."""
        requests, self.requests = self.requests, []
        fetched = [line.partition(f"{self.prefix}/")[2] for line in requests if is_fetch(line)]
        return sum("list-type" in line for line in requests), sorted(fetched)

    @staticmethod
    def _at(port):
        return f"http://127.0.0.1:{port}"


def is_fetch(request):
    return request.startswith("GET") and "list-type" not in request


class _Passage(socketserver.BaseRequestHandler):
    def handle(self):
        relay, client = self.server, self.request
        with suppress(OSError), socket.create_connection(("127.0.0.1", relay.minio.port)) as far:
            for end in (client, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (ready := select.select([client, far], [], [])[0][0]).recv(1 << 16):
                if ready is far:
                    relay.bytes_left -= len(data)
                    if relay.bytes_left < 0:
                        return
                elif line := re.match(rb"([A-Z]+ \S+) HTTP", data):
                    relay.requests.append(line[1].decode())
                    relay.on_request(line[1].decode())
                (client if ready is far else far).sendall(data)


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not (shutil.which("minio") or os.environ.get("LIFTWATCH_SERVERS")):
        pytest.skip("minio is not on the PATH")
    server = Minio(tmp_path_factory.mktemp("minio"))
    try:
        server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture
def cloud(monkeypatch, tmp_path):
    with serving(Cloud()) as server:
        server.confine(monkeypatch, tmp_path)
        yield server


@pytest.fixture
def bucket(minio, cloud, monkeypatch, tmp_path):
    minio.start()
    with serving(Relay(minio)) as relay:
        cloud.confine(monkeypatch, tmp_path, s3=relay.endpoint)
        yield relay
