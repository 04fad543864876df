"""Variance reduction and phases, through a whole run."""

from datetime import datetime, timedelta

import numpy as np
import pytest
import shops
from polars.testing import assert_frame_equal
from projects import Sandbox
from regressions import history_terms, raw_and_adjusted

from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.naive import estimate_naive

FIRST, UNITS = datetime(2026, 3, 2), 1200
SPENT = {"type": "revenue", "source": "orders", "value": "amount"}
METRICS = {
    "spent": SPENT,
    "soon": {"type": "conversion", "source": "orders", "window": "3d"},
    "basket": SPENT | {"type": "mean", "per": "row"},
    "capped": SPENT | {"cap": "p90"},
}


class Regulars:
    """Customers with habits, who buy from 120 days before the test to its 20th day."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.arm, self.day = rng.integers(2, size=UNITS), np.arange(UNITS) / 64
        pace, size = rng.gamma(1, 0.12, UNITS), rng.gamma(3, 10, UNITS)
        self.age = np.where(
            rng.random(UNITS) < 0.1, np.nan, (size + rng.normal(0, 5, UNITS)).round()
        )
        self.unit = np.repeat(np.arange(UNITS), rng.poisson(140 * pace))
        self.paid = (rng.integers(-120 * 64, 20 * 64, len(self.unit)) + 0.5) / 64
        self.amount = (size[self.unit] * rng.gamma(9, 1 / 9, len(self.unit))).round(2)

    def write(self, project, name, units, orders):
        at = [FIRST + timedelta(days=day) for day in self.day]
        ages = np.where(np.isnan(self.age), "", self.age.astype(str))
        seen = [(u, "AB"[self.arm[u]], at[u], ages[u]) for u in units]
        seen += [(u, "AB"[self.arm[u]], at[u] + timedelta(hours=1), 999) for u in units[::50]]
        project.write(f"seen/{name}.csv", "user,arm,at,age", seen)
        times = (FIRST + timedelta(days=day) for day in self.paid[orders])
        project.orders(*zip(self.unit[orders], times, self.amount[orders], strict=True), name=name)
        return project.shop(metrics=METRICS, look_every=100, covariates=["age"])

    def sums(self, low, high):
        """Each unit's amount and rows, from `low` days after its exposure to `high`."""
        age = self.paid - self.day[self.unit]
        own = (low <= age) & (age <= high)
        return [np.bincount(self.unit, own * each, UNITS) for each in (self.amount, 1)]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    regulars, project = Regulars(), Sandbox(tmp_path_factory.mktemp("whole"))
    regulars.write(project, 1, range(UNITS), regulars.paid < 99).run_ok()
    return regulars, project


def test_the_adjustment_uses_each_units_own_past_and_first_row_and_nothing_later(whole):
    regulars, project = whole
    (y, x), history = regulars.sums(0, 99), regulars.sums(-90, 0)
    own = np.column_stack([np.nan_to_num(regulars.age), np.isnan(regulars.age)])
    covariates = np.column_stack([history_terms(*history, regulars.day), own])
    of_rows = np.column_stack([covariates, history[1], history[1] * regulars.day])
    for name, type, more in (("spent", "revenue", [covariates]), ("basket", "mean", [of_rows, x])):
        expected = estimate_naive(raw_and_adjusted(type, y, regulars.arm, *more)[1], Model(type))
        [found] = project.sql("from latest where metric = ?", [name]).to_dicts()
        for column in ("lift", "low", "high", "diff"):
            assert found[f"adjusted_{column}"] == pytest.approx(getattr(expected, column).item())
        assert found["variance_left"] < 0.5
        for estimate in ("shrunk", "adjusted"):
            width = found[f"{estimate}_high"] - found[f"{estimate}_low"]
            assert width < 0.75 * (found["naive_high"] - found["naive_low"])
    [(left,)] = project.rows("select variance_left from latest where metric = 'spent'")
    assert f"Variance reduction left {left:.0%}" in project.command("status", "e").stdout


def test_without_adjustment_the_columns_are_the_naive_ones(whole):
    _, project = whole
    project.rerun("e", set={"adjust": False}, name="raw")
    query = """select count(*) from trajectory where experiment = 'e@raw'
        and (adjusted_lift, adjusted_low) is distinct from (naive_lift, naive_low)"""
    assert project.rows(query) == [(0,)]


