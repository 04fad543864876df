"""What every kind of metric must do. A new kind adds one entry to `EXAMPLES`."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from projects import Sandbox
from scipy.stats import norm

from liftwatch.analysis.metrics import KINDS

RATIO = {"numerator": "mean", "denominator": "conversion", "source": None, "value": None}
EXAMPLES = {
    "conversion": ({}, lambda amounts: (float(any(amounts)), 1)),
    "revenue": ({"cap": 80}, lambda amounts: (min(sum(amounts), 80), 1)),
    "mean": ({"per": "unit"}, lambda amounts: (sum(amounts), 1)),
    "ratio": (RATIO, lambda amounts: (sum(amounts), float(any(amounts)))),
    "quantile": ({"q": 0.5}, None),
}
"""Its further keys, and what a unit with these amounts adds above and below the line.

A quantile is no such fraction; test_quantiles.py checks its value and error.
"""
UNITS = 3000


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """B buys half as often again, and a fifth more each time."""
    rng, project = np.random.default_rng(0), Sandbox(tmp_path_factory.mktemp("kinds"))
    times = [datetime(2026, 3, 2) + timedelta(minutes=5 * unit) for unit in range(UNITS)]
    amounts = [
        (rng.lognormal(3, 0.5, rng.poisson(0.4 + 0.2 * (unit % 2))) * (1 + unit % 2 / 5)).round(2)
        for unit in range(UNITS)
    ]
    project.seen(*((unit, "AB"[unit % 2], time) for unit, time in enumerate(times)))
    project.orders(*((u, times[u], x) for u in range(UNITS) for x in amounts[u]))
    metrics = {
        name: {"type": name, "source": "orders", "value": "amount"} | keys
        for name, (keys, _) in EXAMPLES.items()
    }
    project.shop(metrics=metrics).run_ok()
    return project, amounts


def test_every_kind_has_an_example():
    assert EXAMPLES.keys() == KINDS.keys()


@pytest.mark.parametrize("name", [name for name in KINDS if EXAMPLES[name][1]])
def test_its_means_and_naive_interval_are_those_of_its_units(shop, name):
    project, amounts = shop
    means, variance = [], 0
    for arm in (0, 1):
        above, below = np.array([EXAMPLES[name][1](each) for each in amounts[arm::2]]).T
        means.append(above.sum() / below.sum())
        variance += ((above - means[-1] * below) ** 2).sum() / below.sum() ** 2
    open_look = f"where metric = '{name}' and not closed"
    assert project.sql(f"select mean from arms {open_look}")["mean"].to_list() == pytest.approx(
        means
    )
    [(diff, high)] = project.rows(f"select naive_diff, naive_diff_high from trajectory {open_look}")
    assert diff == pytest.approx(means[1] - means[0])
    assert high - diff == pytest.approx(norm.ppf(0.975) * variance**0.5, rel=1e-3)


@pytest.mark.parametrize("name", KINDS)
def test_it_has_every_estimate_and_they_agree(shop, name):
    [row] = shop[0].sql(f"from trajectory where metric = '{name}' and not closed").to_dicts()
    assert None not in row.values()
    assert row["conjugate_lift"] == pytest.approx(row["naive_lift"], rel=0.02)
    assert 0 < row["shrunk_low"] < row["shrunk_lift"] < row["naive_lift"]
    assert row["sequence_low"] < row["naive_low"] < row["naive_high"] < row["sequence_high"]


@pytest.mark.drill
@pytest.mark.parametrize("name", KINDS)
def test_it_can_decide_and_be_planned(shop, name):
    project, _ = shop
    project.rerun("e", set={"primary": name}, name=name)
    assert project.status(f"e@{name}")[0]["verdict"] == "ship"
    planned = project.command("plan", f"e@{name}", "--runs", "20", "--units", "3000", "--json")
    assert planned.exit_code == 0, planned.output
