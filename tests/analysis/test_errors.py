import pytest

from liftwatch.analysis.errors import nearest

KEYS = ["unit", "arm", "time", "timezone", "look_every", "description", "rule.max_risk", "id"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("units", "unit"),
        ("ram", "arm"),
        ("Time Zone", "timezone"),
        ("lok_evry", "look_every"),
        ("desc", "description"),
        ("unit_column", "unit"),
        ("max_risk", "rule.max_risk"),
    ],
)
def test_a_slip_gets_the_name_that_was_meant(typed, meant):
    assert nearest(typed, KEYS) == f'Did you mean "{meant}"?'


@pytest.mark.parametrize("typed", ["alpha", "user", "team", "max_days", "order_id", "zzz", ""])
def test_anything_else_gets_the_choices(typed):
    assert nearest(typed, KEYS) == f"Choose from: {', '.join(KEYS)}."


def test_many_choices_and_ones_that_may_be_data_are_not_listed():
    assert nearest("user", ["ann@example.org", "A"]) == "None is spelled like it."
    assert nearest("user", [f"c{i}" for i in range(99)]) == "None is spelled like it."
