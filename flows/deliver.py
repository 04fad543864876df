"""Empties the outbox: each channel in order, all channels at once.

An alert is marked only after it was sent, so a kill in between sends it again.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread

from liftwatch.analysis.errors import UsageError, nearest
from liftwatch.flows.requests import utc_now
from liftwatch.storage.database import Row
from liftwatch.storage.settings.project_file import load_settings
from liftwatch.storage.settings.tables import Channel
from liftwatch.storage.state import outbox
from liftwatch.storage.state.outbox import Delivery
from liftwatch.storage.store import open_store

BACKOFF_SECONDS: Sequence[float] = (1, 4)
LONGEST_WAIT_SECONDS = 30
"""A channel that asks for a longer pause is left to a later run."""


def deliver_alerts(folder: Path) -> list[str] | None:
    """One message per channel that failed; None if nothing was waiting."""
    with open_store(folder) as con:
        waiting = outbox.waiting(con)
        channels = load_settings(folder).alerts if waiting else {}
        queues = {name: queue for name, queue in waiting.items() if name in channels}
        for attempt in _send_all(channels, queues):
            outbox.note_attempt(con, attempt, utc_now())
        left = outbox.waiting(con) if queues else {}
    failures = [_complaint(left[name]) for name in sorted(queues) if name in left]
    return failures if queues else None


def _complaint(queue: list[Delivery]) -> str:
    first, until = queue[0], _paused_until(queue)
    when = f"The first run after {until:%H:%M:%S} UTC" if until else "The next run"
    return (
        f'alert {first.alert["id"]} did not reach channel "{first.channel}": {first.error}. '
        f"{when} tries again."
    )


def _paused_until(queue: list[Delivery]) -> datetime | None:
    now = utc_now()
    return next((d.paused_until for d in queue if d.paused_until and d.paused_until > now), None)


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
    queues = {name: [Delivery(name, alert)] for name in names or channels}
    errors = {attempt.channel: attempt.error for attempt in _send_all(channels, queues)}
    return {name: errors[name] for name in queues}


def _send_all(
    channels: Mapping[str, Channel], queues: Mapping[str, list[Delivery]]
) -> Iterator[Delivery]:
    """Every attempt, as it ends."""
    ended, abandoned = SimpleQueue[Delivery | None](), Event()

    def work(name: str) -> None:
        try:
            for attempt in _send_in_order(channels[name], queues[name], abandoned.wait):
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
    channel: Channel, queue: list[Delivery], abandoned_within: Callable[[float], bool]
) -> Iterator[Delivery]:
    """Stops where the channel fails, so that no later alert overtakes one that waits for it."""
    from liftwatch.flows.channels import Sender

    if (until := _paused_until(queue)) is not None:
        seconds = (until - utc_now()).total_seconds()
        if seconds > LONGEST_WAIT_SECONDS or abandoned_within(seconds):
            return
    sender, unmended = Sender(channel), set[str]()
    for delivery in queue:
        if delivery.error in unmended:  # or one bad address would slow each run more than the last
            continue
        reached = set(delivery.reached)
        for backoff in (*BACKOFF_SECONDS, None):
            failure = sender.send(delivery.alert, reached)
            if not failure:
                yield replace(delivery, error=None, paused_until=None)
                break
            until = utc_now() + timedelta(seconds=failure.pause) if failure.pause else None
            yield replace(delivery, error=failure.reason, reached=[*reached], paused_until=until)
            if not failure.blocks:
                unmended.add(failure.reason)
                break
            if backoff is None or not failure.passing or failure.pause > LONGEST_WAIT_SECONDS:
                return
            if abandoned_within(max(backoff, failure.pause)):
                return
        if abandoned_within(0):
            return
