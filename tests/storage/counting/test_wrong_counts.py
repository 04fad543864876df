"""Feeds with ordinary faults, from the files to the totals."""

import uuid

import pytest

SEEN, PAID = "2026-03-01 10:00:00", "2026-03-02 10:00:00"


def test_other_spellings_of_ids_match_and_guests_count_for_no_arm(project):
    long = str(uuid.UUID(int=0xABCDEF))
    paid_as = {long: long.upper(), "12345671": "12345671.00", "12345672": "1.2345672E7"}
    project.shop().seen(
        *((user, "A", SEEN) for user in [*paid_as, "null"]),
        *((user, "B", SEEN) for user in ["007", "", "undefined"]),
    )
    guests = ["", "null", "undefined"] * 5
    project.orders(*((user, PAID, 10) for user in [*paid_as.values(), "7", *guests]))
    project.run_ok()
    assert project.final("spent") == {"A": (3, 3, 30), "B": (1, 0, 0)}
    assert project.health("spent")["orphan"] == 16


def test_an_order_in_the_minute_of_its_exposure_counts(project):
    project.shop().seen(("a", "A", "2026-03-01 14:05:30"), ("b", "B", "2026-03-01 14:06:00"))
    project.orders(
        ("a", "3/1/26 2:05 PM", 10), ("b", "3/13/25 2:05 PM", 10), ("b", "2026-03-01 14:05", 10)
    )
    project.run_ok()
    assert project.final("spent") == {"A": (1, 1, 10), "B": (1, 0, 0)}


@pytest.mark.drill
@pytest.mark.parametrize(
    ("setting", "total"),
    [
        ({"id": "order"}, 45),
        ({"rows": "snapshots"}, 45),
        ({"rows": "revisions"}, 45),
        ({"rows": "events"}, 85),
    ],
    ids=str,
)
def test_a_re_export_waits_until_a_setting_says_what_it_means(project, setting, total):
    project.shop().seen(*((i, "AB"[i % 2], SEEN) for i in range(8)))
    for day, first in (("1", 10), ("2", 15)):
        rows = [(i, i, PAID, 10 if i else first, day) for i in range(8)]
        project.write(f"orders/{day}.csv", "order,user,at,amount,exported", rows)
    [problem] = project.run().problems
    assert problem.startswith("orders/2.csv") and project.final("spent")["A"] == (4, 4, 40)
    project.shop(orders=setting).run_ok()
    assert project.final("spent")["A"] == (4, 4, total)


@pytest.mark.parametrize("spelling", ["2026-03-{:02} 09:00:00", "{:02}.03.2026 09:00", "{}"])
def test_a_cursor_tells_the_latest_version_in_a_file_of_any_order(project, spelling):
    project.seen(("u1", "A", "2026-03-01"), ("u2", "B", "2026-03-01"))
    made = spelling.format(13) if len(spelling) > 2 else "2026-03-13"
    versions = [("u1", "o1", 20, 3), ("u1", "o1", 9, 1), ("u2", "o2", 9, 1), ("u2", "o2", 10, 2)]
    rows = [(user, made, amount, id, spelling.format(day)) for user, id, day, amount in versions]
    project.write("orders/1.csv", "user,at,amount,id,updated", rows)
    project.shop(orders={"id": "id", "cursor": "updated"}).run_ok()
    assert project.final("spent") == {"A": (1, 1, 3), "B": (1, 1, 2)}
    assert "conflicting_id" not in str(project.status()[0]["warnings"])
