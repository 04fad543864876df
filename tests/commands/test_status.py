import json
import subprocess
import sys

import pytest
from projects import Sandbox

pytestmark = pytest.mark.drill

WINNER = {"A": (200, 4000), "B": (320, 4000)}
UNCLEAR = {"A": (100, 2000), "B": (118, 2000)}
BOUGHT = {"type": "conversion", "source": "orders"}


def status(project, *arguments):
    """On one line, whatever the terminal's width."""
    result = project.command("status", *arguments)
    assert result.exit_code == 0, result.stderr
    return " ".join(result.stdout.split())


def warnings(project, experiment="e"):
    [record] = project.status(experiment)
    return {warning["reason"]: warning for warning in record["warnings"]}


def edit(project, old, new):
    file = project.folder / "liftwatch.toml"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    project = Sandbox(tmp_path_factory.mktemp("shipped")).shop()
    project.enrol(WINNER)
    project.orders(("stranger", "2026-03-02 12:00", 5), name="orphan")
    project.run_ok()
    return project


def test_shows_the_verdict_and_the_stored_numbers(shipped):
    text = status(shipped)
    [(lift, low, high, diff, sequence_low)] = shipped.rows(
        "select shrunk_lift, shrunk_low, shrunk_high, shrunk_diff, sequence_low "
        "from latest where metric = 'spent'"
    )
    assert text.startswith("e: Ship B Why Ship B: it has a chance of >99.9%")
    assert "naive +60.0% (" in text
    assert "A 4,000 5.00% B 4,000 8.00%" in text
    assert f"B, lift {lift:+.1%} ({low:+.1%} to {high:+.1%}) +60.0%" in text
    assert f") {sequence_low:+.1%} to" in text
    assert f"B, per unit {diff:+.3f} (" in text
    assert ") +0.300 (" in text
    assert "Alert Ship B (e-1, standing since" in text


def test_an_ordinary_export_gets_no_warning(shipped):
    assert shipped.health("bought")["orphan"] == 1
    assert "Warning" not in status(shipped)


def test_json_holds_the_columns_of_the_views(shipped):
    [record] = json.loads(shipped.command("status", "--json").stdout)
    [latest] = shipped.sql("from latest where metric = 'bought'").to_dicts()
    control, treatment = record["metrics"][0]["arms"]
    assert (record["verdict"], record["verdict_arm"], record["units"]) == ("ship", "B", 8000)
    assert record["as_of"] == "2026-03-10T12:00:00Z"
    assert (control["arm"], control["converters"], control["shrunk_lift"]) == ("A", 200, None)
    estimates = [key for key in latest if key.startswith(("naive", "conj", "shrunk", "sequence"))]
    assert [treatment[key] for key in estimates] == [latest[key] for key in estimates]
    assert [alert["id"] for alert in record["standing_alerts"]] == ["e-1"]


