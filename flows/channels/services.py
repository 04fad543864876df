"""Sends an alert through Apprise, to a chat, mail or paging service."""

import hashlib
import re
import time
from itertools import pairwise
from typing import Any

from liftwatch.analysis.decision.alert_kinds import ALERT_KINDS
from liftwatch.flows.channels import failures
from liftwatch.flows.channels.failures import Failure
from liftwatch.flows.channels.overhearing import RateLimited, answers
from liftwatch.storage.database import Row

# Never "success": paging services take that to mean "resolve the incident", and show nothing.
_TONES = {name: kind.tone for name, kind in ALERT_KINDS.items()}
_NEVER_STANDING = ("retracted", "test")


class Service:
    def __init__(self, url: str) -> None:
        self._url, self.timeout = url, failures.TIMEOUT_SECONDS
        self._plugin: Any = None

    def send(self, alert: Row, reached: set[str]) -> Failure | None:
        plugin = self._plugin = self._plugin or _load(self._url)
        if plugin is None:
            return Failure("its `url` is not one Apprise URL; a JSON webhook goes under `webhook`")
        self.timeout = max(plugin.request_timeout)
        parts, heard = _Parts(plugin, reached), answers.get()
        try:
            sent = plugin.notify(
                title=_title(alert),
                body=_body(alert, mentions=not _is_mail(plugin)),
                notify_type=_TONES.get(alert["kind"], "info"),
                body_format="text",
            )
        except RateLimited:
            return self._explain(heard, parts)
        if sent and not (heard and getattr(heard[-1], "is_redirect", False)):
            return None
        failure = self._explain(heard, parts)
        if parts.missed and parts.missed < parts.recipients and not failure.pause:
            share = f"{len(parts.missed)} of {len(parts.recipients)} recipients"
            return Failure(f"for {share}, {failure.reason}", blocks=False)
        return failure

    def _explain(self, heard: list[Any], parts: "_Parts") -> Failure:
        bad = [got for got in heard if isinstance(got, Exception) or got.status_code >= 300]
        if bad and not isinstance(bad[-1], Exception):
            return failures.refusal(bad[-1].status_code, bad[-1].headers.get("Retry-After"))
        if parts.longest_wait() >= (limit := min(self._plugin.request_timeout)):
            return failures.silence(limit)
        if bad:
            return failures.no_connection(bad[-1])
        reason = "the service did not take it; `apprise -vv -b test URL` shows why"
        return Failure(reason, passing=True)


def _load(url: str) -> Any:
    """Apprise's plugin for `url`, with defaults under which an alert arrives whole and as text."""
    import apprise

    asset = apprise.AppriseAsset(http_redirects=False)  # or a login page would count as delivery
    found = apprise.Apprise(url, asset=asset)
    if len(found) != 1:
        return None
    plugin: Any = found[0]
    if not re.search(r"[?&]overflow=", url):
        plugin.overflow_mode = apprise.OverflowMode.SPLIT
    if not re.search(r"[?&]rto=", url):
        plugin.socket_read_timeout = failures.TIMEOUT_SECONDS
    if not re.search(r"[?&]cto=", url):
        plugin.socket_connect_timeout = failures.TIMEOUT_SECONDS  # for mail, of every reply
    if plugin.service_name in ("Opsgenie", "Jira"):
        plugin.action = "new"  # the others act on an earlier alert, and succeed without one
    if plugin.service_name in ("Discord", "Mattermost"):
        plugin.notify_format = apprise.NotifyFormat.MARKDOWN  # so that Apprise escapes the text
    if _is_mail(plugin):  # a refused copy would fail the whole mail, though the others have it
        addressed = {address for _, address in plugin.targets}
        plugin.targets += [(False, copy) for copy in sorted((plugin.cc | plugin.bcc) - addressed)]
        plugin.cc, plugin.bcc = set(), set()
    return plugin


def _is_mail(plugin: Any) -> bool:
    return bool(plugin.service_name == "E-Mail")


def _title(alert: Row) -> str:
    """Apprise escapes no title, so this keeps nothing that could be markup."""
    name = re.sub(r"[^\w.-]+|\b_+|_+\b|__+", " ", alert["id"]).strip()
    return f"liftwatch: {alert['kind'].replace('_', ' ')} ({name})"


def _body(alert: Row, *, mentions: bool) -> str:
    text: str = alert["message"]
    if not alert["standing"] and alert["kind"] not in _NEVER_STANDING:
        text = f"This alert comes late, and no longer stands. {text}"
    return text.replace("@", "@\N{ZERO WIDTH SPACE}") if mentions else text


class _Parts:
    """Keeps `reached` up to date while a plugin sends, so that another try repeats nothing.

    A part is one piece of a long message, for one recipient. A plugin asks `is_delivered` before
    each recipient and calls `mark_delivered` after it, but on its own forgets both at once.
    """

    def __init__(self, plugin: Any, reached: set[str]) -> None:
        self._plugin, self._reached, self._piece = plugin, reached, ""
        self._asked: dict[str, str] = {}
        self._times = [time.monotonic()]
        plugin.send, plugin.is_delivered, plugin.mark_delivered = self._send, self._has, self._mark

    @property
    def recipients(self) -> set[str]:
        return set(self._asked.values())

    @property
    def missed(self) -> set[str]:
        return {recipient for part, recipient in self._asked.items() if part not in self._reached}

    def longest_wait(self) -> float:
        return max(later - earlier for earlier, later in pairwise([*self._times, time.monotonic()]))

    def _send(self, **piece: Any) -> bool:
        self._piece = f"{piece['index']} of {piece['total']}"
        if (whole := self._part("")) in self._reached:
            return True
        if sent := bool(type(self._plugin).send(self._plugin, **piece)):
            self._reached.add(whole)
        return sent

    def _has(self, key: object, per_message: bool = False) -> bool:
        self._times.append(time.monotonic())
        if per_message or type(key) is object:  # Apprise's own marks, which name no recipient
            return False
        self._asked[part := self._part(repr(key))] = repr(key)
        return part in self._reached

    def _mark(self, key: object, per_message: bool = False) -> None:
        if not (per_message or type(key) is object):
            self._reached.add(self._part(repr(key)))

    def _part(self, recipient: str) -> str:
        """A digest, since it is stored and a recipient is a part of the address."""
        return hashlib.sha256(f"{recipient}\0{self._piece}".encode()).hexdigest()[:16]
