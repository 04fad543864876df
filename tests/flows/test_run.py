"""Runs, reruns, what-ifs and alerts over time, through the direct path."""

import shutil
import subprocess
import sys
from datetime import timedelta

import pytest
from polars.testing import assert_frame_equal
from projects import Sandbox

from liftwatch import LiftwatchError
from liftwatch.flows import ingest, look, record
from liftwatch.flows.requests import utc_now
from liftwatch.storage import layout

WINNER = {"A": (100, 1000), "B": (170, 1000)}
STABLE_VIEWS = (
    "looks",
    "arms",
    "trajectory",
    "history",
    "alerts",
    "health",
    "files",
    "experiments",
)


def snapshot(project, views=STABLE_VIEWS):
    return {view: project.sql(f"from {view} order by all") for view in views}


def assert_unchanged(project, before):
    for view, frame in snapshot(project, before).items():
        assert_frame_equal(frame, before[view], rel_tol=1e-9, abs_tol=1e-12)


def kinds(result):
    return [alert["kind"] for alert in result.alerts]


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    project = Sandbox(tmp_path_factory.mktemp("first")).shop(look_every=200)
    project.enrol(WINNER)
    assert kinds(project.run_ok()) == ["ship"]
    return project.folder


@pytest.fixture
def shipped(first_run, tmp_path):
    """A copy, since a project may be moved."""
    return Sandbox(shutil.copytree(first_run, tmp_path / "project"))


def test_a_second_run_adds_to_runs_alone_and_loads_no_numerics(project):
    shipped = project.shop(look_every=200)
    shipped.enrol(WINNER)
    shipped.run_ok()
    before = snapshot(shipped)
    script = (
        "import sys, liftwatch; assert liftwatch.Project(sys.argv[1]).run().updated == {};"
        "assert not {'numpy', 'polars', 'prefect', 'httpx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, shipped.folder], check=True)
    assert_unchanged(shipped, before)
    assert shipped.rows("select run, status from runs") == [(1, "done"), (2, "done")]


def test_an_alert_is_raised_once_and_history_keeps_what_each_run_knew(shipped):
    first = shipped.rows("from history order by all")
    shipped.enrol({"A": (10, 100), "B": (17, 100)}, name="2", start=11, days=1)
    assert kinds(shipped.run_ok()) == []
    shipped.enrol({"A": (150, 500), "B": (75, 500)}, name="3", start=12, days=1)
    assert kinds(shipped.run_ok()) == ["retracted"]
    assert shipped.rows("from history where run = 1 order by all") == first
    assert shipped.rows("select distinct run, units, verdict from history order by run") == [
        (1, 2000, "ship"),
        (2, 2200, "ship"),
        (3, 3200, "continue"),
    ]
    assert shipped.rows("select id, standing from alerts") == [("e-1", False), ("e-2", False)]


def test_a_rerun_needs_no_source_file_and_repeats_no_alert(shipped):
    before = snapshot(shipped, ("looks", "trajectory", "history", "alerts"))
    shutil.rmtree(shipped.folder / "seen")
    result = shipped.rerun("e")
    assert "nothing changed" in result.updated["e"] and result.ok
    assert_unchanged(shipped, before)


def test_a_changed_setting_recomputes_only_what_it_affects(shipped, monkeypatch):
    lift = "select shrunk_lift from latest where metric = 'bought'"
    [(before,)] = shipped.rows(lift)
    assert shipped.shop(look_every=200, stale_after="9d").run_ok().updated == {}

    with monkeypatch.context() as patch:
        patch.setattr("liftwatch.storage.counting.reading.reader.Reader.whole", None)
        shipped.shop(look_every=200, prior={"family": "normal", "sd": 0.05}).run_ok()
    assert shipped.rows(lift)[0][0] < before / 2

    shutil.rmtree(shipped.folder / "orders")
    capped = {"type": "revenue", "source": "orders", "value": "amount", "cap": 4}
    shipped.shop(look_every=500, metrics={"capped": capped}).run_ok()
    assert shipped.final("capped") == {"A": (1000, 100, 400), "B": (1000, 170, 680)}
    assert shipped.rows("select distinct metric, max(look) from arms group by all") == [
        ("capped", 5)
    ]
    assert shipped.rows("select count(distinct fingerprint) from history") == [(3,)]


def test_a_what_if_stands_beside_its_original_and_follows_the_data(shipped):
    result = shipped.command("rerun", "e", "--set", "rule.min_duration=30d", "--as", "slow")
    assert result.exit_code == 0
    shipped.enrol({"A": (10, 100), "B": (17, 100)}, name="2", start=11, days=1)
    shipped.run_ok()
    query = "select experiment, verdict, units, what_if_of from experiments"
    assert shipped.rows(query) == [("e", "ship", 2200, None), ("e@slow", "continue", 2200, "e")]
    assert shipped.rows("select id from alerts") == [("e-1",)]
    assert shipped.command("forget", "e@slow").exit_code == 0
    assert shipped.rows("select distinct experiment from trajectory") == [("e",)]


@pytest.mark.drill
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "ee"], 'Did you mean "e"?'),
        (["rerun", "e", "--set", "rule.max_risk=0.1"], "--as"),
        (["rerun", "e", "--set", "rule.maxrisk=0.1", "--as", "x"], 'Did you mean "max_risk"?'),
        (["rerun", "e", "--set", "rule.max_risk=0.5", "--as", "x"], "no data at all"),
        (["rerun", "f", "--set", "look_every=5", "--as", "x"], 'no experiment "f"'),
        (["rerun", "e", "--set", "max_risk=0.1", "--as", "x"], 'Did you mean "rule.max_risk"?'),
        (["stats"], 'Did you mean "status"?'),
        (["forget", "e"], "no what-if"),
    ],
)
def test_wrong_usage_changes_nothing(shipped, arguments, message):
    before = layout.results_file(shipped.folder).read_bytes()
    result = shipped.command(*arguments)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert layout.results_file(shipped.folder).read_bytes() == before
    assert shipped.run_ok().updated == {}


