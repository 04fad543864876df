"""Requests to a bucket. A failure is told in words of ours, as a server's reply may quote keys."""

import configparser
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from threading import Event
from typing import Any

from liftwatch.storage.extras import missing_extra
from liftwatch.storage.formats.limits import MB, Unavailable
from liftwatch.storage.sources.listing import Found

SILENCE = timedelta(seconds=20)
"""How long a server may send nothing."""
RETRIES = 3
_PAGE = 1000
_VARIABLES = {"s3": "AWS_", "gs": "GOOGLE_", "az": "AZURE_"}
_CREDENTIALS = {
    "s3": "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "gs": "Set GOOGLE_APPLICATION_CREDENTIALS",
    "az": "Set AZURE_STORAGE_ACCOUNT_NAME, and AZURE_STORAGE_ACCOUNT_KEY or a SAS token",
}


class Outage(Unavailable):
    """The fault is the server's or the network's, so other requests will fare no better."""


class Denied(Unavailable):
    pass


class Bucket:
    def __init__(self, url: str) -> None:
        """`url` may be that of anything in it."""
        self.url, self._scheme = root_of(url), url.partition(":")[0]
        if remedy := missing_extra("obstore", "buckets"):
            raise Unavailable(f"a bucket {remedy}")
        from obstore.store import from_url

        endpoints = _endpoints(_VARIABLES[self._scheme])
        options: dict[str, Any] = {
            "client_options": {
                "read_timeout": SILENCE,
                "timeout": timedelta(hours=1),
                "allow_http": any(endpoint.startswith("http://") for endpoint in endpoints),
            },
            "retry_config": {"max_retries": RETRIES, "retry_timeout": 1.5 * SILENCE},
        }
        with self._asking("opened"):
            self._store = from_url(
                self.url, **options, **(_profile() if self._scheme == "s3" else {})
            )

    def list(self, folder: str, most: int | None = None) -> list[Found]:
        """The objects below `folder`, a key, at any depth."""
        with self._asking("listed"):
            pages = self._store.list(folder or None, chunk_size=most or _PAGE)
            return list(map(self._found, next(iter(pages), []) if most else pages.collect()))

    def look_at(self, key: str) -> Found | None:
        with self._asking("listed"):
            try:
                return self._found(self._store.head(key))
            except FileNotFoundError:
                return None

    def download(self, file: Found, to: Path, stop: Event) -> None:
        """Only the version that was listed, where its stamp names one."""
        tag = file.stamp.partition(":")[2]
        with self._asking("fetched"), to.open("wb") as copy:
            reply = self._store.get(key_of(file.path), options={"if_match": tag} if tag else {})
            for chunk in reply.stream(min_chunk_size=MB):
                if stop.is_set():
                    raise Outage("it was not fetched. A later run will load it.")
                copy.write(chunk)

    def _found(self, meta: Any) -> Found:
        url, size, tag = f"{self.url}/{meta['path']}", meta["size"], meta["e_tag"]
        stamp = f"{size}:{tag}" if tag else f"{size}@{meta['last_modified'].timestamp()}"
        return Found(url, url, size, stamp)

    @contextmanager
    def _asking(self, done: str) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except BaseException as error:
            is_panic = type(error).__name__ == "PanicException"  # it cannot be imported
            if not (is_panic or isinstance(error, BaseError | OSError | ValueError)):
                raise
            kind, cause = _explain(error, _CREDENTIALS[self._scheme])
            raise kind(f"it could not be {done}: {cause}.") from None


def root_of(url: str) -> str:
    return "/".join(url.split("/")[:3])


def key_of(url: str) -> str:
    return "/".join(url.split("/")[3:])


