"""The alerts that wait to be sent. `ledger.raise_alert` puts them there."""

from datetime import datetime

from liftwatch.storage.database import Connection, Row, rows, run
from liftwatch.storage.ledger import ALERT_COLUMNS, alert_body


def waiting(con: Connection) -> dict[str, list[Row]]:
    """By channel and oldest first, with the columns of the `alerts` view."""
    queues: dict[str, list[Row]] = {}
    for row in rows(
        con,
        f"""
        select channel, {ALERT_COLUMNS}, run, id in (from store.standing) as standing
        from store.deliveries join store.alerts on alert = id
        where delivered_at is null order by position
        """,
    ):
        queues.setdefault(row.pop("channel"), []).append(alert_body(row))
    return queues


def note_attempt(
    con: Connection, alert: str, channel: str, error: str | None, now: datetime
) -> None:
    """Without an error, the alert has been delivered."""
    run(
        con,
        """
        update store.deliveries
        set attempts = attempts + 1, last_attempt_at = $now, error = $error,
            delivered_at = if($error is null, $now, null)
        where alert = $alert and channel = $channel
        """,
        {"alert": alert, "channel": channel, "error": error, "now": now},
    )