@pytest.mark.drill
def test_a_concluded_experiment_is_frozen_and_outlives_its_settings(shipped):
    shipped.conclude("e")
    shipped.enrol({"A": (300, 500), "B": (60, 500)}, name="2", start=12, days=1)
    result = shipped.run_ok()
    assert (result.updated, result.alerts) == ({}, [])
    shipped.configure(sources={}).run_ok()
    assert shipped.rows("select concluded_at is not null from experiments") == [(True,)]
    assert shipped.final("bought")["A"] == (1000, 100, 100)
    shipped.shop(look_every=200).conclude("e", undo=True)
    assert kinds(shipped.run_ok()) == ["keep_control"]


@pytest.fixture
def four_days_later(shipped, monkeypatch):
    for module in (ingest, record):
        monkeypatch.setattr(module, "utc_now", lambda: utc_now() + timedelta(days=4))


@pytest.mark.drill
def test_silence_raises_stale_once_and_rows_end_it(shipped, four_days_later):
    assert [kinds(shipped.run_ok()) for _ in range(2)] == [["stale"], []]
    shipped.seen(("new", "A", "2026-03-12 10:00"), name="2")
    assert kinds(shipped.run_ok()) == []
    assert shipped.rows("select kind from alerts where standing") == [("ship",)]


