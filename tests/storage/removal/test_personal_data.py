"""Ignored columns and erased units leave no byte, and the rest counts as if they never came."""

import json
import shutil
from collections import Counter

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from projects import Sandbox

from liftwatch import LiftwatchError
from liftwatch.storage import layout

DAY = "2026-03-01 10:00:00"
SEEN = {"unit": "visitor", "alias": "user"}


def holding(project, text):
    files = [layout.results_file(project.folder), *layout.private_folder(project.folder).rglob("*")]
    return [file.name for file in files if file.is_file() and text.encode() in file.read_bytes()]


def test_an_ignored_column_is_never_stored_in_any_format(project):
    row = {"user": "u1", "arm": "A", "at": DAY}
    project.write("seen/1.csv", "user,E Mail,arm,at,e_mail", [("u1", "ann@a", "A", DAY, "ann@b")])
    nested = row | {"user": "u2", "home": {"street": "ann@c"}}
    (project.folder / "seen/2.jsonl").write_text(json.dumps(nested) + "\n")
    pl.DataFrame([row | {"user": "u3", "e mail": "ann@d"}]).write_parquet(
        project.folder / "seen/3.parquet"
    )
    project.orders(("u1", DAY, 5))
    project.shop(seen={"ignore": ["e_mail", "home"]})
    project.add("seen", pl.DataFrame([row | {"user": "u4", "arm": "B", "E MAIL": "ann@e"}]))
    project.run_ok()
    with (project.folder / "seen/1.csv").open("a") as file:
        file.write(f"u5,ann@f,B,{DAY},ann@g\n")
    project.run_ok()
    assert project.final("spent") == {"A": (3, 1, 5), "B": (2, 0, 0)}
    assert holding(project, "u5") and not holding(project, "ann@")


def test_ignoring_a_column_later_removes_it(project):
    rows = [(f"u{i}", "AB"[i % 2], DAY, f"ann@{i % 2}") for i in range(4)]
    project.write("seen/1.csv", "user,arm,at,email", rows)
    project.orders(("u1", DAY, 5))
    project.shop(segments=["email"]).run_ok()
    assert len(holding(project, "ann@")) == 2
    refused = project.shop(segments=["email"], seen={"ignore": ["email"]}).command("run")
    assert refused.exit_code == 2 and 'reads the column "email"' in refused.stderr
    shutil.rmtree(project.folder / "seen")
    project.shop(seen={"ignore": ["email"]}).run_ok()
    assert not holding(project, "ann@")
    assert project.final("spent") == {"A": (2, 0, 0), "B": (2, 1, 5)}


def shop(project, *, without=()):
    seen = [
        (f"visitor-{i}", f"login-{i}", "AB"[i % 2], f"2026-03-01 10:{i}:00") for i in range(10, 40)
    ]
    orders = [(f"login-{i}", "2026-03-02 10:00:00", i) for i in range(10, 40, 2)]
    seen.append(("visitor-12", "login-12-again", "", "2026-03-03 10:00:00"))
    orders += [("login-12-again", "2026-03-04 10:00:00", "login-12?"), ("login-20", "never", 1)]
    seen, orders = ([row for row in rows if row[0] not in without] for rows in (seen, orders))
    project.write("seen/1.csv", "visitor,user,arm,at", seen)
    project.orders(*orders)
    return project.shop(seen=SEEN, orders={"through": "seen"}, look_every=4)


