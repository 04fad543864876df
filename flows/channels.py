"""One attempt to send one alert, to a webhook or through Apprise.

Any part of an address may be a secret. So a failure is told in our own words, never in a
library's, and what libraries log meanwhile goes nowhere.
"""

import logging
import math
import os
import re
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.client import responses
from threading import Thread
from typing import Any
from urllib.parse import quote

from liftwatch.storage.database import Row
from liftwatch.storage.settings import Channel

TIMEOUT_SECONDS = 15.0

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_TONES = {"ship": "success", "harm": "failure", "invalid": "failure", "stale": "warning"}


@dataclass(frozen=True)
class Failure:
    reason: str
    retry_after: float = math.inf
    """Seconds until another try makes sense."""


def unset_variables(channel: Channel) -> list[str]:
    names = _VARIABLE.findall(channel.webhook or channel.url or "")
    return [name for name in dict.fromkeys(names) if not os.environ.get(name, "").strip()]


def send(channel: Channel, alert: Row) -> Failure | None:
    if unset := unset_variables(channel):
        return Failure(f"set {' and '.join(unset)} in the environment that liftwatch runs in")
    template = channel.webhook or channel.url or ""
    address = _VARIABLE.sub(lambda match: os.environ[match[1]].strip(), template).strip()
    outcome: list[Failure | None] = []

    def attempt() -> None:
        _overheard.set([])
        try:
            outcome.append((_post if channel.webhook else _notify)(address, alert))
        except Exception as error:
            outcome.append(Failure(f"it could not be sent ({type(error).__name__})"))

    # Libraries time each read, which bounds neither a name lookup nor a trickling answer.
    thread = Thread(target=attempt, daemon=True)
    thread.start()
    thread.join(2 * TIMEOUT_SECONDS)
    return outcome[0] if outcome else _silence()


def _post(url: str, alert: Row) -> Failure | None:
    import httpx

    headers = {"User-Agent": "liftwatch", "Idempotency-Key": quote(alert["id"], safe="")}
    try:
        with httpx.stream("POST", url, json=alert, headers=headers, timeout=TIMEOUT_SECONDS) as got:
            status, retry_after = got.status_code, got.headers.get("Retry-After", "0")
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        return Failure("`webhook` is no http(s) URL; an Apprise URL goes under `url`")
    except httpx.TimeoutException:
        return _silence()
    except httpx.TransportError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            return Failure("its certificate is not trusted; SSL_CERT_FILE names those that are")
        return Failure("the connection failed", 0)
    return None if 200 <= status < 300 else _refusal(status, _seconds(retry_after))


def _notify(url: str, alert: Row) -> Failure | None:
    import apprise

    service = apprise.Apprise()
    if not service.add(url):
        return Failure("Apprise does not accept its `url`; a JSON webhook goes under `webhook`")
    # Apprise escapes a text body for each service, but neither a title nor an @mention.
    title = re.sub(r"[^\w.-]+", " ", alert["id"]).strip()
    body = re.sub(r"(?<!\w)@", "@\N{ZERO WIDTH SPACE}", alert["message"])
    result = service.notify(
        body,
        f"liftwatch: {alert['kind'].replace('_', ' ')} ({title})",
        _TONES.get(alert["kind"], "info"),
        body_format=apprise.NotifyFormat.TEXT,
    )
    if result:
        return None
    said = " ".join(_overheard.get() or ())
    if status := re.search(r"error=(\d{3})\b", said):
        return _refusal(int(status[1]), 0)
    if "connection error" in said.lower():
        return Failure("the connection or the login failed", 0)
    return Failure("the service did not take it; `apprise -vv -b test URL` shows why", 0)


def _refusal(status: int, retry_after: float) -> Failure:
    reason = f"it answered HTTP {status} {responses.get(status, '')}".strip()
    if 300 <= status < 400:
        reason += "; give the address that it redirects to"
    return Failure(reason, retry_after if status in (408, 429) or status >= 500 else math.inf)


def _silence() -> Failure:
    """Not retried at once: the alert may have arrived, and the run has waited long enough."""
    return Failure(f"it did not answer within {TIMEOUT_SECONDS:g} s")


def _seconds(retry_after: str) -> float:
    """The header holds seconds or a date."""
    with suppress(ValueError):
        return float(int(retry_after))
    with suppress(ValueError, TypeError):
        return (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    return 0


_overheard: ContextVar[list[str] | None] = ContextVar("overheard", default=None)
_make_record = logging.getLogRecordFactory()


def _muted_while_sending(*args: Any, **kwargs: Any) -> logging.LogRecord:
    """Unlike a filter, this covers every library's logger; and it spares all other threads."""
    record = _make_record(*args, **kwargs)
    if (overheard := _overheard.get()) is not None:
        overheard.append(record.getMessage())
        record.msg, record.args, record.exc_info = "", (), None
        record.levelno = logging.NOTSET - 1  # below what any handler takes
    return record


logging.setLogRecordFactory(_muted_while_sending)