@pytest.mark.drill
def test_a_file_replaced_by_one_of_as_many_rows_is_news(project, monkeypatch):
    def run_after(days, units):
        for module in (ingest, record):
            monkeypatch.setattr(module, "utc_now", lambda: utc_now() + timedelta(days=days))
        project.write("totals.csv", "arm,n,x", [(arm, units, units // 10) for arm in "AB"])
        return kinds(project.run_ok())

    metrics = {"m": {"type": "conversion", "value": "x"}}
    project.configure(
        sources={
            "totals": {"path": "totals.csv", "arm": "arm", "count": "n", "on_rewrite": "replace"}
        },
        experiments={"e": {"source": "totals", "arms": ["A", "B"], "metrics": metrics}},
    )
    assert [run_after(0, 500), run_after(4, 900), run_after(8, 900)] == [[], [], ["stale"]]


@pytest.mark.drill
@pytest.mark.parametrize("mistake", ["[alerts.team]\nwebhok = 'x'", "not TOML"])
def test_a_run_that_fails_on_the_project_file_leaves_the_results_marked(shipped, mistake):
    file = layout.project_file(shipped.folder)
    sound = file.read_text()
    file.write_text(f"{sound}\n{mistake}")
    assert shipped.command("run").exit_code == 2
    assert shipped.rows("select status from runs") == [("done",), ("failed",)]
    status = shipped.command("status").stdout
    assert "Ship B" in status and "these results are out of date" in status
    file.write_text(sound)
    assert kinds(shipped.run_ok()) == []
    assert shipped.status()[0]["warnings"] == []


def test_no_stale_alert_after_the_end(shipped, four_days_later):
    assert kinds(shipped.shop(look_every=200, end="2026-03-20").run_ok()) == []


def test_a_failed_step_keeps_the_old_looks_and_is_tried_again(shipped, monkeypatch):
    shipped.seen(("new", "A", "2026-03-12 10:00"), name="2")
    with monkeypatch.context() as patch:
        patch.setattr(look, "update_together", lambda *_: 1 / 0)
        assert shipped.command("run").exit_code == 1
    [(units, problem)] = shipped.rows("select units, problem from experiments")
    assert units == 2000 and "ZeroDivisionError" in problem
    shipped.run_ok()
    assert shipped.rows("select units, problem from experiments") == [(2001, None)]


@pytest.mark.drill
def test_a_withdrawn_file_leaves_the_looks(shipped):
    before = snapshot(shipped, ("looks", "arms", "trajectory"))
    shipped.enrol({"A": (50, 50), "B": (0, 50)}, name="2", start=9, days=1)
    shipped.run_ok()
    for file in ("seen/2.csv", "orders/2.csv"):
        assert shipped.command("withdraw", file).exit_code == 0
    assert_unchanged(shipped, before)
    assert shipped.command("withdraw", "--undo", "seen/2.csv").exit_code == 0
    assert shipped.final("bought")["A"] == (1050, 100, 100)


@pytest.mark.drill
def test_a_file_that_path_has_left_behind_is_pointed_out(shipped):
    shipped.orders(("1A0", "2026-03-10 12:00", 1), name="corrected")
    result = shipped.shop(look_every=200, orders={"path": "orders/corrected.csv"}).command("run")
    assert "orders/1.csv still counts" in result.stderr
    assert [warning["reason"] for warning in shipped.status()[0]["warnings"]] == [
        "ambiguous",
        "outside_path",
    ]
    shipped.withdraw("orders/1.csv")
    assert shipped.rows("from health where reason = 'outside_path'") == []


@pytest.mark.drill
@pytest.mark.parametrize("damage", ["deleted", "garbled"])
def test_the_results_are_made_again(shipped, damage):
    before = snapshot(shipped, ("looks", "trajectory", "history", "alerts"))
    (path := layout.results_file(shipped.folder)).unlink()
    if damage == "garbled":
        path.write_text("not a database" * 1000)
    shipped.run_ok()
    assert_unchanged(shipped, before)


def test_looks_of_a_deleted_store_are_not_taken_for_the_new_ones(shipped):
    layout.store_file(shipped.folder).unlink()
    layout.results_file(shipped.folder).unlink()
    shipped.enrol({"A": (1, 10), "B": (2, 10)})
    shipped.run_ok()
    assert shipped.final("bought") == {"A": (10, 1, 1), "B": (10, 2, 2)}
    assert shipped.rows("select run from runs") == [(1,)]


def test_a_project_without_data_has_one_open_look(project):
    project.shop().run_ok()
    assert project.rows("select look, closed, units, verdict from looks") == [
        (1, False, 0, "collecting")
    ]
    assert project.rows("select count(*) from health where reason = 'no_files'") == [(2,)]


def test_a_folder_that_is_no_project_is_left_alone(project):
    with pytest.raises(LiftwatchError, match=r"no liftwatch\.toml"):
        project.run()
    assert list(project.folder.iterdir()) == []


@pytest.mark.drill
def test_lower_is_better_alike_in_sql_status_report_and_alert(project, tmp_path):
    metrics = {"errors": {"type": "conversion", "source": "orders", "better": "lower"}}
    project.shop(metrics=metrics).enrol({"A": (1, 1), "B": (0, 1)})
    project.run_ok()
    assert project.rows("select conjugate_prob from latest")[0][0] == pytest.approx(5 / 6, abs=1e-4)

    project.enrol({"A": (156, 1000), "B": (100, 1000)}, name="2")
    [alert] = project.run_ok().alerts
    [(prob, lift)] = project.rows("select shrunk_prob, shrunk_lift from latest")
    assert (alert["kind"], alert["arm"]) == ("ship", "B") and lift < 0 < 0.95 < prob < 0.999
    project.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in (alert["message"], project.command("status").stdout, page):
        assert f"{prob:.1%}" in text and f"{lift:.1%}" in text
