import json
import logging
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy
from email.utils import format_datetime

import pytest
from aiosmtpd.controller import Controller
from endpoints import HANG, ClosedPort, Webhook, add_tables, eventually, reverse, winning

from liftwatch.flows import channels, delivery
from liftwatch.storage.settings import Channel

SECRET = "s3cr3t-t0ken"
HOSTILE = "<b>x</b> <!channel> <at>boss</at> @everyone [a](http://a.invalid)"


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(delivery, "BACKOFF_SECONDS", (0, 0))


@pytest.fixture
def mailbox():
    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append(message_from_bytes(envelope.content, policy=policy.default))
            return "250 OK"

    with ClosedPort() as free:
        port = free.port
    mails = Mailbox()
    mails.url = f"mailto://127.0.0.1:{port}?from=liftwatch@example.com&to=team@example.com"
    server = Controller(mails, hostname="127.0.0.1", port=port, ready_timeout=60)
    server.start()
    yield mails
    server.stop()


def statuses(project):
    return project.rows("select alert, channel, status, attempts from deliveries")


def hook(url):
    return {"team": {"webhook": url}}


def test_a_webhook_gets_the_row_of_alerts_once(project):
    with Webhook() as team:
        winning(project, alerts=hook(team.url)).run_ok()
        project.run_ok()
    [body] = team.accepted
    [row] = project.sql("from alerts").to_dicts()
    assert datetime.fromisoformat(body["raised_at"]) == row["raised_at"].replace(tzinfo=UTC)
    assert body == row | {"raised_at": body["raised_at"], "evidence": json.loads(row["evidence"])}
    assert team.requests[0].headers["Idempotency-Key"] == "e-1"
    assert statuses(project) == [("e-1", "team", "delivered", 1)]


@pytest.mark.parametrize(
    ("answers", "error"),
    [
        ([500, 503, 500], "HTTP 500"),
        ([429, 429, 429], "HTTP 429"),
        ([(429, {"Retry-After": "3600"})], "HTTP 429"),
        ([404], "HTTP 404"),
        ([(302, {"Location": "/elsewhere"})], "redirects"),
        ([HANG], "did not answer"),
    ],
)
def test_what_fails_is_sent_by_a_later_run(project, monkeypatch, answers, error):
    with Webhook(*answers) as team:
        winning(project, alerts=hook(team.url))
        with monkeypatch.context() as impatient:
            if HANG in answers:
                impatient.setattr(channels, "TIMEOUT_SECONDS", 0.3)
            failed = project.command("run")
            eventually(lambda: not team.answers)
        assert failed.exit_code == 1
        assert error in failed.stderr
        assert statuses(project) == [("e-1", "team", "failed", len(answers))]
        project.run_ok()
    assert team.ids == ["e-1"]
    assert project.rows("select status, error from deliveries") == [("delivered", None)]


def test_a_webhook_that_was_down_gets_its_alerts_in_order(project):
    with ClosedPort() as down:
        winning(project, alerts=hook(f"http://127.0.0.1:{down.port}/hook")).run()
        reverse(project)
        assert "the connection failed" in project.run().problems[0]
    assert statuses(project) == [("e-1", "team", "failed", 6), ("e-2", "team", "pending", 0)]
    with Webhook(500, port=down.port) as team:
        project.run_ok()
    assert [(body["id"], body["standing"]) for body in team.accepted] == [
        ("e-1", False),
        ("e-2", True),
    ]


def test_a_hanging_channel_holds_up_no_other(project, monkeypatch):
    monkeypatch.setattr(channels, "TIMEOUT_SECONDS", 600)
    with Webhook(HANG) as dead, Webhook() as live:
        winning(project, alerts={"a": {"webhook": dead.url}, "b": {"webhook": live.url}})
        run = threading.Thread(target=project.run)
        run.start()
        eventually(lambda: live.accepted and dead.requests)
        assert run.is_alive()
        dead.released.set()
        run.join()
    assert statuses(project) == [("e-1", "a", "delivered", 2), ("e-1", "b", "delivered", 1)]


def test_channels_get_only_what_they_ask_for(project):
    with Webhook() as team, Webhook() as pager:
        alerts = hook(team.url) | {"pager": {"webhook": pager.url, "kinds": ["keep_control"]}}
        winning(project, alerts=alerts).run_ok()
        reverse(project)
        project.run_ok()
    assert (team.ids, pager.ids) == (["e-1", "e-2"], ["e-2"])


def test_retry_after_is_waited_out(project):
    with Webhook((429, {"Retry-After": "1"})) as team:
        assert winning(project, alerts=hook(team.url)).command("notify").exit_code == 0
    first, second = team.requests
    assert second.at - first.at >= 1


def test_retry_after_may_be_a_date():
    later = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    with Webhook((503, {"Retry-After": later}), (503, {"Retry-After": "soon"})) as team:
        dated, garbled = (channels.send(Channel(webhook=team.url), {"id": "x"}) for _ in "12")
    assert 3000 < dated.retry_after <= 3600
    assert garbled.retry_after == 0