def test_an_erased_unit_is_gone_under_its_aliases_and_stays_out(project, tmp_path):
    never = shop(Sandbox(tmp_path / "never"), without=("visitor-12", "login-12", "login-12-again"))
    never.run_ok()
    shop(project).run_ok()
    assert len(holding(project, "login-12")) == 2
    result = project.command("erase", " visitor-12", "stranger")
    assert result.exit_code == 0, result.output
    assert 'Erased 2 rows of "orders" and 2 rows of "seen".' in result.stdout
    assert "as linked ids: login-12 and login-12-again." in result.stdout
    assert "No stored row has stranger." in result.stdout

    def check(erased_orders):
        assert not holding(project, "login-12") and not holding(project, "visitor-12")
        for view in ("looks", "arms", "trajectory"):
            assert_frame_equal(project.sql(f"from {view}"), never.sql(f"from {view}"))
        assert project.health("spent") == never.health("spent") + Counter(erased=erased_orders)
        query = "select line from set_aside where reason = 'unreadable'"
        assert project.rows(query) == [(18,)]

    check(2)
    project.write("seen/2.csv", "visitor,user,arm,at", [("visitor-12", "", "B", DAY)] * 20)
    (project.folder / "orders/2.jsonl").write_text(f'{{"user": "login-12", "at": "{DAY}"}}\n')
    project.run_ok()
    check(3)
    project.shop(seen=SEEN, orders={"through": "seen", "decimal": "."}, look_every=4).run_ok()
    check(3)
    assert "has been erased" in project.command("explain", "e", "visitor-12").stdout


@pytest.mark.drill
def test_a_source_that_has_left_the_project_and_a_refusal_lose_the_unit_too(project):
    project.write("seen/1.csv", "user,arm", [("user-ann", "A"), ("user-bob", "B")])
    project.write("seen/2.csv", "user,arm", [("user-ann", "A")])
    project.orders(("user-ann", DAY, 5))
    assert "user-ann" in project.shop(seen={"time": None}).run().problems[0]
    project.conclude("e")
    project.configure(sources={}).erase("user-ann")
    assert holding(project, "user-bob") and not holding(project, "user-ann")
    assert project.final("spent")["A"] == (1, 1, 5)


@pytest.mark.drill
def test_a_number_that_is_a_unit_and_an_alias_needs_saying_which(project):
    rows = [(1, 2, "A", DAY), (2, 3, "B", DAY), (2, 4, "B", DAY), (5, 6, "B", DAY)]
    project.write("seen/1.csv", "visitor,user,arm,at", rows)
    project.orders(*((user, DAY, 10 ** (user - 2)) for user in (2, 3, 4)))
    project.shop(seen=SEEN, orders={"through": "seen"}).run_ok()
    for ids, message in ((["2"], "--as"), (["5", "null"], "no id")):
        with pytest.raises(LiftwatchError, match=message):
            project.erase(*ids)
    project.erase(3)
    assert project.final("spent") == {"A": (1, 1, 1), "B": (2, 1, 100)}
    project.erase(2, kind="unit")
    assert project.final("spent") == {"A": (1, 1, 1), "B": (1, 0, 0)}


@pytest.mark.drill
def test_a_login_takes_its_own_devices_along_and_names_a_shared_one(project):
    links = [("phone", "ann"), ("laptop", "ann"), ("family", "ann"), ("family", "bob")]
    project.write("seen/1.csv", "visitor,user,arm,at", [(*link, "A", DAY) for link in links])
    project.orders(("ann", DAY, 1), ("bob", DAY, 10))
    project.shop(seen=SEEN, orders={"through": "seen"}).run_ok()
    said = project.command("erase", "ann").stdout
    assert "as linked ids: laptop and phone." in said and "Not erased: family," in said
    assert project.final("spent")["A"] == (1, 1, 10)
    assert "has been erased" not in project.command("explain", "e", "family").stdout


@pytest.mark.drill
def test_an_id_in_a_column_that_erasing_cannot_go_by_is_pointed_out(project):
    rows = [("v1", "user-ann", "A", DAY, ""), ("v2", "", "B", DAY, "v1")]
    project.write("seen/1.csv", "visitor,user,arm,at,referrer", rows)
    project.shop(seen={"unit": "visitor"}).run_ok()
    refused = project.command("erase", "user-ann")
    assert refused.exit_code == 2 and 'column "user" of source "seen"' in refused.stderr
    partly = project.command("erase", "v1")
    assert partly.exit_code == 1 and 'column "referrer"' in partly.stderr
    assert not holding(project, "user-ann")
