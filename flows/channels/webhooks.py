"""Posts an alert as JSON."""

import re
from urllib.parse import quote

from liftwatch.flows.channels import failures
from liftwatch.flows.channels.failures import Failure
from liftwatch.storage.database import Row

_MICROSOFT = re.compile(
    r"https://[^/]+\.(logic\.azure\.\w+|powerplatform\.com|webhook\.office\.com)[:/]", re.IGNORECASE
)


class Webhook:
    def __init__(self, url: str) -> None:
        self._url, self.timeout = url, failures.TIMEOUT_SECONDS

    def send(self, alert: Row, reached: set[str]) -> Failure | None:
        import httpx

        body = alert | _card(alert["message"]) if _MICROSOFT.match(self._url) else alert
        headers = {"User-Agent": "liftwatch", "Idempotency-Key": quote(alert["id"], safe="")}
        try:
            with httpx.stream(
                "POST", self._url, json=body, headers=headers, timeout=self.timeout
            ) as answer:
                if answer.is_success:
                    return None
                return failures.refusal(answer.status_code, answer.headers.get("Retry-After"))
        except (httpx.InvalidURL, httpx.UnsupportedProtocol):
            return Failure("`webhook` is no http(s) URL; an Apprise URL goes under `url`")
        except httpx.TimeoutException:
            return failures.silence(self.timeout)
        except httpx.TransportError as error:
            return failures.no_connection(error)


def _card(text: str) -> Row:
    """Teams accepts any JSON, and shows only a card. A `TextRun` takes no markup.

    It goes beside the alert's fields, as a team's own workflow has the same kind of address.
    """
    block = {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text}]}
    card = {"type": "AdaptiveCard", "version": "1.2", "body": [block]}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}
