"""Runs as Prefect flows on a real server, and their steps on a real Dask cluster."""

import errno
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from distributed import Client, LocalCluster
from endpoints import ClosedPort, Webhook, assert_closed, eventually, winning
from polars.testing import assert_frame_equal
from projects import Sandbox

from liftwatch.flows import look, steps
from liftwatch.flows.dispatch import cluster
from liftwatch.flows.orchestration.tracking import temporary_api

pytestmark = pytest.mark.drill


class Api:
    def __init__(self, api):
        self.url, self.login = api.url, api.login
        self.http = httpx.Client(base_url=api.url, auth=tuple(api.login.split(":")), timeout=120)

    def find(self, things, **filters):
        return self.http.post(f"{things}/filter", json=filters).json()

    def runs_of(self, project):
        runs = self.find("flow_runs", sort="START_TIME_ASC")
        return [run for run in runs if run["parameters"]["project"] == str(project.folder)]

    def tasks(self, run, count):
        """They reach the server as events, some time after they end."""

        def ended():
            tasks = self.find("task_runs", flow_runs={"id": {"any_": [run["id"]]}})
            done = [task for task in tasks if task["state_type"] in ("COMPLETED", "FAILED")]
            return len(done) >= count and sorted(done, key=lambda task: task["start_time"])

        return eventually(ended)


@pytest.fixture(scope="module")
def server():
    with temporary_api() as started:
        yield Api(started)


@pytest.fixture
def api(server, monkeypatch):
    """As with a team's own server, the login is among Prefect's settings."""
    from prefect.settings import PREFECT_API_AUTH_STRING, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", server.url)
    with temporary_settings({PREFECT_API_AUTH_STRING: server.login}):
        yield server


@pytest.fixture(scope="module")
def workers():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as started:
        yield started


def states(tasks):
    return [(task["name"].partition("-")[0], task["state_type"]) for task in tasks]


def many(project, count, **tables):
    """Experiments `e0`... that differ in their looks; `e1` names an arm that is not there."""
    metric = {"type": "revenue", "source": "orders", "value": "amount"}
    experiments = {
        f"e{i}": {"source": "seen", "arms": ["A", "B"], "look_every": 300 + 50 * i}
        | {"metrics": {"spent": metric}}
        for i in range(count)
    }
    experiments["e1"]["arms"] = ["A", "C"]
    return winning(project, experiments=experiments, **tables)