def _endpoints(prefix: str) -> list[str]:
    """Also checks the provider's variables, since obstore panics at these slips."""
    variables = {name: value for name, value in os.environ.items() if name.startswith(prefix)}
    endpoints = [
        name for name in variables if re.search(r"_ENDPOINT(_URL(_S3)?)?$|_BASE_URL$", name)
    ]
    for name, value in variables.items():
        if name in endpoints and not re.fullmatch(r"https?://[!-~]+", value):
            raise Unavailable(f"it could not be opened: write {name} as https://HOST:PORT.")
        if re.search(r"(_ID|_TOKEN|_REGION|_NAME)$", name) and re.search(r"[^ -~]", value):
            raise Unavailable(f"it could not be opened: {name} holds a line end or the like.")
    return [variables[name] for name in endpoints]


def _profile() -> dict[str, Any]:
    """The keys and the region in AWS's own files, which obstore does not read."""
    environment = os.environ
    if "AWS_ACCESS_KEY_ID" in environment:
        return {}
    name, settings = environment.get("AWS_PROFILE") or "default", dict[str, str]()
    for variable, usual, section in (
        ("AWS_CONFIG_FILE", "~/.aws/config", name if name == "default" else f"profile {name}"),
        ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", name),
    ):
        parser, path = configparser.RawConfigParser(strict=False), environment.get(variable, usual)
        try:
            parser.read(os.path.expanduser(path), encoding="utf-8")  # noqa: PTH111 (a user may have no home)
        except (configparser.Error, UnicodeError):
            raise Unavailable(f"it could not be opened: {path} is damaged.") from None
        settings.update(parser.items(section) if parser.has_section(section) else ())
    keys = ("access_key_id", "secret_access_key", "session_token")
    found = {key: settings[f"aws_{key}"] for key in keys if f"aws_{key}" in settings}
    if environment.get("AWS_PROFILE") and not found:
        raise Unavailable(
            f'it could not be opened: the AWS profile "{name}" has no keys. For one that signs in '
            "or takes a role, set what `aws configure export-credentials --format env` prints."
        )
    if "region" in settings and not {"AWS_REGION", "AWS_DEFAULT_REGION"} & environment.keys():
        found["region"] = settings["region"]
    return found


def _explain(error: BaseException, credentials: str) -> tuple[type[Unavailable], str]:
    """obstore gives most failures one type, so their text has to tell them apart."""
    if isinstance(error, OSError) and error.errno:
        return Outage, str(error.strerror)
    text = f"{type(error).__name__} {error}"
    status = re.search(r"status code: (\d{3})", text)
    code = re.search(r"<Code>([A-Za-z]{1,50})</Code>", text)
    reply = " ".join(found[1] for found in (status, code) if found)
    if re.search(r"/latest/api/token|/computeMetadata/|/oauth2/|TokenRequest", text):
        return Outage, f"no credentials were found, or they were not accepted. {credentials}"
    if re.search(r"NoSuchBucket|ContainerNotFound", reply):
        return Outage, "there is no such bucket"
    if re.search(r"^301|AuthorizationHeaderMalformed", reply) or "without LOCATION" in text:
        return Outage, "the bucket is in another region. Set AWS_REGION"
    if "InvalidObjectState" in reply:
        return Unavailable, "it is archived. Restore it, or leave it out of `path`"
    if reply.startswith(("401", "403")) or re.match("PermissionDenied|Unauthenticated", text):
        return (
            Denied,
            f"access was denied ({reply or 403}). {credentials}, with the right to list and read",
        )
    if re.match("Precondition|(File)?NotFound", text):
        return Unavailable, "it was changed or removed meanwhile. A later run will look again"
    if reply:
        return Outage, f"the server answered {reply}. A later run will try again"
    if re.search(r"TimedOut|timed out", text):
        return Outage, "the server did not answer in time. A later run will try again"
    if re.search(r"HTTP error|HttpError", text):
        return Outage, "the server could not be reached, or broke off. A later run will try again"
    if re.search(r"InvalidPath|EmptySegment|BadSegment", text):
        return (
            Unavailable,
            "a key has an empty part, `..` or a control character. Rename that object",
        )
    return Outage, f"the credentials are incomplete, or the endpoint is wrong. {credentials}"
