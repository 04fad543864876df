"""Why an alert did not arrive, and what to do about it. One rule for every kind of channel."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.client import responses

TIMEOUT_SECONDS = 15.0
LONGEST_PAUSE_SECONDS = 3600
"""A wrong `Retry-After` must not shut a channel for days."""


@dataclass(frozen=True)
class Failure:
    reason: str
    passing: bool = False
    """Whether another try within this run may help."""
    pause: float = 0
    """The seconds for which the channel has asked to be left alone."""
    blocks: bool = True
    """False if the channel works and the fault lies with this alert, or with some recipients."""


def refusal(status: int, retry_after: str | None) -> Failure:
    reason = f"it answered HTTP {status} {responses.get(status, '')}".strip()
    if 300 <= status < 400:
        return Failure(f"{reason}; give the address that it redirects to")
    if status in (408, 429) or status >= 500:
        pause = min(max(_seconds(retry_after or "0"), 0), LONGEST_PAUSE_SECONDS)
        return Failure(reason, passing=True, pause=pause)
    return Failure(reason, blocks=status not in (400, 413, 422))


def silence(seconds: float) -> Failure:
    """Not retried at once: the alert may have arrived, and the run has waited long enough."""
    return Failure(f"it did not answer within {seconds:g} s")


def no_connection(error: Exception) -> Failure:
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return Failure(
            "its certificate is not trusted; SSL_CERT_FILE (for a `url`, REQUESTS_CA_BUNDLE) "
            "names those that are"
        )
    return Failure("the connection failed", passing=True)


def _seconds(retry_after: str) -> float:
    """The header holds seconds or a date."""
    if retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after)
    with suppress(ValueError, TypeError):
        return (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
    return 0