def test_a_run_shows_its_steps_verdicts_and_alerts(project, api, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cr3t")
    with Webhook(404) as team:
        winning(project, alerts={"team": {"webhook": team.url + "/${TOKEN}/in-the-file"}})
        assert project.command("run").exit_code == 1
        assert project.command("run").exit_code == 0
    failed, completed = api.runs_of(project)
    assert (failed["state_type"], completed["state_type"]) == ("FAILED", "COMPLETED")
    tasks = api.tasks(failed, 6)
    assert states(tasks) == [
        *((name, "COMPLETED") for name in ("ingest", "update e", "record", "publish")),
        ("deliver", "FAILED"),
        ("publish", "COMPLETED"),
    ]
    for run in (failed, completed):
        wanted = {"flow_run_id": {"any_": [run["id"]]}, "key": {"any_": ["liftwatch-verdicts"]}}
        [artifact] = api.find("artifacts", artifacts=wanted)
        assert '"experiment": "e", "verdict": "ship", "verdict_arm": "B"' in artifact["data"]
    of_run = {
        "event": {"prefix": ["liftwatch."]},
        "related": {"id": [f"prefect.flow-run.{failed['id']}"]},
    }
    [event] = eventually(lambda: api.find("events", filter=of_run)["events"])
    assert event["event"] == "liftwatch.alert.ship"
    assert event["payload"].items() <= team.accepted[0].items()
    logs = eventually(lambda: [log for log in api.find("logs") if "HTTP 404" in log["message"]])
    assert not any("Traceback" in log["message"] for log in logs)
    recorded = str([failed, completed, tasks, api.find("logs"), api.find("events")])
    assert "s3cr3t" not in recorded
    assert "in-the-file" not in recorded


def test_tracked_commands_print_and_exit_like_direct_ones(tmp_path, api, monkeypatch):
    def session(name):
        project = many(Sandbox(tmp_path / name), 2)
        outcomes = [
            project.command(*arguments.split())
            for arguments in (
                "run",
                "run e0",
                "run e9",
                "rerun e0",
                "rerun e0 --set start=2026-03-02 --as later",
                "rerun e0 --set rule.max_rsk=0.1 --as typo",
            )
        ]
        printed = [(o.exit_code, o.stdout, o.stderr.replace(name, "")) for o in outcomes]
        return project, printed

    project, tracked = session("tracked-one")
    monkeypatch.delenv("PREFECT_API_URL")
    assert tracked == session("direct-one")[1]
    assert [code for code, *_ in tracked] == [2, 0, 2, 0, 0, 2]
    runs = api.runs_of(project)
    assert [run["state_type"] == "COMPLETED" for run in runs] == [not c for c, *_ in tracked]
    tasks = api.tasks(runs[0], 5)
    assert [task for task in states(tasks) if task[1] == "FAILED"] == [("update e1", "FAILED")]
    assert {task["run_count"] for task in tasks + api.tasks(runs[2], 1)} == {1}


@pytest.mark.parametrize("tracked", [True, False])
def test_a_passing_error_is_retried(project, api, monkeypatch, tracked):
    monkeypatch.setattr(steps, "RETRY_SECONDS", (0, 0, 0))
    if not tracked:
        monkeypatch.delenv("PREFECT_API_URL")
    faults, step = [OSError(errno.ESTALE, "Stale file handle")], look.update_together

    def flaky(*arguments):
        if faults:
            raise faults.pop()
        return step(*arguments)

    monkeypatch.setattr(look, "update_together", flaky)
    winning(project).run_ok()
    tries = [task["run_count"] for run in api.runs_of(project) for task in api.tasks(run, 4)]
    assert (faults, tries) == ([], [1, 2, 1, 1] if tracked else [])


def test_a_run_goes_ahead_when_the_api_is_down(project, server, monkeypatch):
    with ClosedPort() as down:
        monkeypatch.setenv("PREFECT_API_URL", f"http://me:s3cr3t@127.0.0.1:{down.port}/api")
        result = winning(project).command("run")
    assert result.exit_code == 0
    assert result.stderr == (
        f"The Prefect API at 127.0.0.1:{down.port} cannot be used (ConnectError). "
        "This run goes ahead, untracked.\n"
    )
    assert project.rows("select id from alerts") == [("e-1",)]


def test_a_run_counts_when_the_api_fails_at_its_end(project, api, monkeypatch):
    def fail(*_):
        raise httpx.ConnectError("gone")

    monkeypatch.setattr("liftwatch.flows.orchestration.deployable.create_table_artifact", fail)
    result = winning(project).command("run")
    assert (result.exit_code, project.rows("select run from runs")) == (0, [(1,)])
    assert "Alert e-1" in result.stdout
    assert "The run is done, but not recorded" in result.stderr


def test_the_server_neither_reports_home_nor_serves_other_sites(server):
    settings = server.http.get("admin/settings").json()
    assert settings["server"]["analytics_enabled"] is False
    foreign = server.http.get("hello", headers={"Origin": "http://a.invalid"})
    assert "access-control-allow-origin" not in foreign.headers
    renamed = server.http.get("hello", headers={"Host": "a.invalid"})
    assert renamed.status_code == 400


def test_the_temporary_server_is_closed_without_its_login(server):
    assert_closed(server.url, server.login)


def test_flow_runs_are_created_although_others_write(server):
    """As with the UI's Run button, nothing here tries twice."""
    flow = server.http.post("flows/", json={"name": "busy"}).json()["id"]
    deployment = server.http.post("deployments/", json={"name": "d", "flow_id": flow}).json()["id"]

    def create(_):
        asked = {"parameters": {"project": "none"}}
        return server.http.post(f"deployments/{deployment}/create_flow_run", json=asked).status_code

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(create, range(50))) == [201] * 50
    assert (
        server.http.post("flow_runs/count", json={"flows": {"id": {"any_": [flow]}}}).json() == 50
    )


def steps_done(workers):
    with Client(workers, set_as_default=False) as client:
        return list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_twenty_experiments_on_two_workers(tmp_path, api, workers, monkeypatch):
    spread = many(Sandbox(tmp_path / "spread"), 20, dask={"address": workers.scheduler_address})
    [problem] = spread.run().problems
    assert problem.startswith("e1: ")
    assert sum(done := steps_done(workers)) == 4
    assert min(done) > 0
    [run] = api.runs_of(spread)
    assert [task for task in states(api.tasks(run, 23)) if task[1] == "FAILED"] == [
        ("update e1", "FAILED")
    ]

    monkeypatch.delenv("PREFECT_API_URL")
    assert "nothing changed" in spread.rerun("e0").updated["e0"]
    assert sum(steps_done(workers)) == 5

    alone = many(Sandbox(tmp_path / "alone"), 20)
    assert len(alone.run().updated) == 19
    for query in ("from looks", "from arms", "from trajectory", "select id, message from alerts"):
        ours, theirs = (project.sql(f"{query} order by all") for project in (spread, alone))
        assert_frame_equal(ours, theirs, rel_tol=1e-9, abs_tol=1e-12)


def test_a_run_works_alone_when_the_cluster_is_down(project, monkeypatch, caplog):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with ClosedPort() as down:
        winning(project, dask={"address": f"tcp://127.0.0.1:{down.port}"}).run_ok()
    assert "this run works alone" in caplog.text
    assert project.rows("select id from alerts") == [("e-1",)]
