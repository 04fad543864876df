"""Chat, mail and paging services, each as a loopback mock that keeps the service's own rules."""

import asyncio
import json
import re
import time
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import httpx
import pytest
import requests
from aiosmtpd.controller import Controller
from apprise import URLBase
from endpoints import HANG, ClosedPort, Webhook, add_tables, reverse, winning
from markdown_it import MarkdownIt

from liftwatch.flows import deliver
from liftwatch.flows.channels import Sender, failures
from liftwatch.storage.settings.tables import Channel

pytestmark = pytest.mark.drill

HOSTILE = "<b>x</b> <!channel> <at>boss</at> x@everyone *b* [click](http://a.invalid) <@123>"
SLACK = "https://hooks.slack.com/services/T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"
DISCORD = f"https://discord.com/api/webhooks/{'1' * 24}/{'t' * 64}"
TEAMS = "https://prod-1.westus.logic.azure.com/workflows/abc1/triggers/manual/paths/invoke?sig=s1"
MATTERMOST = "mmosts://mattermost.invalid/3ccdd113474722377935511fc85d3dd4"


def slack(path, body):
    shown = [body.get("text", ""), *(part["text"] for part in body.get("attachments", []))]
    return (200, "ok", "".join(shown)) if any(shown) else (400, "no_text", None)


def discord(path, body):
    fits = 0 < len(body.get("content", "")) <= 2000
    return (204, "", body["content"]) if fits else (400, '{"code": 50035}', None)


def mattermost(path, body):
    return (200, "ok", body["text"]) if body.get("text") else (400, "{}", None)


def teams(path, body):
    """Accepts anything, and shows only cards."""
    cards = [part["content"] for part in body.get("attachments", [])]
    return 202, "", json.dumps([card["body"] for card in cards]) if cards else None


def opsgenie(path, body):
    """A note, or an order to close, pages nobody."""
    is_new = path.endswith("/v2/alerts")
    return 202, '{"requestId": "r1"}', body["description"] if is_new else None


def pagerduty(path, body):
    return 202, "{}", body["payload"]["summary"] if body["event_action"] == "trigger" else None


def splunk(path, body):
    return 200, "{}", None if body["message_type"] == "RECOVERY" else body["state_message"]


RULES = {
    "hooks.slack.com": slack,
    "discord.com": discord,
    "mattermost.invalid": mattermost,
    "prod-1.westus.logic.azure.com": teams,
    "api.opsgenie.com": opsgenie,
    "api.atlassian.com": opsgenie,
    "events.pagerduty.com": pagerduty,
    "alert.victorops.com": splunk,
}


