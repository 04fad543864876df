"""`init`, then `run`, with no edit."""

import json
import random
import shutil
import tomllib

import pytest

pytestmark = pytest.mark.drill


@pytest.fixture(autouse=True)
def _in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def init_and_run(project, *files):
    result = project.command("init", *files)
    assert result.exit_code == 0, result.output
    project.run_ok()
    return result.stdout


@pytest.mark.parametrize(
    ("files", "metric", "totals"),
    [
        (["cookie_cats.csv"], "retention_7", {"gate_30": (44700, 8502), "gate_40": (45489, 8279)}),
        (
            ["globox_activity.csv", "globox_groups.csv"],
            "converted",
            {"A": (24343, 955), "B": (24600, 1139)},
        ),
        (["adsmart.csv"], "yes", {"control": (4071, 264), "exposed": (4006, 308)}),
        (
            ["campaign_test.csv", "campaign_control.csv"],
            "of_purchase",
            {"Control Campaign": (154303, 15161), "Test Campaign": (180970, 15637)},
        ),
    ],
)
def test_public_data(project, datasets, files, metric, totals):
    for name in files:
        shutil.copy(datasets / name, project.folder)
    init_and_run(project, *files)
    [(experiment, control)] = project.rows("select experiment, control from experiments")
    assert control == next(iter(totals))
    assert {arm: found[:2] for arm, found in project.final(metric, experiment).items()} == totals


def test_a_folder_stays_a_folder_and_ids_are_joined_by_their_values(project):
    rows = [(f"u{i}", "new" if i < 60 else "old", "web", "2026-03-01") for i in range(300)]
    project.write("seen/a.csv", "Visitor ID,Variant,Device,Day", rows)
    orders = [(i // 2, f"u{i}", "2026-03-02", 5) for i in range(10)]
    project.write("orders.csv", "order_id,buyer,paid,price", orders)
    said = init_and_run(project, "seen", "orders.csv")
    assert "the arms are uneven (old 240, new 60)" in said
    project.write(
        "seen/b.csv", "Visitor ID,Variant,Device,Day", [("x", "old", "web", "2026-03-03")]
    )
    project.run_ok()
    assert project.final("price", "seen") == {"old": (241, 0, 0), "new": (60, 10, 50)}


def test_running_totals_with_revenue(project):
    rows = [
        (f"2026-03-{d:02}", arm, 100 * d, 9 * d, 45 * d, 300 * d)
        for d in range(1, 9)
        for arm in "AB"
    ]
    project.write("daily.csv", "day,variant,users,buyers,revenue,revenue_sq", rows)
    assert "running totals" in init_and_run(project, "daily.csv")
    assert project.final("revenue", "daily")["B"] == (800, 72, 360)


def drafted(project):
    return tomllib.loads((project.folder / "liftwatch.toml").read_text())


def test_totals_per_period_say_so(project):
    rows = [(f"2026-03-0{d}", arm, 100 - d, 9) for d in range(1, 9) for arm in "AB"]
    project.write("daily.csv", "day,variant,users,buyers", rows)
    init_and_run(project, "daily.csv")
    assert drafted(project)["sources"]["daily"]["cumulative"] is False


def test_a_mean_over_several_rows_says_how_they_count(project):
    project.write("seen.csv", "user,variant,rounds", [(i, "AB"[i % 2], i) for i in range(40)])
    project.write("pages.csv", "user,views", [(i // 2, 2 + i) for i in range(40)])
    assert "views adds up each unit's rows" in init_and_run(project, "seen.csv", "pages.csv")
    metrics = drafted(project)["experiments"]["seen"]["metrics"]
    assert (metrics["views"]["per"], metrics["rounds"].get("per")) == ("unit", None)


def test_the_unit_is_the_coarsest_id_on_which_arms_were_assigned(project):
    arms = random.Random(1).choices("AB", k=60)
    rows = [(i, i // 3, i // 9, i % 25, arms[i // 9]) for i in range(540)]
    project.write("seen.csv", "user_id,team_id,account_id,city_id,variant", rows)
    project.write("orders.csv", "user_id,amount", [(i, 5) for i in range(30)])
    assert 'Add "account_id"' in project.command("init", "seen.csv", "orders.csv").stderr
    project.write("orders.csv", "user_id,account_id,amount", [(i, i // 9, 5) for i in range(30)])
    init_and_run(project, "seen.csv", "orders.csv")
    assert {source["unit"] for source in drafted(project)["sources"].values()} == {"account_id"}
    assert project.command("check").exit_code == 0


def test_one_log_with_several_experiments(project):
    events = [
        {
            "user": {"id": i},
            "ts": 1772323200 + i,
            "event": "exposure",
            "experiment": test,
            "variant": arm,
        }
        for i in range(200)
        for test, arm in [("x.y", ["control", 'say "hi"'][i % 2]), ("z", "AB"[i // 100])]
    ] + [{"user": {"id": i}, "ts": 1772324200, "event": "purchase", "revenue": 2} for i in range(9)]
    (project.folder / "log.jsonl").write_text("".join(f"{json.dumps(e)}\n" for e in events))
    init_and_run(project, "log.jsonl")
    assert project.final("purchase", "x.y") == {"control": (100, 5, 5), 'say "hi"': (100, 4, 4)}
    assert project.final("revenue", "z") == {"A": (100, 9, 18), "B": (100, 0, 0)}


@pytest.mark.parametrize(
    ("header", "message"),
    [("user,when", "no column looks like the arm"), ("user,variant", "looks like an outcome")],
)
def test_what_cannot_be_guessed_is_said(project, header, message):
    project.write("a.csv", header, [(i, "xy"[i % 2]) for i in range(20)])
    result = project.command("init", "a.csv")
    assert result.exit_code == 2 and message in result.stderr
    assert not (project.folder / "liftwatch.toml").exists()


def test_nothing_is_overwritten_and_a_missing_file_is_named(project):
    assert "nope.csv: there is no such file" in project.command("init", "nope.csv").stderr
    before = (project.shop().folder / "liftwatch.toml").read_text()
    project.enrol({"A": (1, 9), "B": (1, 9)})
    assert project.command("init", "seen", "orders").exit_code == 2
    assert (project.folder / "liftwatch.toml").read_text() == before
