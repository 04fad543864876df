"""Empties the outbox: each channel in order, all channels at once.

An alert is marked only after it was sent, so a kill in between sends it again.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.flows.requests import utc_now
from liftwatch.storage import outbox
from liftwatch.storage.database import Row, open_store
from liftwatch.storage.project_file import load_settings
from liftwatch.storage.settings import Channel

BACKOFF_SECONDS: Sequence[float] = (1, 4)
LONGEST_WAIT_SECONDS = 30
"""A channel that asks for a longer pause is left to a later run."""


@dataclass(frozen=True)
class Attempt:
    channel: str
    alert: str
    error: str | None


def deliver_alerts(folder: Path) -> list[str] | None:
    """One message per channel that failed; None if nothing was waiting."""
    with open_store(folder) as con:
        waiting = outbox.waiting(con)
        channels = load_settings(folder).alerts if waiting else {}
        queues = {name: alerts for name, alerts in waiting.items() if name in channels}
        last = {}
        for attempt in _send_all(channels, queues):
            outbox.note_attempt(con, attempt.alert, attempt.channel, attempt.error, utc_now())
            last[attempt.channel] = attempt
    failures = [
        f'alert {attempt.alert} did not reach channel "{name}": {attempt.error}. '
        "The next run tries again."
        for name, attempt in sorted(last.items())
        if attempt.error
    ]
    return failures if queues else None


def send_test(folder: Path, names: Sequence[str] = ()) -> dict[str, str | None]:
    """Sends an alert of the kind `test`, which is not stored. Gives each channel's error."""
    channels, now = load_settings(folder).alerts, utc_now()
    if not channels:
        raise UsageError(
            'the project file has no channel. Add one: [alerts.team] with webhook = "https://..." '
            'or url = "slack://..."'
        )
    for name in names:
        if name not in channels:
            raise UsageError(f'there is no channel "{name}". {nearest(name, channels)}')
    alert: Row = {
        "id": f"test-{now:%Y%m%dT%H%M%S}",
        "experiment": "test",
        "kind": "test",
        "arm": None,
        "look": 0,
        "raised_at": f"{now.isoformat()}Z",
        "message": f"This is a test: alerts of the project {folder.resolve().name} arrive here.",
        "evidence": {},
        "run": 0,
        "standing": False,
    }
    queues = {name: [alert] for name in names or channels}
    errors = {attempt.channel: attempt.error for attempt in _send_all(channels, queues)}
    return {name: errors[name] for name in queues}


def _send_all(
    channels: Mapping[str, Channel], queues: Mapping[str, list[Row]]
) -> Iterator[Attempt]:
    """Every attempt, as it ends."""
    ended, abandoned = SimpleQueue[Attempt | None](), Event()

    def work(name: str) -> None:
        try:
            for attempt in _send_in_order(name, channels[name], queues[name], abandoned.wait):
                ended.put(attempt)
        finally:
            ended.put(None)

    for name in queues:
        Thread(target=work, args=[name], daemon=True).start()
    try:
        for _ in queues:
            yield from iter(ended.get, None)
    finally:
        abandoned.set()


def _send_in_order(
    name: str, channel: Channel, alerts: list[Row], abandoned_within: Callable[[float], bool]
) -> Iterator[Attempt]:
    """Stops at an alert that cannot be sent, so that no later one overtakes it."""
    from liftwatch.flows.channels import send

    for alert in alerts:
        for backoff in (*BACKOFF_SECONDS, None):
            failure = send(channel, alert)
            yield Attempt(name, alert["id"], failure.reason if failure else None)
            if not failure:
                break
            if backoff is None or failure.retry_after > LONGEST_WAIT_SECONDS:
                return
            if abandoned_within(max(backoff, failure.retry_after)):
                return
        if abandoned_within(0):
            return
