import numpy as np
import pytest

from liftwatch.analysis.estimates.sample_ratio import sample_ratio_p


@pytest.mark.parametrize(
    ("units", "shares"),
    [((60, 20), (0.5, 0.5)), ((300, 70), (0.9, 0.1)), ((9, 40, 51), (0.3, 0.3, 0.4))],
)
def test_p_is_the_product_of_one_unit_bets(units, shares):
    urn, p = 100 * np.array(shares), 1.0
    for arm in np.repeat(range(len(units)), units):
        p *= shares[arm] / (urn[arm] / urn.sum())
        urn[arm] += 1
    assert p < 1
    assert sample_ratio_p(np.array([units], float), shares)[0] == pytest.approx(p, rel=1e-9)


def test_planned_splits_pass_at_any_size():
    units = np.array([[0, 0], [9, 1], [9000, 1000], [9e8, 1e8]])
    assert sample_ratio_p(units, (0.9, 0.1)) == pytest.approx(1)


def test_a_look_stands_alone_so_p_recovers():
    lopsided, even = sample_ratio_p(np.array([[1545.0, 470], [4071, 4006]]), (0.5, 0.5))
    assert lopsided < 1e-50
    assert even == 1


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.9, 0.1), (0.25,) * 4])
def test_false_alarms_over_all_looks_stay_under_the_level(shares):
    units = np.random.default_rng(1).multinomial(20, shares, (2000, 200)).cumsum(axis=1)
    lowest = sample_ratio_p(units.reshape(-1, len(shares)), shares).reshape(2000, -1).min(axis=1)
    assert 0.005 < np.mean(lowest < 0.05) <= 0.05