class _Service(BaseHTTPRequestHandler):
    """The path begins with the host that was meant. The server's `answers` go before its rules."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.at = time.monotonic()
        self.server.requests.append(self)
        if self.server.answers and (answer := self.server.answers.pop(0)):
            return self.reply(answer[0], "", answer[1])
        status, reply, shown = RULES[self.path.split("/")[1]](self.path, body)
        if shown:
            self.server.accepted.append(shown)
        time.sleep(self.server.delay)
        self.reply(status, reply)

    def do_GET(self):
        self.reply(200, "Please log in")

    def reply(self, status, text, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def services(monkeypatch):
    """Their hosts are fixed, so every request is turned toward loopback before it leaves."""
    with_requests, with_httpx = requests.Session.send, httpx.Client.send

    def turned(url):
        meant = urlsplit(str(url))
        is_ours = meant.hostname == "127.0.0.1"
        return url if is_ours else f"http://{server.address}/{meant.hostname}{meant.path}"

    def turn_requests(session, request, **options):
        request.url = turned(request.url)
        return with_requests(session, request, **options | {"proxies": {}})

    def turn_httpx(client, request, **options):
        request.url = httpx.URL(turned(request.url))
        return with_httpx(client, request, **options)

    monkeypatch.setattr(deliver, "BACKOFF_SECONDS", (0, 0))
    monkeypatch.setattr(requests.Session, "send", turn_requests)
    monkeypatch.setattr(httpx.Client, "send", turn_httpx)
    with Webhook() as server:
        server.RequestHandlerClass, server.delay = _Service, 0
        yield server


@pytest.fixture
def mailbox():
    class Mailbox(list):
        refused, delay = {}, 0

        async def handle_RCPT(self, server, session, envelope, address, options):
            if address not in self.refused:
                envelope.rcpt_tos.append(address)
            return self.refused.get(address, "250 OK")

        async def handle_DATA(self, server, session, envelope):
            mail = message_from_bytes(envelope.content, policy=policy.default)
            self.extend((address, mail) for address in envelope.rcpt_tos)
            await asyncio.sleep(self.delay)
            return "250 OK"

        def of(self, name):
            return [mail for address, mail in self if address == f"{name}@example.com"]

    with ClosedPort() as free:
        port = free.port
    mails = Mailbox()
    mails.url = f"mailto://127.0.0.1:{port}?from=liftwatch@example.com&to=team@example.com"
    server = Controller(mails, hostname="127.0.0.1", port=port, ready_timeout=60)
    server.start()
    yield mails
    server.stop()


def alert(message="Ship B.", **fields):
    return {"id": "e-1", "kind": "ship", "message": message, "standing": True} | fields


def send(what, **address):
    return Sender(Channel(**address)).send(what, set())


@pytest.mark.parametrize("kind", ["ship", "test", "harm", "hold"])
@pytest.mark.parametrize(
    "url", ["opsgenie://key1", "jira://key1", "pagerduty://key1@api1", "splunk://route1@key1"]
)
def test_paging_services_show_every_kind(services, url, kind):
    assert send(alert(kind=kind), url=url) is None
    [shown] = services.accepted
    assert "Ship B." in shown


def test_two_services_in_one_url_are_refused_so_that_neither_is_dropped(services):
    assert "not one Apprise URL" in send(alert(), url=f"{DISCORD} {MATTERMOST}").reason
    assert services.requests == []


def test_a_login_page_is_no_delivery(services):
    services.answers = [(302, {"Location": "/login"})]
    failure = send(alert(), url=MATTERMOST)
    assert "HTTP 302 Found; give the address that it redirects to" in failure.reason


@pytest.mark.parametrize("key", ["url", "webhook"])
@pytest.mark.parametrize("address", [SLACK, DISCORD, TEAMS])
def test_a_chat_address_works_under_either_key(services, key, address):
    assert send(alert("Ship B"), **{key: address}) is None
    [shown] = services.accepted
    assert "Ship B" in shown


@pytest.mark.parametrize("url", [DISCORD, MATTERMOST])
def test_markdown_chats_show_names_as_text(services, url):
    assert send(alert(HOSTILE, id=f"_a_ __b__ {HOSTILE}-1"), url=url) is None
    [shown] = services.accepted
    inline = [part for block in MarkdownIt().parse(shown) for part in block.children or []]
    assert {part.type for part in inline} <= {"text", "softbreak"}
    rendered = "".join(part.content for part in inline)
    assert not re.search(r"@\w", rendered)
    assert HOSTILE in rendered.replace("\N{ZERO WIDTH SPACE}", "")


@pytest.mark.parametrize(
    ("url", "forbidden"), [(SLACK, ["<!channel>", "<b>"]), (TEAMS, ["<at>", "[click]("])]
)
def test_other_chats_show_names_as_text(services, url, forbidden):
    assert send(alert(HOSTILE, id=f"{HOSTILE}-1"), url=url) is None
    [shown] = services.accepted
    assert "everyone" in shown
    assert [text for text in ["@everyone", *forbidden] if text in shown] == []


def test_a_long_message_arrives_whole_and_once_though_a_piece_fails(services):
    words = [f"w{i}." for i in range(900)]
    services.answers = [None, (500, {})]
    sender, reached = Sender(Channel(url=DISCORD)), set()
    assert sender.send(alert(" ".join(words)), reached).passing
    assert sender.send(alert(" ".join(words)), reached) is None
    shown = " ".join(services.accepted).replace("\\", "")
    assert sorted(re.findall(r"w\d+\.", shown)) == sorted(words)


def test_a_rate_limit_stops_the_other_pieces_too(services):
    services.answers = [(429, {"Retry-After": "90.5"})]
    assert send(alert("word " * 900), url=DISCORD).pause == 90.5
    assert len(services.requests) == 1


def test_a_backlog_keeps_to_slacks_message_a_second(project, services):
    winning(project, alerts={"team": {"url": "${UNSET}"}}).run()
    reverse(project)
    add_tables(project, alerts={"team": {"url": SLACK}}).run_ok()
    first, second = services.requests
    assert second.at - first.at >= 0.5
    assert ["no longer stands" in shown for shown in services.accepted] == [True, False]


def test_a_reply_that_is_too_slow_for_apprise_is_waited_for(services, mailbox, monkeypatch):
    monkeypatch.setattr(URLBase, "socket_read_timeout", 0.05)
    monkeypatch.setattr(URLBase, "socket_connect_timeout", 0.05)
    services.delay = mailbox.delay = 0.2
    assert send(alert(), url=DISCORD) is None
    assert send(alert(), url=mailbox.url) is None


def test_a_silent_service_gets_no_second_copy_in_the_run(project, mailbox, monkeypatch):
    monkeypatch.setattr(failures, "TIMEOUT_SECONDS", 0.5)
    mailbox.delay = 600
    with Webhook(HANG) as chat:
        channels = {"chat": {"url": f"json://{chat.address}"}, "mail": {"url": mailbox.url}}
        problems = winning(project, alerts=channels).run().problems
    assert ["did not answer" in problem for problem in problems] == [True, True]
    assert project.rows("select attempts from deliveries") == [(1,), (1,)]


def test_a_refused_recipient_neither_floods_nor_blocks_the_others(project, mailbox):
    def subjects(name):
        return [mail["Subject"][-4:-1] for mail in mailbox.of(name)]

    mailbox.refused = {"gone@example.com": "550 No such user"}
    url = f"{mailbox.url},gone@example.com"
    winning(project, alerts={"mail": {"url": url}}).run()
    reverse(project)
    [problem] = project.run().problems
    assert "for 1 of 2 recipients" in problem
    assert subjects("team") == ["e-1", "e-2"]
    assert "example.com" not in problem

    add_tables(project, alerts={"mail": {"url": url.replace("gone", "new")}}).run_ok()
    assert subjects("team") == subjects("new") == ["e-1", "e-2"]


def test_a_refused_copy_floods_nobody(mailbox):
    mailbox.refused = {"gone@example.com": "550 No such user"}
    url = f"{mailbox.url}&cc=gone@example.com&bcc=boss@example.com"
    sender, reached = Sender(Channel(url=url)), set()
    assert not any(sender.send(alert(), reached).blocks for _ in range(2))
    assert len(mailbox.of("team")) == len(mailbox.of("boss")) == 1


def test_mail_arrives_with_names_as_text(project, mailbox):
    project.shop(arms=["A", HOSTILE]).enrol({"A": (50, 1000), HOSTILE: (150, 1000)})
    add_tables(project, alerts={"mail": {"url": mailbox.url}}).run_ok()
    [mail] = mailbox.of("team")
    assert mail["Subject"] == "liftwatch: ship (e-1)"
    parts = {part.get_content_type(): part for part in mail.walk()}
    assert f"Ship {HOSTILE}" in parts["text/plain"].get_content()
    assert "text/html" not in parts


def test_html_mail_and_subjects_keep_text_as_text(mailbox):
    hostile = alert(HOSTILE, id="a\r\nBcc: <x@example.com>-1")
    assert send(hostile, url=f"{mailbox.url}&format=html") is None
    [mail] = mailbox.of("team")
    assert (mail["Subject"], mail["Bcc"]) == ("liftwatch: ship (a Bcc x example.com -1)", None)
    html = mail.get_body(["html"]).get_content()
    assert "&lt;b&gt;x" in html
    assert "<b>" not in html
