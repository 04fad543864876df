import json

import pytest
from projects import Sandbox

METRICS = {
    "spent": {"type": "revenue", "source": "orders", "value": "amount", "cap": 25},
    "soon": {"type": "conversion", "source": "orders", "window": "1d"},
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    project = Sandbox(tmp_path_factory.mktemp("shop"))
    seen = [
        ("v1", "", "A", "2026-03-02 10:00:00", "x@y"),
        ("v2", "ann", "B", "2026-03-03 10:00:00", ""),
        ("v1", "ann", "B", "2026-03-04 10:00:00", ""),
        ("v3", "", "holdout", "2026-03-04 10:00:00", ""),
        ("v4", "", "A", "2026-03-05 10:00:00", ""),
    ]
    project.write("seen/1.csv", "visitor,user,arm,at,email", seen)
    project.orders(
        ("ann", "2026-03-01 10:00:00", 1),
        ("Ann", "2026-03-02 11:00:00", 2),
        ("ann", "2026-03-02 12:00:00", 10),
        ("ann", "soon", 4),
        ("ann", "2026-03-05 12:00:00", 20),
        ("ann", "2026-03-05 13:00:00", "\x1b[31mlots"),
    )
    sources = {"seen": {"unit": "visitor", "alias": "user"}, "orders": {"through": "seen"}}
    project.shop(metrics=METRICS, **sources).run_ok()
    return project


def test_each_row_has_its_line_and_the_reason_that_health_counts_it_under(shop):
    found = json.loads(shop.command("explain", "e", "v1", "--json").stdout)
    assert (found["arm"], found["enrolled_at"]) == ("A", "2026-03-02T10:00:00Z")
    assert (found["aliases"], found["values"]) == (["ann"], {"spent": 25, "soon": 1})
    assert [(row["path"], row["line"], *row["reasons"].values()) for row in found["rows"]] == [
        ("orders/1.csv", 5, "unreadable", "unreadable"),
        ("orders/1.csv", 2, "before_exposure", "before_exposure"),
        ("seen/1.csv", 2, "counted"),
        ("orders/1.csv", 4, "counted", "counted"),
        ("seen/1.csv", 4, "repeat_exposure"),
        ("orders/1.csv", 6, "counted", "after_window"),
        ("orders/1.csv", 7, "unreadable_value", "after_window"),
    ]
    assert shop.final("spent")["A"][2] == 25


@pytest.mark.parametrize(
    ("unit", "words"),
    [
        ("ann", ["ann is an alias of v1", "the id Ann, which looks alike", "spent 25; soon 1"]),
        ("v2", ["in the arm B", "links an alias to v1 too", "other_unit", "spent 0"]),
        ("v3", ["has not enrolled", "exposure: unknown_arm"]),
        ("v4", ["soon not yet, as its window is open"]),
        ("o'brien", ["no source of e has a row with this id"]),
    ],
)
def test_it_says_what_became_of_a_unit(shop, unit, words):
    text = shop.command("explain", "e", unit).stdout
    assert [word for word in words if word not in text] == [], text
    assert "\x1b" not in text and "x@y" not in text


@pytest.mark.parametrize(("arguments", "message"), [("ee v1", '"e"?'), ("e null", "no id")])
def test_wrong_usage(shop, arguments, message):
    result = shop.command("explain", *arguments.split())
    assert result.exit_code == 2 and message in result.stderr
