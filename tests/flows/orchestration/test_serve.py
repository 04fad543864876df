"""`liftwatch serve` as a user runs it, with its own real Prefect server."""

import signal
import subprocess
from contextlib import contextmanager

import httpx
import psutil
import pytest
from endpoints import ClosedPort, Webhook, add_tables, assert_closed, eventually, start

from liftwatch.flows.dispatch.prefect_api import served_api


@contextmanager
def serving(project):
    log = project.folder / "serve.log"
    with (
        log.open("w") as output,
        start(project, "serve", "--port", "0", stdout=output) as process,
    ):

        def until(condition):
            found = eventually(lambda: condition() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            return found

        process.until, process.said = until, log.read_text
        try:
            yield process
        finally:
            process.terminate()


def alive(processes):
    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(lives, processes))


@pytest.mark.drill
def test_from_a_dropped_file_to_an_alert_and_a_rerun(project, tmp_path):
    project.shop().enrol({"A": (5, 100), "B": (6, 100)})
    with (
        Webhook() as team,
        serving(add_tables(project, alerts={"t": {"webhook": team.url}})) as serve,
    ):
        url = serve.until(lambda: "on demand" in serve.said() and served_api(project.folder)).url
        instruction = serve.said().partition("paste what this prints: ")[2].partition("\n")[0]
        login = subprocess.check_output(instruction, shell=True, text=True).strip()
        assert_closed(url, login)
        assert f"Prefect UI: {url.removesuffix('/api')}\n" in serve.said()
        assert "<title>Prefect" in httpx.get(url.removesuffix("api"), timeout=120).text
        api = httpx.Client(base_url=url, auth=tuple(login.split(":")), timeout=120)

        def completed():
            done = {"state": {"type": {"any_": ["COMPLETED"]}}}
            wanted = {"sort": "START_TIME_ASC", "flow_runs": done}
            return api.post("flow_runs/filter", json=wanted).json()

        serve.until(completed)
        assert team.accepted == []

        project.enrol({"A": (50, 1000), "B": (150, 1000)}, name="2")
        add_tables(project, schedule={"every": "2s"})
        serve.until(lambda: team.accepted)
        add_tables(project, schedule={"cron": "0 0 29 2 *"})
        serve.until(lambda: 'The schedule is now at "0 0 29 2 *"' in serve.said())

        deployment = api.get("deployments/name/liftwatch-rerun/project").json()
        form = deployment["parameter_openapi_schema"]["properties"]
        assert [name for name, field in form.items() if not field.get("description")] == []
        rerun = deployment["id"]
        asked = {"parameters": {"experiment": "e"}}
        api.post(f"deployments/{rerun}/create_flow_run", json=asked).raise_for_status()
        runs = serve.until(lambda: rerun in str(runs := completed()) and runs)
        assert runs[1]["auto_scheduled"]
        alerts = {"filter": {"event": {"prefix": ["liftwatch.alert."]}}}
        serve.until(lambda: api.post("events/filter", json=alerts).json()["events"])
        assert not (tmp_path / "prefect-home").exists()

        # As the UI's Run button does, which never tries twice. They are due too late to start.
        later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2999-01-01T00:00:00Z"}}
        with start(project, "rerun", "e") as by_hand:
            serve.until(
                lambda: any(not run["deployment_id"] for run in api.post("flow_runs/filter").json())
            )
            button = f"deployments/{rerun}/create_flow_run"
            made = [api.post(button, json=asked | {"state": later}) for _ in range(50)]
            assert {answer.status_code for answer in made} == {201}
            assert "untracked" not in by_hand.communicate()[0]
        with start(project, "run") as by_hand:
            assert by_hand.communicate()[0].endswith("No new events.\n")
        by_hand = [run["id"] for run in completed() if not run["deployment_id"]]
        assert len(by_hand) == 2
        theirs = {"flow_runs": {"id": {"any_": by_hand}}}
        serve.until(lambda: api.post("task_runs/filter", json=theirs).json())
        assert login.partition(":")[2] not in serve.said() + api.post("logs/filter").text

        children = psutil.Process(serve.pid).children(recursive=True)
        serve.send_signal(signal.SIGTERM)
        assert serve.wait() == 0
        assert children
        assert alive(children) == []
    assert [(body["kind"], body["run"]) for body in team.accepted] == [("ship", 2)]
    assert project.rows("select status from runs where command = 'rerun e'") == [("done",)] * 2
    assert "Traceback" not in serve.said()
    assert served_api(project.folder) is None


@pytest.mark.drill
def test_a_killed_serve_takes_its_server_along(project):
    with serving(project.shop()) as serve:
        server = serve.until(
            lambda: "Starting" in serve.said() and psutil.Process(serve.pid).children()
        )
        serve.kill()
    eventually(lambda: not alive(server))


@pytest.mark.drill
@pytest.mark.parametrize(
    ("schedule", "code", "message"),
    [
        ({"cron": "every day"}, 2, "schedule.cron: write a cron"),
        ({"every": "1h"}, 1, "cannot be used"),
    ],
)
def test_what_cannot_be_served_is_said_at_once(project, schedule, code, message):
    add_tables(project.shop(), schedule=schedule)
    with ClosedPort() as down:
        serve = start(
            project, "serve", env={"PREFECT_API_URL": f"http://127.0.0.1:{down.port}/api"}
        )
        [line] = serve.communicate()[0].splitlines()
    assert (serve.returncode, message in line) == (code, True)
