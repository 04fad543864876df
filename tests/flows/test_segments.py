"""Segments and time, through whole runs. Counts are exact, so that nothing rests on a seed."""

import json
from datetime import datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from projects import Sandbox

FIRST, UNITS = datetime(2026, 3, 2), 12_000
BROWSERS = ["Chrome"] * 5 + ["Safari"] * 3 + ["<b>Fire</b>fox", ""]
BROKEN = BROWSERS[8]


def write(project, units=range(UNITS), name="1", rate=None, lost=lambda unit: False):
    """Over three weeks. Buyers order on the day of their exposure, and every other one again."""
    rate = rate or (lambda arm, browser, day: [20, 0 if browser == BROKEN else 32][arm])
    seen, orders = [], []
    for unit in (unit for unit in units if not lost(unit)):
        arm, browser, day = unit % 2, BROWSERS[unit // 2 % 10], 21 * unit / UNITS
        at = FIRST + timedelta(days=day)
        seen.append((unit, "AB"[arm], at, browser, f"town{unit // 2 % 997}"))
        seen += [(unit, "AB"[arm], at + timedelta(minutes=9), "Edge", "")] * (unit % 7 == 0)
        if unit // 20 * 37 % 100 < rate(arm, browser, day):
            orders.append((unit, at + timedelta(minutes=1), 10))
            orders += [(unit, at + timedelta(days=2.5), 4)] * (unit % 4 < 2 and day < 18)
    project.write(f"seen/{name}.csv", "user,arm,at,browser,town", seen)
    project.orders(*orders, name=name)
    return project.shop(segments=["browser", "town"])


@pytest.fixture(scope="module")
def broken(tmp_path_factory):
    project = write(Sandbox(tmp_path_factory.mktemp("broken")))
    return project, project.run_ok()


def test_a_broken_browser_holds_the_winner_and_raises_harm_in_its_own_name(broken):
    project, result = broken
    hold, harm = result.alerts
    assert (hold["kind"], harm["kind"]) == ("hold", "harm")
    assert json.loads(harm["evidence"])["segment"] == ["browser", BROKEN]
    for alert in result.alerts:
        assert (
            f'one segment only, the 10.0% of units whose browser is "{BROKEN}"' in alert["message"]
        )
    assert "Consider stopping" not in harm["message"]
    status = project.command("status", "e").stdout
    assert f"{BROKEN} (HARMED)" in status and "Consider stopping" not in status


def test_segments_add_up_and_are_read_from_the_first_row(broken):
    found = broken[0].sql("from segments where metric = 'spent'")
    assert found.group_by("segment").agg(pl.sum("units"))["units"].to_list() == [UNITS] * 3
    browsers = dict(found.filter(segment="browser").select("value", "units").rows())
    assert browsers == {"Chrome": 6000, "Safari": 3600, BROKEN: 1200, "(blank)": 1200}
    towns = found.filter(segment="town")["value"].to_list()
    assert (len(towns), towns[-1]) == (31, "(other)")
    weeks = found.filter(segment="enrolled_week")["value"].to_list()
    assert weeks == ["2026-03-02", "2026-03-09", "2026-03-16"]
    lifts = broken[0].rows("select value, naive_lift from segments where metric = 'bought'")
    assert (dict(lifts)["Chrome"], dict(lifts)[BROKEN]) == pytest.approx((0.6, -1))


def test_days_since_exposure_are_those_of_the_units_that_completed_them(broken):
    project, _ = broken
    seen = pl.read_csv(project.folder / "seen/1.csv", try_parse_dates=True)
    units = seen.group_by("user").agg(pl.first("arm"), seen=pl.min("at"))
    orders = pl.read_csv(project.folder / "orders/1.csv", try_parse_dates=True).join(units, "user")
    query = "select day, units, diff from since_exposure where metric = 'spent' and day < 4"
    found = project.rows(query)
    assert [day for day, *_ in found] == [0, 1, 2, 3]
    for day, count, diff in found:
        completed = pl.col("seen") < FIRST + timedelta(days=19 - day)
        own = orders.filter(completed, (pl.col("at") - pl.col("seen")).dt.total_days() == day)
        a, b = (
            own.filter(arm=arm)["amount"].sum() / units.filter(completed, arm=arm).height
            for arm in "AB"
        )
        assert (count, diff) == (units.filter(completed).height, pytest.approx(b - a))


@pytest.mark.drill
def test_batches_equal_a_rebuild(broken, project):
    late = range(11_000, 11_100)
    write(project, [unit for unit in range(11_600) if unit not in late]).run_ok()
    write(project, [*late, *range(11_600, UNITS)], name="2").run_ok()
    for query in (f"from {view} order by all" for view in ("segments", "since_exposure", "doubts")):
        assert_frame_equal(project.sql(query), broken[0].sql(query), rel_tol=1e-7, abs_tol=1e-9)


@pytest.mark.drill
def test_the_report_draws_them_and_keeps_their_names_as_text(broken, tmp_path):
    broken[0].report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert '<tr class="harmed">' in page and "by days since exposure" in page
    assert "&lt;b&gt;Fire" in page and BROKEN not in page


def test_a_split_that_is_off_in_one_segment_and_a_fading_lift_are_in_doubt(project):
    def lost(unit):
        return unit % 2 and BROWSERS[unit // 2 % 10] == "" and unit // 20 % 3 == 0

    write(project, rate=lambda arm, _, day: 20 + 20 * (arm and day < 7), lost=lost).run_ok()
    doubts = dict(project.rows("select doubt, text from doubts"))
    assert doubts.keys() == {"split", "fading"}
    assert '"(blank)"' in doubts["split"] and "A has 600 and B has 400" in doubts["split"]
    assert project.rows("select verdict from experiments") == [("hold",)]
