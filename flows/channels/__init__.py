"""Sends alerts to one channel: a webhook, or a service that Apprise knows.

Any part of an address may be a secret. So a failure is told in our own words, never in a
library's, and what libraries log meanwhile goes nowhere.
"""

import os
import re
from threading import Thread

from liftwatch.flows.channels import failures, services, webhooks
from liftwatch.flows.channels.failures import Failure
from liftwatch.flows.channels.overhearing import overheard
from liftwatch.storage.database import Row
from liftwatch.storage.settings.tables import Channel

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_CHAT_HOOK = re.compile(
    r"https://(hooks\.slack(-gov)?\.com/services|discord(app)?\.com/api/webhooks)/", re.IGNORECASE
)
"""Called webhooks by their makers, but they refuse every body except their own."""


def unset_variables(channel: Channel) -> list[str]:
    names = _VARIABLE.findall(channel.webhook or channel.url or "")
    return [name for name in dict.fromkeys(names) if not os.environ.get(name, "").strip()]


class Sender:
    """Keep one for all of a run's alerts, since it keeps to the service's rate limit."""

    def __init__(self, channel: Channel) -> None:
        self._unset = unset_variables(channel)
        template = channel.webhook or channel.url or ""
        address = _VARIABLE.sub(lambda name: os.environ.get(name[1], "").strip(), template).strip()
        is_json = channel.webhook and not _CHAT_HOOK.match(address)
        self._to = webhooks.Webhook(address) if is_json else services.Service(address)

    def send(self, alert: Row, reached: set[str]) -> Failure | None:
        """One attempt. It skips the parts in `reached`, and adds those that arrive."""
        if self._unset:
            names = " and ".join(self._unset)
            return Failure(f"set {names} in the environment that liftwatch runs in")
        outcome: list[Failure | None] = []

        def attempt() -> None:
            try:
                with overheard():
                    outcome.append(self._to.send(alert, reached))
            except Exception as error:
                outcome.append(Failure(f"it could not be sent ({type(error).__name__})"))

        # Libraries time each read, which bounds neither a name lookup nor a trickling answer.
        thread = Thread(target=attempt, daemon=True)
        thread.start()
        progress = None
        while thread.is_alive() and progress != (progress := (len(reached), self._to.timeout)):
            thread.join(2 * self._to.timeout)
        return outcome[0] if outcome else failures.silence(self._to.timeout)