def test_an_alert_waits_for_its_variable(project, monkeypatch):
    with Webhook() as team:
        [problem] = winning(project, alerts=hook("${TEAM_HOOK}")).run().problems
        assert "set TEAM_HOOK in the environment" in problem
        monkeypatch.setenv("TEAM_HOOK", f"{team.url}\n")
        project.run_ok()
    assert team.ids == ["e-1"]


def test_secrets_reach_no_log_message_or_file(project, monkeypatch, caplog):
    monkeypatch.setenv("TOKEN", SECRET)
    caplog.set_level(1)
    caplog.set_level(1, "apprise")
    with Webhook(*[500] * 6) as failing, Webhook() as live, ClosedPort() as down:
        addresses = {
            "live": live.address,
            "failing": failing.address,
            "down": f"127.0.0.1:{down.port}",
            "malformed": "127.0.0.1:${TOKEN}",
        }
        alerts = {
            f"{name} {key}": {key: f"{scheme}://me:${{TOKEN}}@{address}/${{TOKEN}}?k=${{TOKEN}}"}
            for name, address in addresses.items()
            for key, scheme in [("webhook", "http"), ("url", "json")]
            if (name, key) != ("malformed", "url")
        } | {"unknown": {"url": "nosuch://${TOKEN}"}, "bare": {"webhook": "${TOKEN}"}}
        result = winning(project, alerts=alerts).command("run")
    assert [SECRET in request.path for request in live.requests] == [True, True]
    assert result.stderr.count("did not reach") == len(alerts) - 2
    assert result.stderr.count("HTTP 500") == 2
    assert SECRET not in result.output + caplog.text + str(project.rows("from deliveries"))
    for file in filter(lambda path: path.is_file(), project.folder.rglob("*")):
        assert SECRET.encode() not in file.read_bytes()
    logging.getLogger("httpx").warning("others may still log")
    assert "others may still log" in caplog.text


def test_mail_arrives_with_names_as_text(project, mailbox):
    project.shop(arms=["A", HOSTILE]).enrol({"A": (50, 1000), HOSTILE: (150, 1000)})
    add_tables(project, alerts={"mail": {"url": mailbox.url}}).run_ok()
    [mail] = mailbox
    assert mail["Subject"] == "liftwatch: ship (e-1)"
    parts = {part.get_content_type(): part for part in mail.walk()}
    assert "Ship <b>x</b>" in parts["text/plain"].get_content()
    assert "text/html" not in parts


def test_html_mail_and_subjects_keep_text_as_text(mailbox):
    alert = {"id": "a\r\nBcc: <x@example.com>-1", "kind": "ship", "message": HOSTILE}
    assert channels.send(Channel(url=f"{mailbox.url}&format=html"), alert) is None
    [mail] = mailbox
    assert (mail["Subject"], mail["Bcc"]) == ("liftwatch: ship (a Bcc x example.com -1)", None)
    html = mail.get_body(["html"]).get_content()
    assert "&lt;b&gt;x" in html
    assert "<b>" not in html


@pytest.mark.parametrize(
    ("url", "forbidden"),
    [
        ("slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ", ["<!channel>", "<b>"]),
        ("workflow://teams.invalid/abc123/sig456", ["<at>", "[a](", '"mention"']),
        (f"discord://{'1' * 24}/{'t' * 64}", []),
    ],
)
def test_chat_services_get_text_as_text(monkeypatch, url, forbidden):
    """Their hosts are fixed, so requests are turned toward loopback as they leave."""
    import requests

    send = requests.Session.send

    def to_loopback(session, request, **options):
        request.url = chat.url
        return send(session, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.Session, "send", to_loopback)
    with Webhook() as chat:
        alert = {"id": f"{HOSTILE}-1", "kind": "ship", "message": HOSTILE}
        assert channels.send(Channel(url=url), alert) is None
    sent = json.dumps(chat.accepted)
    assert "everyone" in sent
    assert [text for text in ["@everyone", *forbidden] if text in sent] == []


def test_notify_tries_each_channel_and_stores_nothing(project):
    with Webhook() as team:
        winning(project, alerts=hook(team.url) | {"wrong": {"webhook": "slack://a/b/c"}})
        everywhere, one = project.command("notify"), project.command("notify", "team")
        assert not (project.folder / ".liftwatch").exists()
        project.run()
    assert (everywhere.exit_code, everywhere.stdout) == (1, "Sent a test alert to team.\n")
    assert "an Apprise URL goes under `url`" in everywhere.stderr
    assert one.exit_code == 0
    assert [body["kind"] for body in team.accepted] == ["test", "test", "ship"]
    assert team.accepted[0].keys() == team.accepted[2].keys()
    assert 'Did you mean "team"?' in project.command("notify", "tem").stderr
    assert project.shop().command("notify").exit_code == 2


def test_a_run_with_nothing_to_do_loads_nothing_heavy(project):
    with Webhook() as team:
        winning(project, alerts=hook(team.url)).run_ok()
    script = (
        "import liftwatch, sys; assert liftwatch.Project(sys.argv[1]).run().ok; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, project.folder], text=True)
    assert not {"prefect", "httpx", "apprise", "distributed", "scipy"} & set(loaded.split())
