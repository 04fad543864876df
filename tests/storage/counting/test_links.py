"""Outcomes under another id count as if the team had joined them to their units first."""

import random
from datetime import datetime, timedelta

import pytest
from polars.testing import assert_frame_equal
from projects import Sandbox

FIRST = datetime(2026, 3, 1)
METRICS = {
    "bought": {"type": "conversion", "source": "orders"},
    "spent": {"type": "revenue", "source": "orders", "value": "amount"},
    "soon": {"type": "conversion", "source": "orders", "window": "1d"},
}


def linked(project, *, unit="visitor", buyer="user", **experiment):
    sources = {
        "seen": {"path": "seen", "unit": unit, "arm": "arm", "time": "at"},
        "links": {"path": "links", "unit": "visitor", "alias": "user"},
        "orders": {"path": "orders", "unit": buyer, "time": "at", "through": "links"},
    }
    table = {"source": "seen", "arms": ["A", "B"], "metrics": METRICS} | experiment
    return project.configure(sources=sources, experiments={"e": table})


@pytest.mark.parametrize("numbered", [False, pytest.param(True, marks=pytest.mark.drill)])
def test_links_in_any_order_of_arrival_give_the_looks_of_joined_data(tmp_path, numbered):
    rng, (v, u) = random.Random(1), ("", "") if numbered else "vu"
    seen = [(f"{v}{i}", rng.choice("AB"), FIRST + timedelta(hours=i)) for i in range(1, 200)]
    links = sorted({(f"{v}{rng.randint(1, 220)}", f"{u}{rng.randint(1, 150)}") for _ in range(170)})
    orders = [
        (
            f"{u}{rng.randint(1, 160)}",
            FIRST + timedelta(minutes=rng.randrange(15_000), seconds=1),
            n,
        )
        for n in range(1, 300)
    ]
    owner = {}
    for visitor, *_ in seen:
        owner = {user: visitor for other, user in links if other == visitor} | owner
    joined = Sandbox(tmp_path / "joined").shop(metrics=METRICS, look_every=10)
    joined.seen(*seen)
    joined.orders(*((owner.get(user, "nobody"), *rest) for user, *rest in orders))
    joined.run_ok()

    project = linked(Sandbox(tmp_path / "linked"), look_every=10)
    project.write("seen/1.csv", "visitor,arm,at", seen)
    project.orders(*orders)
    rng.shuffle(links)
    for name, part in enumerate([links[:-12], links[-12:-5], links[-7:]]):
        project.write(f"links/{name}.csv", "visitor,user", part)
        project.run_ok()
    for view in ("looks", "arms", "trajectory", "segments"):
        assert_frame_equal(project.sql(f"from {view}"), joined.sql(f"from {view}"), rel_tol=1e-9)
    assert project.health("spent") == joined.health("spent")
    enrolled = {visitor for visitor, *_ in seen}
    users = [user for visitor, user in links if visitor in enrolled]
    shared = sum(users.count(user) > 1 for user in set(users))
    query = "select distinct units from health where reason = 'shared_alias'"
    assert project.rows(query) == [(shared,)] and shared > 10


def test_a_log_is_its_own_source_of_links(project):
    rows = [
        ("v1", "", "A", "2026-03-01 10:00:00"),
        ("v2", "null", "B", "2026-03-01 11:00:00"),
        ("v2", "ann", "", "2026-03-04 11:00:00"),
        ("v1", "null", "", "2026-03-04 11:00:00"),
    ]
    project.write("seen/1.csv", "visitor,user,arm,at", rows)
    project.orders(("ann", "2026-03-02", 7), ("null", "2026-03-02", 5))
    seen = {"unit": "visitor", "alias": "user"}
    project.shop(seen=seen, orders={"through": "seen"}).run_ok()
    assert project.final("spent") == {"A": (1, 0, 0), "B": (1, 1, 7)}


@pytest.mark.parametrize(
    ("unit", "id", "total"), [("user", "17", 5), ("visitor", "u17", 5), ("visitor", "17", 0)]
)
def test_an_id_without_a_link_is_the_units_own_unless_it_is_a_number_of_another_kind(
    project, unit, id, total
):
    project.write("seen/1.csv", f"{unit},arm,at", [(id, "A", FIRST), ("v", "B", FIRST)])
    project.write("links/1.csv", "visitor,user", [("v", "3")])
    project.orders((id, "2026-03-02", 5), ("3", "2026-03-02", 7))
    linked(project, unit=unit).run_ok()
    assert [arm[2] for arm in project.final("spent").values()] == [total, 7]


@pytest.mark.drill
def test_an_arm_that_only_logs_more_people_in_is_no_winner_once_linked(project):
    seen, links, orders = [], [], []
    for i in range(20_000):
        arm, at = "AB"[i % 2], FIRST + timedelta(minutes=i)
        is_known = i // 2 % 10 < (6 if arm == "A" else 8)
        seen.append((f"u{i}" if is_known else f"anon{i}", arm, at))
        links += [] if is_known else [(f"anon{i}", f"u{i}")]
        orders += [(f"u{i}", at + timedelta(minutes=5), 10)] if i // 20 % 10 == 0 else []
    project.seen(*seen)
    project.orders(*orders)
    project.shop().run_ok()
    assert project.rows("select verdict from experiments") == [("hold",)]
    project.write("links/1.csv", "visitor,user", links)
    linked(project, unit="user").run_ok()
    assert project.final("bought") == {"A": (10_000, 1000, 1000), "B": (10_000, 1000, 1000)}
    assert project.rows("select verdict from experiments") == [("continue",)]


def test_links_that_cannot_be_read_hold_the_decision(project):
    project.enrol({"A": (100, 1000), "B": (170, 1000)})
    project.write("links/1.csv", "visitor,user", [("x", "y")])
    project.write("links/2.csv", "visitor,login", [("x", "y")])
    assert 'no column "user"' in linked(project, unit="user").run().problems[0]
    assert project.rows("select distinct doubt, source from doubts") == [("feed", "links")]


@pytest.mark.parametrize(
    ("seen", "orders", "message"),
    [
        ({}, {"through": "sene"}, 'Did you mean "seen"?'),
        ({}, {"through": "seen"}, "name the `alias` column under [sources.seen]"),
        ({"through": "orders"}, {"alias": "x"}, "`through` is for outcomes"),
        ({"alias": "x"}, {"alias": "y", "through": "seen"}, "only one hop"),
        ({"alias": "User"}, {}, "this is the `unit` column"),
    ],
)
def test_links_that_cannot_work_are_refused(project, seen, orders, message):
    result = project.shop(seen=seen, orders=orders).command("run")
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.drill
def test_links_that_stall_are_named(project):
    times = [FIRST + timedelta(minutes=10 * i) for i in range(2000)]
    project.write(
        "seen/1.csv", "visitor,arm,at", [(f"v{i}", "AB"[i % 2], at) for i, at in enumerate(times)]
    )
    project.orders(*((f"u{i}", at, 1) for i, at in enumerate(times) if i % 3 == 0))
    project.write("links/1.csv", "visitor,user", [(f"v{i}", f"u{i}") for i in range(1400)])
    linked(project).run_ok()
    [(text,)] = project.rows("select text from doubts where doubt = 'feed'")
    assert 'the links of source "links" still arrive' in text
