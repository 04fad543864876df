"""Keeps bucket clients on loopback, and stands in for Google's and Azure's storage."""

import base64
import hashlib
import os
import re
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, unquote, urlsplit

KEY_ID, SECRET = "DUMMYKEYID", "dummy-s3cret-Tr0ub4dor"
_PAGE = 2


class Cloud(ThreadingHTTPServer):
    """One bucket, `b`. It is every client's proxy and metadata service too, and has no keys."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.objects, self.requests, self.before_get = {}, [], lambda: None

    def confine(self, monkeypatch, home, s3=None):
        """Without keys or an endpoint, a client would ask a cloud's metadata address."""
        for name in list(os.environ):
            if re.match(r"AWS_|GOOGLE_|AZURE_|SERVICE_ACCOUNT|IDENTITY_|.*_PROXY$", name.upper()):
                monkeypatch.delenv(name)
        url = f"http://{self.address}"
        for name, value in {
            "HOME": str(home),
            "HTTP_PROXY": url,
            "HTTPS_PROXY": url,
            "NO_PROXY": "127.0.0.1",
            "AWS_ENDPOINT_URL": s3 or url,
            "AWS_METADATA_ENDPOINT": url,
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "GOOGLE_BASE_URL": url,
            "GOOGLE_BEARER_TOKEN": SECRET,
            "GCE_METADATA_HOST": self.address,
            "GCE_METADATA_IP": self.address,
            "AZURE_STORAGE_ENDPOINT": url,
            "AZURE_MSI_ENDPOINT": f"{url}/metadata/identity/oauth2/token",
            "AZURE_AUTHORITY_HOST": url,
            "AZURE_STORAGE_ACCOUNT_NAME": "dummy",
            "AZURE_STORAGE_ACCOUNT_KEY": base64.b64encode(SECRET.encode()).decode(),
        }.items():
            monkeypatch.setenv(name, value)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, objects = urlsplit(self.path), self.server.objects
        query = {key: value for key, [value] in parse_qs(url.query).items()}
        self.server.requests.append(self.path)
        if url.path.rstrip("/") == "/b":
            return self._reply(200, self._listing(query).encode())
        self.server.before_get()
        if (content := objects.get(unquote(url.path).removeprefix("/b/"))) is None:
            return self._reply(404, b"")
        is_wanted = self.headers.get("If-Match", _tag(content)) == _tag(content)
        return self._reply(200 if is_wanted else 412, content * is_wanted)

    do_PUT = do_CONNECT = do_GET

    def _listing(self, query):
        after = query.get("marker") or query.get("continuation-token") or ""
        keys = sorted(k for k in self.server.objects if k.startswith(query.get("prefix", "")))
        keys = [key for key in keys if key > after]
        page = {key: self.server.objects[key] for key in keys[:_PAGE]}
        more = keys[_PAGE - 1] if keys[_PAGE:] else ""
        if "restype" in query:
            blobs = "".join(
                f"<Blob><Name>{key}</Name><Properties><Etag>{_tag(content)}</Etag>"
                f"<Last-Modified>{self.date_time_string()}</Last-Modified>"
                f"<Content-Length>{len(content)}</Content-Length>"
                "<Content-Type>text/csv</Content-Type></Properties></Blob>"
                for key, content in page.items()
            )
            more = more and f"<NextMarker>{more}</NextMarker>"
            return f"<EnumerationResults><Blobs>{blobs}</Blobs>{more}</EnumerationResults>"
        contents = "".join(
            f"<Contents><Key>{key}</Key><Size>{len(content)}</Size><ETag>{_tag(content)}</ETag>"
            "<LastModified>2026-03-01T00:00:00Z</LastModified></Contents>"
            for key, content in page.items()
        )
        more = more and f"<NextContinuationToken>{more}</NextContinuationToken>"
        return f"<ListBucketResult>{contents}{more}</ListBucketResult>"

    def _reply(self, status, content):
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", _tag(content))
        self.send_header("Last-Modified", self.date_time_string())
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def _tag(content):
    return f'"{hashlib.sha256(content).hexdigest()[:16]}"'


@contextmanager
def serving(server):
    with server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
