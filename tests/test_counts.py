import subprocess
import sys

import numpy as np
import pytest
from pytest import approx

import liftwatch
from liftwatch.analysis.errors import UsageError


def test_one_row_for_each_look_and_treatment():
    table = liftwatch.estimate([[9, 9, 0], [10_000] * 3], [[0, 1, 0], [50, 70, 62]])
    assert table.select("look", "arm").rows() == [(1, 1), (1, 2), (2, 1), (2, 2)]
    assert table["naive_lift"].to_list() == [None, None, approx(0.4), approx(0.24)]
    assert table["prob_best"][2:].to_list() == approx([0.4451, 0.3238], abs=2e-4)


def test_one_look_and_the_settings():
    look = [10_000, 10_000], [50, 70]
    [row] = liftwatch.estimate(
        *look, {"family": "normal", "sd": 0.1}, better="lower", conjugate_prior=[10, 990]
    ).to_dicts()
    assert row["shrunk_prob"] == approx(1 - 0.8098, abs=1e-4)
    assert row["conjugate_lift"] == approx(80 / 60 - 1)


def test_no_looks():
    assert liftwatch.estimate(np.zeros((0, 2)), np.zeros((0, 2))).is_empty()


@pytest.mark.parametrize(
    ("units", "converters", "message"),
    [
        ([10, 10], [1, 2, 3], "must match"),
        ([10], [1], "2 to 50 arms"),
        ([9] * 51, [1] * 51, "2 to 50 arms"),
        ([1, 2], [10, 10], "Arm 0 has more converters"),
        ([10, 10], [0.1, 0.2], "converters must be whole numbers"),
        ([[10, 10], [20, -1]], [[1, 1], [1, 1]], "arm 1 has -1 at look 2"),
        ([10, None], [1, 1], "units must be whole numbers"),
        ([[10, 10], [20]], [1, 1], "as many at every look"),
        (["ten", 10], [1, 1], "units must be numbers"),
        ([[[10, 10]]], [[[1, 1]]], r"shaped \(looks, arms\)"),
    ],
)
def test_wrong_counts(units, converters, message):
    with pytest.raises(UsageError, match=message):
        liftwatch.estimate(units, converters)


def test_wrong_direction():
    with pytest.raises(UsageError, match='"higher" or "lower"'):
        liftwatch.estimate([10, 10], [1, 2], better="less")


def test_heavy_libraries_stay_unloaded():
    script = """
import sys, liftwatch.analysis.design
assert "numpy" not in sys.modules
import liftwatch.analysis.audit, liftwatch.analysis.estimates.posterior
assert not {"jax", "polars", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_revenue_from_sums_and_squares_has_welchs_interval():
    rng = np.random.default_rng(0)
    a, b = (rng.lognormal(3, 1, n) * (rng.random(n) < 0.2) for n in (3000, 2000))
    counts = [[f(x) for x in (a, b)] for f in (len, np.count_nonzero)]
    sums, squares = ([np.sum(x**power) for x in (a, b)] for power in (1, 2))
    [row] = liftwatch.estimate(*counts, sums=sums, squares=squares).to_dicts()
    error = (a.var(ddof=1) / len(a) + b.var(ddof=1) / len(b)) ** 0.5
    assert row["naive_diff_high"] == pytest.approx(b.mean() - a.mean() + 1.959964 * error)
    with pytest.raises(liftwatch.LiftwatchError, match="and then square it"):
        liftwatch.estimate(*counts, sums=squares, squares=sums)
