import json
import logging
import os
import subprocess
import sys
import threading
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path

import pytest
from endpoints import HANG, ClosedPort, Webhook, eventually, reverse, start, winning

from liftwatch.flows import deliver
from liftwatch.flows.channels import Sender, failures
from liftwatch.storage.settings.tables import Channel

pytestmark = pytest.mark.drill

SECRET = "s3cr3t-t0ken"


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(deliver, "BACKOFF_SECONDS", (0, 0))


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
    "faults",
    [
        {
            "HTTP 500": [500, 503, 500],
            "HTTP 429": [429, 429, 429],
            "HTTP 404": [404],
            "redirects": [(302, {"Location": "/elsewhere"})],
        },
        {"did not answer": [HANG]},
    ],
    ids=["refusals", "silence"],
)
def test_what_fails_is_sent_by_a_later_run(project, monkeypatch, faults):
    with ExitStack() as stack:
        teams = {f"c{i}": stack.enter_context(Webhook(*a)) for i, a in enumerate(faults.values())}
        winning(project, alerts={name: {"webhook": team.url} for name, team in teams.items()})
        with monkeypatch.context() as impatient:
            if [HANG] in faults.values():
                impatient.setattr(failures, "TIMEOUT_SECONDS", 0.3)
            failed = project.command("run")
            eventually(lambda: not any(team.answers for team in teams.values()))
        assert failed.exit_code == 1
        stored = statuses(project)
        for name, (error, answers) in zip(teams, faults.items(), strict=True):
            [complaint] = (line for line in failed.stderr.splitlines() if f'"{name}"' in line)
            assert error in complaint
            assert ("e-1", name, "failed", len(answers)) in stored
        project.run_ok()
    assert [team.ids for team in teams.values()] == [["e-1"]] * len(teams)
    assert project.rows("select status, error from deliveries") == [("delivered", None)] * len(
        teams
    )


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
    monkeypatch.setattr(failures, "TIMEOUT_SECONDS", 600)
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
        dated, garbled = (Sender(Channel(webhook=team.url)).send({"id": "x"}, set()) for _ in "12")
    assert 3000 < dated.pause <= 3600
    assert garbled.pause == 0


def test_a_long_retry_after_outlasts_the_run(project, monkeypatch):
    pause = (429, {"Retry-After": "600"})
    with Webhook(pause) as team, Webhook(pause) as chat:
        winning(project, alerts=hook(team.url) | {"chat": {"url": f"json://{chat.address}"}}).run()
        said = "HTTP 429 Too Many Requests. The first run after"
        assert [said in problem for problem in project.run().problems] == [True, True]
        assert len(team.requests) == len(chat.requests) == 1
        later = deliver.utc_now() + timedelta(seconds=600)
        monkeypatch.setattr(deliver, "utc_now", lambda: later)
        project.run_ok()
    assert len(team.accepted) == len(chat.accepted) == 1


def test_an_alert_that_is_refused_for_its_size_holds_back_no_other(project):
    with Webhook(413, 413) as team:
        winning(project, alerts=hook(team.url)).run()
        reverse(project)
        [problem] = project.run().problems
        assert problem.startswith("alert e-1 did not reach")
        assert team.ids == ["e-2"]
        project.run_ok()
    assert (team.ids, team.accepted[1]["standing"]) == (["e-2", "e-1"], False)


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


def test_logging_is_left_as_it_was():
    script = """
import logging, sys
from liftwatch.flows.channels import Channel, Sender
assert logging.getLogRecordFactory() is logging.LogRecord
assert Sender(Channel(webhook=sys.argv[1])).send({"id": "x"}, set()) is None
assert logging.getLogRecordFactory() is logging.LogRecord
"""
    with Webhook() as team:
        subprocess.run([sys.executable, "-c", script, team.url], check=True)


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


@pytest.mark.parametrize("quote", [None, "", '"'], ids=["no file", "bare", "quoted"])
def test_the_crontab_passes_addresses_whole(tmp_path, quote):
    address = "mailtos://me:p;w@smtp.invalid?from=a@example.com&to=b@example.com"
    programs, variables = tmp_path / "bin", tmp_path / "liftwatch.env"
    programs.mkdir()
    (programs / "dotenv").symlink_to(Path(sys.executable).with_name("dotenv"))
    (programs / "liftwatch").write_text('#!/bin/sh\necho "$* [$MAIL_URL]" >&2')
    (programs / "liftwatch").chmod(0o700)
    if quote is not None:
        variables.write_text(f"# ours\nMAIL_URL={quote}{address}{quote}\n")
    line = (Path(__file__).parents[2] / "deploy/crontab").read_text().splitlines()[-1]
    command = line.split(maxsplit=5)[5].replace("/opt/liftwatch/bin", str(programs))
    command = command.replace("/etc/liftwatch.env", str(variables))
    ran = subprocess.run(["sh", "-c", command], capture_output=True, text=True, check=True)
    assert ran.stderr == f"run --project /srv/experiments [{'' if quote is None else address}]\n"


def test_sql_passes_no_escapes_to_a_terminal(project):
    winning(project).run_ok()
    query = "select chr(27) || '[2J' || chr(155) as t, {'n': 1, 't': t} as nested"
    terminal, ours = os.openpty()
    with start(project, "sql", query, "--format", "csv", stdout=ours) as process:
        assert process.wait() == 0
    shown = os.read(terminal, 4096).decode()
    os.close(ours)
    os.close(terminal)
    assert shown.count(r"\x1b[2J\x9b") == 2
    assert "\x1b[2J\x9b" in project.command("sql", query, "--format", "csv").stdout
    as_json = project.command("sql", query, "--format", "json").stdout
    assert as_json.strip().isprintable()
    assert json.loads(as_json)[0]["t"] == "\x1b[2J\x9b"
