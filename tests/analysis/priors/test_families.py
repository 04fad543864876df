import math

import pytest
from pytest import approx
from scipy import integrate, stats

from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.priors.families import FAMILIES, beta_from_setting, prior_from_table
from liftwatch.analysis.priors.prior import DEFAULT_PRIOR, Prior


def share_within(prior, size):
    return sum(
        w * math.erf(size / sd / 2**0.5) for sd, w in zip(prior.sd, prior.weights, strict=True)
    )


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (None, DEFAULT_PRIOR),
        ({"family": "default"}, DEFAULT_PRIOR),
        ({"family": "normal", "sd": 0.2}, Prior((0.2,), (1,))),
        ({"sd": 1}, Prior((1,), (1,))),
        (
            {"family": "spike_slab", "slab_sd": 0.5, "slab_weight": 0.25},
            Prior((0.003, 0.5), (0.75, 0.25)),
        ),
        (
            {"family": "mixture", "sd": [0.1, 0.2, 1], "weights": [3, 0, 1]},
            Prior((0.1, 1), (0.75, 0.25)),
        ),
    ],
)
def test_tables(table, expected):
    assert prior_from_table(table) == expected


@pytest.mark.parametrize("df", [1, 3, 10, 200])
@pytest.mark.parametrize("size", [0.01, 0.05, 0.3])
def test_student_t_grid_is_student_t(df, size):
    prior = prior_from_table({"family": "student_t", "scale": 0.03, "df": df})
    assert share_within(prior, size) == approx(2 * stats.t.cdf(size / 0.03, df) - 1, abs=1e-3)


@pytest.mark.parametrize("size", [0.002, 0.02, 0.3])
def test_horseshoe_grid_is_a_horseshoe(size):
    exact, _ = integrate.quad(  # the tangent of a uniform angle is half-Cauchy
        lambda angle: math.erf(size / (0.02 * math.tan(angle)) / 2**0.5), 0, math.pi / 2
    )
    prior = prior_from_table({"family": "horseshoe", "scale": 0.02})
    assert share_within(prior, size) == approx(exact * 2 / math.pi, abs=1e-3)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "mixture"])
@pytest.mark.parametrize(("within", "share"), [(0.1, 0.95), (0.02, 0.5)])
def test_plain_terms(family, within, share):
    prior = prior_from_table({"family": family, "within": within, "share": share})
    assert share_within(prior, math.log1p(within)) == approx(share)
    assert sum(prior.weights) == approx(1)


def test_within_and_scaled():
    assert Prior((0.1,), (1,)).scaled(2).within(0.95) == approx(0.2 * 1.959964)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("normal", "must be a table"),
        ({"family": "horshoe"}, 'Did you mean "horseshoe"'),
        ({"family": "normal", "std": 0.1}, 'no key "std". Did you mean "sd"'),
        ({"family": "normal", "sd": 0}, "sd should be greater than 0; it has 0"),
        ({"family": "normal", "sd": "10%"}, "sd should be a valid number; it has '10%'"),
        ({"family": "normal", "sd": math.nan}, "sd should be a finite number"),
        ({"family": "normal", "sd": True}, "sd should be a valid number"),
        ({"family": "normal", "sd": 25}, "0.1 means lifts of about 10%"),
        ({"family": "student_t", "scale": 1e200}, "every sd must be from"),
        ({"family": "spike_slab", "slab_weight": 20}, "slab_weight should be less than 1"),
        ({"family": "mixture", "sd": [0.1]}, 'needs the key "weights"'),
        ({"family": "mixture", "sd": [0.1, 1], "weights": [1]}, "sd has 2 values"),
        ({"family": "mixture", "sd": [0.1], "weights": [0]}, "must be above 0"),
        ({"family": "mixture", "sd": 0.1, "weights": [1]}, "sd should be a valid list"),
        ({"family": "mixture", "sd": [0, 1], "weights": [1, 1], "within": 0.1}, "greater than 0"),
        ({"within": 0.1, "share": 95}, "share should be less than 1"),
        ({"within": 10}, "0.1 is 10%"),
        ({"share": 0.9}, 'needs the key "within"'),
        ({"within": 0.1, "sd": 0.1}, "Keep one"),
    ],
)
def test_wrong_tables(table, message):
    with pytest.raises(UsageError, match=message):
        prior_from_table(table)


def test_conjugate_priors():
    assert [beta_from_setting(s) for s in ("uniform", "jeffreys", [2, 1e6])] == [
        (1, 1),
        (0.5, 0.5),
        (2, 1e6),
    ]
    with pytest.raises(UsageError, match='Did you mean "jeffreys"'):
        beta_from_setting("jeffrey")
    for wrong in ([0, 1], [1, 2e6], [1], 3, ["a", "b"]):
        with pytest.raises(UsageError, match="conjugate_prior must be"):
            beta_from_setting(wrong)
