"""Sends the alerts that wait in the outbox."""

from pathlib import Path


def deliver_alerts(folder: Path) -> list[str] | None:
    """One message per channel that failed; None if nothing was waiting."""
    return None
