"""Which spells without rows are a fault. Hour 96 since 1970 began a Monday."""

import numpy as np
import pytest

from liftwatch.analysis.decision.doubts.silences import drop_in_one_arm, silences

HOURS = np.arange(24 * 21)
DAY, STEADY = HOURS // 24, np.full(len(HOURS), 50.0)
WEEKDAYS, OFFICE, MIDNIGHT = DAY % 7 < 5, np.abs(HOURS % 24 - 13) < 4, HOURS % 24 == 0


def found(rate, activity=STEADY):
    rows = np.random.default_rng(0).poisson(rate).astype(float)
    spells = silences(rows, activity, range(96, 96 + len(rows)))
    return [(round(spell.start / 24), round(spell.stop / 24)) for spell in spells]


@pytest.mark.parametrize(
    "rate",
    [
        5 * (DAY < 19),
        5 * WEEKDAYS * OFFICE,
        5 * OFFICE * (DAY < 19),
        120 * MIDNIGHT * (DAY < 19),
        5 * (DAY % 7 != 2),
        0.03 * (DAY >= 0),
        5 * (DAY > 6),
        80 * (HOURS % 168 == 9),
        np.where(DAY < 9, 1.5, 0.1),
    ],
    ids=[
        "late",
        "office",
        "late office",
        "late dates",
        "Wednesdays",
        "sparse",
        "slow",
        "weekly",
        "fell",
    ],
)
def test_ordinary_silences(rate):
    assert found(rate) == []


def test_a_holiday_that_quiets_enrolment_too_is_ordinary():
    assert found(5 * (DAY != 9), STEADY * (DAY != 9)) == []


@pytest.mark.parametrize(
    ("rate", "days"),
    [
        (5 * (DAY < 18), (18, 21)),
        (5 * (DAY != 9), (9, 10)),
        (120 * MIDNIGHT * (DAY != 9), (8, 10)),
        (np.where(DAY < 3, 50, 0.1), (3, 21)),
    ],
    ids=["stopped", "a day lost", "a date lost", "a trickle goes on"],
)
def test_faulty_silences(rate, days):
    assert found(rate) == [days]


def test_equal_arms_rarely_show_a_drop_and_a_short_outage_does():
    random = np.random.default_rng(1)
    draws = [random.poisson(rate, (2, 336)) * 1.0 for rate in (0.2, 1, 30) for _ in range(200)]
    assert sum(drop_in_one_arm(*arms, 0.5, 1 / 3) is not None for arms in draws) <= 3
    own, others = draws[-1]
    own[100:106] = 0
    assert drop_in_one_arm(own, others, 0.5, 1 / 3) == slice(100, 106)