def test_loads_no_heavy_library(shipped):
    code = (
        "import sys; from liftwatch.cli import main; main(['status'], standalone_mode=False); "
        "print({'numpy', 'polars', 'rich', 'pyarrow', 'prefect'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=shipped.folder, text=True)
    assert "Ship B" in output
    assert output.endswith("set()\n")


def test_mistakes_name_their_remedy(shipped, project):
    unknown, never_run = shipped.command("status", "ee"), project.shop().command("status")
    assert (unknown.exit_code, never_run.exit_code) == (2, 2)
    assert 'Did you mean "e"?' in unknown.stderr
    assert "liftwatch run" in never_run.stderr


def test_says_what_is_missing_until_the_experiment_is_concluded(project):
    project.shop(metrics={"bought": BOUGHT}).enrol(UNCLEAR)
    project.run_ok()
    [(units,)] = project.rows("select units_to_verdict from experiments")
    assert "short of 95%" in status(project)
    assert f"No verdict is likely before its `max_duration`: it needs roughly {units:,}" in status(
        project
    )
    project.shop(metrics={"bought": BOUGHT}, rule={"max_duration": "999w"}).run_ok()
    assert f"A verdict needs roughly {units:,} more units, or" in status(project)

    project.rerun("e", set={"rule.min_chance": 0.6, "rule.max_risk": 0.009}, name="bold")
    project.conclude("e")
    text = status(project)
    assert "e@bold: Ship B [what-if of e]" in text
    assert "e: Continue [concluded 20" in text
    assert "A verdict needs" not in text


def test_an_alert_can_outlast_its_verdict(project):
    settings = {"prior": {"sd": 0.5}, "rule": {"max_risk": 0.01}, "accept": ["fading"]}
    project.shop(metrics={"bought": BOUGHT}, **settings)
    project.enrol({"A": (100, 2000), "B": (155, 2000)})
    project.run_ok()
    project.enrol({"A": (50, 500), "B": (20, 500)}, name="2", start=11)
    project.run_ok()
    text = status(project)
    assert text.startswith("e: Continue")
    assert "Alert Ship B (e-1" in text
    assert "not clearly enough to retract it" in text


def test_lower_is_better(project):
    lenient = {"min_units": 1, "min_converters": 1}
    project.shop(metrics={"errors": BOUGHT | {"better": "lower"}}, rule=lenient)
    project.enrol({"A": (160, 2000), "B": (80, 2000)})
    project.run_ok()
    text = status(project)
    assert text.startswith("e: Ship B")
    assert "for B in errors (lower is better); naive -50.0%" in text
    assert "B 2,000 4.00% >99.9% <0.001%" in text


def test_a_baseline_near_zero_is_told_in_the_metrics_own_unit(project):
    project.shop(metrics={"net": {"type": "mean", "source": "orders", "value": "amount"}})
    at = "2026-03-01 12:00"
    project.seen(*((i, "AB"[i % 2], at) for i in range(400)))
    project.orders(*((i, at, (-5, -3, 5, 7)[i % 4]) for i in range(400)))
    project.run_ok()
    text = status(project)
    assert "for B in net; naive +2.00 (" in text
    assert "lift" not in text.replace("liftwatch", "").lower()


def test_faults_in_the_data_are_warnings(project):
    project.shop(look_every=200)
    project.enrol({"A": (20, 400), "B": (2, 40)}, days=1)
    project.enrol({"A": (2, 40), "B": (20, 400)}, name="2", start=2, days=1)
    whale = ("1A1", "2026-03-02 12:00", 9000)
    project.orders(whale, *((f"1A{i}", "never", 1) for i in range(5)), name="3")
    project.orders(("1A1", "never", 1), name="4")
    project.run()
    found = warnings(project)
    assert found.keys() == {
        "sample_ratio_mismatch",
        "large_unit",
        "unreadable",
        "refused_file",
        "feed",
        "split",
    }
    assert [each.split(": ")[0] for each in found["unreadable"]["examples"]] == [
        f"orders/3.csv:{line}" for line in (3, 4, 5)
    ]
    text = status(project)
    assert text.count("5 rows of orders set aside") == 1
    assert "mismatch from 2026-03-01 to 2026-03-02" in text
    assert "One unit, with 9,000" in text
    assert text.count("orders/4.csv") == 1


def test_outcomes_that_match_no_unit_are_a_warning(project):
    project.shop(metrics={"bought": BOUGHT}).seen(("u1", "A", "2026-03-01"))
    project.orders(("1", "2026-03-02", 5))
    project.run_ok()
    assert "never exposed" in warnings(project)["orphan"]["text"]


def test_a_failed_update_is_told_with_the_old_results(project):
    project.shop(metrics={"bought": BOUGHT}).enrol({"A": (20, 200), "B": (20, 200)})
    project.run_ok()
    edit(project, '"A", "B"', '"A", "Bee"')
    assert not project.run().ok
    text = status(project)
    assert "The last update failed, so these results are out of date" in text
    assert "B 200 10.0%" in text


def test_many_experiments_make_a_table_that_keeps_its_warnings(project):
    def experiment(**settings):
        return {"source": "seen", "arms": ["A", "B"], "metrics": {"m": {"type": "mean"}}} | settings

    names = [f"e{i}" for i in range(5)]
    project.configure(
        sources={"seen": {"path": "seen", "unit": "user", "arm": "arm", "time": "at"}},
        experiments=dict.fromkeys(names, experiment())
        | {"later": experiment(start="2090-01-01"), "lopsided": experiment(split=[1, 99])},
    )
    project.seen(
        *((i, "AB"[i % 2], "2026-03-01") for i in range(60)), ("x", "\x1b[2J", "2026-03-01")
    )
    project.run_ok()
    text = status(project)
    assert "later Collecting 0 – –" in text
    assert text.index("lopsided Invalid") < text.index("e0 ") and "1 needs action" in text
    assert "lopsided Why Do not act on these results." in text
    assert "lopsided, e0, e1, e2, e3 and e4" in text
    assert text.count("in an arm that the project file does not name: \\x1b[2J") == 1
    assert "No unit has enrolled yet" in status(project, "later")
