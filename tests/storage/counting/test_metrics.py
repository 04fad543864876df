"""Ratios, quantiles, late windows, steps and caps with known right answers, through a whole run."""

from datetime import datetime, timedelta

import clusters
import numpy as np
import pytest

FIRST = datetime(2026, 3, 2)
SPENT = {"type": "revenue", "source": "orders", "value": "amount"}
ROWS = {"type": "mean", "source": "orders"}


def ratio(numerator, denominator, **keys):
    return {"type": "ratio", "numerator": numerator, "denominator": denominator} | keys


def enrol(project, units):
    times = [FIRST + timedelta(days=10 * unit / units) for unit in range(units)]
    project.seen(*((unit, "AB"[unit % 2], time) for unit, time in enumerate(times)))
    return times


def column(project, name, metric):
    query = f"select {name} from arms where not closed and metric = ?"
    return project.sql(query, [metric])[name].to_list()


@pytest.mark.drill
def test_the_store_gives_the_totals_that_numpy_does(project):
    unit, x = clusters.draw(np.random.default_rng(0), 2000)
    x, times = x.round(2), enrol(project, 2000)
    project.orders(*((u, times[u].replace(microsecond=0), v) for u, v in zip(unit, x, strict=True)))
    metrics = {
        "ratio": ratio("large", "rows"),
        "mean per row": SPENT | {"type": "mean", "per": "row"},
        "p50": SPENT | {"type": "quantile", "q": 0.5},
        "p95": SPENT | {"type": "quantile", "q": 0.95},
        "large": ROWS | {"where": {"amount": {">": clusters.LARGE}}},
        "rows": ROWS,
    }
    project.shop(metrics=metrics, look_every=250).run_ok()
    _, stored = project.stored_looks("e")
    for name in clusters.METRICS:
        expected = clusters.totals(name, unit, x, np.arange(2000) % 2, looks=8)
        for field, values in vars(expected).items():
            assert getattr(stored[name], field)[:8] == pytest.approx(values, rel=1e-9), (
                name,
                field,
            )


def test_faster_pages_that_are_viewed_more_are_faster_per_row(project):
    times, rng = enrol(project, 1000), np.random.default_rng(1)
    views = [
        (u, times[u], ms * (1 - u % 2 / 5))
        for u in range(1000)
        for ms in rng.integers(250, 350, 2 + u % 2)
    ]
    project.orders(*views)
    latency = SPENT | {"type": "mean", "per": "row", "better": "lower"}
    [alert] = project.shop(metrics={"latency": latency}).run_ok().alerts
    assert alert["kind"] == "ship"
    assert project.rows("select naive_lift from latest")[0][0] == pytest.approx(-0.2, abs=0.01)
    assert "latency (mean per row" in project.command("status", "e").stdout


def test_a_window_that_opens_late_leaves_out_the_first_visit(project):
    times = enrol(project, 400)
    again = [(u, times[u] + timedelta(days=6.5), 1) for u in range(400) if u % 20 < (6, 3)[u % 2]]
    project.orders(*((u, time, 1) for u, time in enumerate(times)), *again, ("x", "2026-03-19", 1))
    project.orders(
        *((f"x{hour}", FIRST + timedelta(hours=hour), 1) for hour in range(420)), name="2"
    )
    back = {"type": "conversion", "source": "orders", "window": ["6d", "7d"]}
    project.shop(metrics={"back": back}).run_ok()
    assert project.final("back") == {"A": (200, 60, 60), "B": (200, 20, 20)}
    assert project.health("back")["before_window"] == 400


def test_no_denominator_gives_null_and_zeros_and_negative_rows_count(project):
    enrol(project, 4)
    project.orders(
        (0, "2026-03-20", 0), (0, "2026-03-21", -9), (2, "2026-03-20", 3), (1, "2026-03-20", "")
    )
    metrics = {
        "basket": SPENT | {"type": "mean", "per": "row"},
        "median": SPENT | {"type": "quantile", "q": 0.5},
        "spent": SPENT,
        "free": ROWS | {"where": {"amount": {">": 100}}},
        "per_free": ratio("spent", "free"),
    }
    project.shop(metrics=metrics).run_ok()
    assert column(project, "mean", "basket") == [-2, None]
    assert column(project, "mean", "median") == [0, None]
    assert column(project, "mean", "per_free") == [None, None]
    assert column(project, "n", "per_free") == [2, 2]
    lifts = "select naive_lift, naive_low from latest where metric in ('per_free', 'median')"
    assert project.rows(lifts) == [(None, None)] * 2


