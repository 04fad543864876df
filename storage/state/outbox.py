"""The alerts that wait to be sent. `runs.raise_alert` puts them there."""

from dataclasses import asdict, dataclass, field
from datetime import datetime

from liftwatch.storage.database import Connection, Row, rows, run
from liftwatch.storage.state.runs import ALERT_COLUMNS, alert_body


@dataclass(frozen=True)
class Delivery:
    """One alert for one channel, as its last attempt has left it."""

    channel: str
    alert: Row
    """With the columns of the `alerts` view."""
    error: str | None = None
    reached: list[str] = field(default_factory=list)
    """The parts that have arrived, and are not to be sent again."""
    paused_until: datetime | None = None


def waiting(con: Connection) -> dict[str, list[Delivery]]:
    """By channel, and oldest first."""
    queues: dict[str, list[Delivery]] = {}
    for row in rows(
        con,
        f"""
        select channel, error, coalesce(reached, []) as reached, paused_until,
            {ALERT_COLUMNS}, run, id in (from store.standing) as standing
        from store.deliveries join store.alerts on alert = id
        where delivered_at is null order by position
        """,
    ):
        state = {key: row.pop(key) for key in ("channel", "error", "reached", "paused_until")}
        queues.setdefault(state["channel"], []).append(Delivery(alert=alert_body(row), **state))
    return queues


def note_attempt(con: Connection, delivery: Delivery, now: datetime) -> None:
    """Without an error, the alert has been delivered."""
    run(
        con,
        """
        update store.deliveries
        set attempts = attempts + 1, last_attempt_at = $now, error = $error,
            delivered_at = if($error is null, $now, null), paused_until = $paused_until,
            reached = if($error is null, null, $reached::varchar[])
        where alert = $alert and channel = $channel
        """,
        asdict(delivery) | {"alert": delivery.alert["id"], "now": now},
    )
