import math

import pytest

from liftwatch.analysis import wording


@pytest.mark.parametrize(
    ("word", "value", "text"),
    [
        (wording.lift, 0.1541, "+15.4%"),
        (wording.lift, -0.0024, "-0.24%"),
        (wording.lift, 0.00999, "+1.0%"),
        (wording.lift, 10.4, "+1,040%"),
        (wording.lift, -1e-12, "0.00%"),
        (wording.chance, 0.9661, "96.6%"),
        (wording.chance, 0.99951, ">99.9%"),
        (wording.chance, 0.0, "<0.1%"),
        (wording.risk, 0.00289, "0.29%"),
        (wording.risk, 0.000999, "0.10%"),
        (wording.risk, 0.2278, "23%"),
        (wording.risk, 0.0, "<0.001%"),
        (wording.percent, 955 / 24343, "3.92%"),
        (wording.percent, 0.0, "0%"),
        (wording.threshold, 0.0025, "0.25%"),
        (wording.threshold, 1 - 0.95, "5%"),
        (wording.threshold, 0.5, "50%"),
        (wording.count, 24343.0, "24,343"),
        (wording.amount, 82145.9, "82,146"),
        (wording.amount, 3.37452, "3.375"),
        (wording.difference, -1.1575, "-1.16"),
        (wording.difference, 2e-7, "+0.000000200"),
        (wording.p_value, 0.21527, "0.215"),
        (wording.p_value, 0.000423, "0.00042"),
        (wording.p_value, 1e-30, "<0.0001"),
        (wording.days, 7, "7 days"),
        (wording.days, 1.01, "1 day"),
        (wording.days, 0.25, "6 hours"),
        (wording.days, 0, "0 minutes"),
    ],
)
def test_numbers_get_sensible_digits(word, value, text):
    assert word(value) == text
    assert word(None) == word(math.nan) == word(math.inf) == wording.MISSING


def test_a_value_stands_alone_where_it_has_no_interval():
    assert wording.with_interval(0.1541, 0.043, 0.268) == "+15.4% (+4.3% to +26.8%)"
    assert wording.with_interval(2.0, None, None, wording.difference) == "+2.00"
    assert wording.with_interval(None, None, None) == wording.MISSING


def test_names_are_listed_as_in_a_sentence():
    lists = [wording.listed(list("abc"[:size])) for size in range(4)]
    assert lists == ["", "a", "a and b", "a, b and c"]
