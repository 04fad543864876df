"""Sources of totals."""

import pytest
from polars.testing import assert_frame_equal
from projects import Sandbox

HEADER = "day,arm,units,buyers,sum,squares"


def configure(project, *, cumulative=False, converters="buyers", **experiment):
    source = {"path": "totals", "arm": "arm", "time": "day", "count": "units"}
    metrics = {
        "bought": {"type": "conversion", "value": "buyers"},
        "spent": {
            "type": "revenue",
            "value": "sum",
            "squares": "squares",
            "converters": converters,
        },
    }
    return project.configure(
        sources={"totals": source | {"cumulative": cumulative}},
        experiments={
            "e": {"source": "totals", "arms": ["A", "B"], "metrics": metrics} | experiment
        },
    )


def row(day, arm, units, buyers):
    return (f"2026-03-{day:02}", arm, units, buyers, 10 * buyers, 100 * buyers)


def trajectory(project):
    return project.rows(
        "select n, total from arms where metric = 'bought' and arm = 'B' order by look"
    )


@pytest.mark.drill
@pytest.mark.parametrize("cumulative", [False, True])
def test_totals_give_the_estimates_and_the_alert_of_their_events(project, tmp_path, cumulative):
    events = Sandbox(tmp_path / "events").shop()
    events.enrol({"A": (200, 2000), "B": (300, 2000)})
    configure(project, cumulative=cumulative).write(
        "totals/1.csv",
        HEADER,
        [
            row(day, arm, 200 * scale, buyers * scale)
            for day in range(1, 11)
            for scale in [day if cumulative else 1]
            for arm, buyers in (("A", 20), ("B", 30))
        ],
    )
    assert [alert["kind"] for p in (events, project) for alert in p.run_ok().alerts] == ["ship"] * 2
    query = "select * exclude (look, as_of) from latest order by metric"
    assert_frame_equal(project.sql(query), events.sql(query), rel_tol=1e-9, abs_tol=1e-12)
    assert trajectory(project) == [(200 * k, 30 * k) for k in [*range(1, 11), 10]]


@pytest.mark.drill
def test_a_later_file_revises_a_time_even_downward(project):
    configure(project, cumulative=True)
    project.write("totals/1.csv", HEADER, [row(1, "B", 100, 10), row(2, "B", 200, 30)])
    project.run_ok()
    project.write(
        "totals/2.csv", HEADER, [row(2, "B", 190, 20), row(3, "A", 9, 1), row(4, "B", 180, 19)]
    )
    project.run_ok()
    assert trajectory(project) == [(100, 10), (190, 20), (190, 20), (180, 19), (180, 19)]
    assert project.health("bought") == {"counted": 4, "superseded": 1}


@pytest.mark.drill
@pytest.mark.parametrize(("cumulative", "final"), [(False, (300, 30)), (True, (200, 20))])
def test_what_came_before_the_start_is_left_out(project, cumulative, final):
    configure(project, cumulative=cumulative, start="2026-03-02")
    project.write("totals/1.csv", HEADER, [row(1, "B", 100, 10), row(2, "B", 300, 30)])
    project.run_ok()
    assert trajectory(project)[-1] == final


def test_segments_of_one_day_add_up_and_unknown_converters_are_null(project):
    configure(project, converters=None)
    project.write("totals/1.csv", HEADER, [row(1, "B", 100, 10), row(1, "B", 50, 2)])
    project.run_ok()
    assert project.final("spent")["B"] == (150, None, 120)


def test_sums_of_squares_may_be_large(project):
    configure(project).write(
        "totals/1.csv", HEADER, [("2026-03-01", "B", 10**8, 10**7, 10**12, 10**18)]
    )
    project.run_ok()
    assert project.final("spent")["B"] == (10**8, 10**7, 10**12)


def test_running_totals_that_often_fall_are_in_doubt(project):
    rows = [row(day, "B", 100 - day, 10) for day in range(1, 8)]
    configure(project, cumulative=True).write("totals/1.csv", HEADER, rows)
    project.run_ok()
    assert "often fall" in dict(project.rows("select doubt, text from doubts"))["impossible"]


def test_where_picks_the_converters_among_rows_that_count_units_by_outcome(project):
    metric = {"type": "conversion", "value": "n", "where": {"outcome": "yes"}}
    project.configure(
        sources={"s": {"path": "counts.csv", "arm": "arm", "count": "n"}},
        experiments={"e": {"source": "s", "arms": ["A", "B"], "metrics": {"m": metric}}},
    )
    counts = [("A", "yes", 3), ("A", "no", 27), ("B", "yes", 5), ("B", "no", 45)]
    project.write("counts.csv", "arm,outcome,n", counts)
    project.run_ok()
    assert project.final("m") == {"A": (30, 3, 3), "B": (50, 5, 5)}


def test_impossible_totals_are_named(project):
    configure(project).write("totals/1.csv", HEADER, [row(1, "A", 10, 1), row(1, "B", 10, 11)])
    [problem] = project.run().problems
    assert 'arm "B" 10 units' in problem and "2026-03-01" in problem