@pytest.mark.drill
def test_batches_with_late_history_equal_a_rebuild(whole, project):
    regulars, rebuilt = whole
    late = (regulars.paid < 0) & (regulars.unit % 40 == 0) & (regulars.unit > 900)
    regulars.write(project, 1, range(1100), (regulars.paid < 17) & ~late).run_ok()
    regulars.write(project, 2, range(1100, UNITS), regulars.paid >= 17).run_ok()
    assert "restated" in regulars.write(project, 3, [], late).run_ok().updated["e"]
    query = "from trajectory where experiment = 'e' order by all"
    assert_frame_equal(project.sql(query), rebuilt.sql(query), rel_tol=1e-8, abs_tol=1e-11)


def test_the_phases_that_a_changed_split_prints_leave_no_lift(project):
    shops.changed_split(shop := shops.Shop(seed=6, units=8000, rate=0.25))
    shop.settings["metrics"] = {"bought": shops.BOUGHT, "spent": shops.SPENT | {"better": "lower"}}
    shop.write(project).run_ok()
    [text] = [
        text for doubt, text in project.rows("select doubt, text from doubts") if doubt == "split"
    ]
    assert project.rows("select verdict from experiments") == [("hold",)]
    assert "split = [70, 30]" in text and "split = [30, 70]" in text

    file = project.folder / "liftwatch.toml"
    phases = text[text.index("phases = ") :].removesuffix(".")
    file.write_text(file.read_text().replace('"split" = [1, 1]', phases))
    project.run_ok()
    query = "select adjusted_low, adjusted_high, naive_low, verdict from latest"
    for low, high, naive_low, verdict in project.rows(query):
        assert low < 0 < high and naive_low > 0.4 and verdict == "continue"
    assert project.rows("from doubts") == []


def test_each_phase_has_its_own_sample_ratio_and_one_without_an_arm_is_left_out(project):
    def phases(*splits):
        return [{"from": f"2026-03-0{day}", "split": list(s)} for day, s in enumerate(splits, 1)]

    rows = [
        (1, "A", 500, 50),
        (2, "A", 900, 90),
        (2, "B", 100, 10),
        (3, "A", 100, 30),
        (3, "B", 900, 270),
    ]
    project.write("d.csv", "day,arm,n,x", ((f"2026-03-0{day}", *rest) for day, *rest in rows))
    source = {"path": "d.csv", "arm": "arm", "time": "day", "count": "n", "cumulative": False}
    experiment = {
        "source": "d",
        "arms": ["A", "B"],
        "metrics": {"m": {"type": "conversion", "value": "x"}},
    }
    for splits, verdict in (([(1, 1), (1, 1)], "invalid"), ([(9, 1), (1, 9)], "continue")):
        settings = experiment | {"phases": phases((1, 0), *splits)}
        project.configure(sources={"d": source}, experiments={"e": settings}).run_ok()
        [(found, lift)] = project.rows("select verdict, adjusted_lift from latest")
        assert (found, lift) == (verdict, pytest.approx(0, abs=1e-12))
    assert project.health("m") == {"counted": 4, "phase_without_arm": 1}


def test_a_ramp_is_in_doubt_only_if_an_arms_tracking_breaks_with_it(project):
    rng, day = np.random.default_rng(0), np.arange(14_000) / 1000
    arm = rng.random(len(day)) < np.where(day < 7, 0.05, 0.5)
    ids = [f"{'ab'[int(at >= 7)]}{unit}" for unit, at in enumerate(day)]
    project.seen(
        *((u, "AB"[int(a)], FIRST + timedelta(d)) for u, a, d in zip(ids, arm, day, strict=True))
    )
    buyers = np.arange(len(day)).repeat(rng.poisson(np.where(day < 7, 2, 0.6)))
    paid = rng.uniform(-14, 14, len(buyers))
    orders = [(ids[u], FIRST + timedelta(d), 9) for u, d in zip(buyers, paid, strict=True)]
    project.orders(*orders)
    phases = [{"from": "2026-03-02", "split": [95, 5]}, {"from": "2026-03-09", "split": [1, 1]}]
    project.shop(phases=phases).run_ok()
    assert project.rows("select text from doubts") == []
    for low, high, naive_high in project.rows(
        "select adjusted_low, adjusted_high, naive_high from latest"
    ):
        assert naive_high < low < 0 < high

    kept = ~(arm[buyers] & (paid > 7))
    project.orders(*(order for order, keep in zip(orders, kept, strict=True) if keep))
    project.shop(phases=phases, orders={"on_rewrite": "replace"}).run_ok()
    assert "few or no rows for B" in project.rows("select text from doubts")[0][0]