def test_a_percentile_cap_is_one_for_all_arms_and_taken_over_the_buyers(project):
    times = enrol(project, 2000)
    amounts = {unit: 1 + unit // 20 + 1000 * (unit == 1981) for unit in range(1, 2000, 20)}
    project.orders(*((u, times[u], x) for u, x in amounts.items()), (0, FIRST, 5000))
    metrics = {"capped": SPENT | {"cap": "p90"}, "spent": SPENT, "rows": ROWS}
    project.shop(metrics=metrics | {"basket": ratio("capped", "rows")}).run_ok()
    cap = sorted([*amounts.values(), 5000])[90]
    for metric in ("capped", "basket"):
        assert column(project, "cap", metric) == [cap, cap]
        assert column(project, "total", metric) == [cap, sum(min(x, cap) for x in amounts.values())]
    assert column(project, "cap", "spent") == [None, None]
    notes = project.rows("select metric, detail from health where reason = 'large_unit'")
    assert {metric for metric, _ in notes} == {"spent"} and 'cap = "p99.9"' in notes[0][1]


def test_a_ratio_from_totals_equals_that_from_events(project):
    rng, arm = np.random.default_rng(2), np.arange(600) % 2
    views = rng.poisson(4, 600)
    clicks = rng.binomial(views, 0.2)
    sums = [
        np.bincount(arm, each)
        for each in (arm >= 0, clicks, clicks**2, views, views**2, clicks * views)
    ]
    project.write("daily.csv", "arm,n,c,cc,v,vv,cv", zip("AB", *sums, strict=True))
    project.write(
        "units.csv", "arm,c,v", zip(np.array(["A", "B"])[arm], clicks, views, strict=True)
    )

    def experiment(source, **keys):
        parts = {
            x: {"type": "revenue", "value": x, "squares": 2 * x if keys else None} for x in "cv"
        }
        return {
            "source": source,
            "arms": ["A", "B"],
            "metrics": {"r": ratio("c", "v", **keys)} | parts,
        }

    project.configure(
        sources={
            "daily": {"path": "daily.csv", "arm": "arm", "count": "n"},
            "units": {"path": "units.csv", "arm": "arm"},
        },
        experiments={"totals": experiment("daily", products="cv"), "events": experiment("units")},
    ).run_ok()
    one, other = project.rows(
        "select naive_lift, naive_low, naive_diff_high from latest where metric = 'r'"
    )
    assert one == pytest.approx(other, rel=1e-9)


def test_a_fault_in_a_part_of_the_deciding_ratio_is_a_doubt(project):
    times = enrol(project, 2000)
    project.orders(*((u, times[u], 10 + u % 7) for u in range(1000)))
    project.shop(metrics={"basket": ratio("spent", "rows"), "spent": SPENT, "rows": ROWS}).run_ok()
    assert project.rows("select doubt from doubts") == [("feed",)]


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"r": ratio("spent", "row")}, 'r.denominator: there is no "row". Did you mean "rows"?'),
        (
            {"a": SPENT | {"minus": "b"}, "b": SPENT | {"after": "a"}},
            "a.minus: this makes a circle",
        ),
        ({"r": ratio("r", "rows")}, "r.numerator: this makes a circle"),
        ({"r": ratio("spent", "rows"), "s": ratio("r", "rows")}, '"r" is no sum over units'),
        ({"r": ratio("spent", "rows", window="1d")}, "r.window: a ratio reads no rows"),
        ({"c": SPENT | {"cap": 5}, "n": SPENT | {"minus": "c"}}, '"c" is no plain sum'),
        ({"c": SPENT | {"cap": "99.9"}}, 'such as "p99.9"'),
        ({"w": SPENT | {"window": ["8d", "7d"]}}, "when it opens and closes"),
        ({"w": SPENT | {"where": {"amount": {"=>": 5}}}}, "'>='"),
        ({"w": SPENT | {"where": {"amount": {">": "many"}}}}, "should be a valid number"),
        ({"q": SPENT | {"type": "quantile", "q": 95}}, "q.q: should be less than 1"),
    ],
)
def test_a_mistake_among_metrics_is_named_with_its_line(project, metrics, message):
    result = project.shop(metrics={"spent": SPENT, "rows": ROWS} | metrics).command("run")
    assert result.exit_code == 2 and message in result.stderr and ", line " in result.stderr
