"""The table of exposures: its arm, its unit, its time and its experiments."""

import random
from datetime import timedelta

import pytest
from exports import PEOPLE, exposures, orders, shop

from liftwatch.analysis.errors import UsageError


def results(**columns):
    rows = [{k: v(p) for k, v in columns.items()} | {"bought": int(p.spent > 0)} for p in PEOPLE]
    return {"results.csv": rows}


def treated(p):
    return int(p.arm == "treatment")


def coin(seed):
    return lambda p: random.Random(f"{seed}{p.n}").randrange(2)


@pytest.mark.parametrize(
    ("name", "value", "arms"),
    [
        ("treat", treated, ["0", "1"]),
        ("is_control", lambda p: p.arm == "control", ["True", "False"]),
        ("x", lambda p: "BA"[treated(p)], ["A", "B"]),
        ("cell", lambda p: ["old", "new", "NA", "null"][p.n % 4], ["old", "new"]),
        ("variant", lambda p: [0, 1, -1, "unassigned"][p.n % 4], ["0", "1"]),
        ("variant", lambda p: ["10%", "none", "20%"][p.n % 3], ["none", "10%", "20%"]),
        ("spalte", lambda p: p.arm.upper() if p.n % 9 == 0 else p.arm, ["control", "treatment"]),
    ],
)
def test_the_arm_and_its_control_among_other_even_columns(drafted, name, value, arms):
    sex = {"gender": lambda p: "MF"[coin(1)(p)], "app_version": lambda p: 3 + coin(2)(p)}
    found = drafted(results(**sex, **{name: value}))
    assert (found.seen.arm, found.experiment.arms) == (name, arms)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"gender": lambda p: "MF"[treated(p)]}, "no column looks like the arm"),
        ({"x": treated, "y": coin(1)}, 'could be "x", "y"'),
        ({"x": lambda p: "AB"[treated(p)], "y": lambda p: "AB"[coin(1)(p)]}, "all look like"),
    ],
)
def test_an_arm_that_is_in_doubt_is_asked_for(drafted, columns, message):
    with pytest.raises(UsageError, match=f"(?=.*--arm).*{message}"):
        drafted(results(**columns))
    name = next(iter(columns))
    assert drafted(results(**columns), arms=[name]).seen.arm == name


def test_an_option_that_names_no_fitting_column(drafted):
    with pytest.raises(UsageError, match='"user_id" has 600 values'):
        drafted(shop(), arms=["user_id"])
    with pytest.raises(UsageError, match=r'--unit: there is no column "usr_id".*"user_id"'):
        drafted(shop(), units=["usr_id"])


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("orders", orders(variant=lambda p: p.arm, is_gift=coin(1))),
        ("export", [{"uid": p.n, "arm": p.arm, "umsatz": 5 + p.n % 9} for p in PEOPLE]),
        ("dump", orders(variant=lambda p: p.arm, paid=coin(1), amount=coin(2))),
        ("conversions", exposures()),
        ("log", exposures(event=lambda p: ["purchase", "refund"][p.n % 9 == 0])),
    ],
)
def test_a_file_of_buyers_is_no_file_of_exposures(drafted, name, rows):
    with pytest.raises(UsageError, match=f"{name} holds only buyers"):
        drafted({f"{name}.csv": rows})


def test_orders_that_carry_the_arm_are_still_outcomes(drafted):
    found = drafted({"a.csv": exposures(price=lambda p: 9), "b.csv": orders(arm=lambda p: p.arm)})
    assert (found.experiment.source, list(found.metrics)) == ("a", ["converted", "amount"])


def by_group(name, size):
    def group(p):
        return p.n // size

    seen = exposures(**{name: group}, variant=lambda p: PEOPLE[group(p)].arm)
    return {"seen.csv": seen, "orders.csv": orders()}


@pytest.mark.parametrize(("name", "size"), [("account_id", 5), ("xyz", 5), ("store", 50)])
def test_the_unit_is_what_the_arms_were_assigned_by(drafted, name, size):
    found = drafted(by_group(name, size))
    assert (found.seen.unit, found.seen.alias) == (name, "user_id")
    assert (found.sources["orders"].unit, found.sources["orders"].through) == ("user_id", "seen")


def test_a_finer_unit_that_is_asked_for_is_warned_of(drafted):
    found = drafted(by_group("account_id", 5), units=["user_id"])
    assert found.seen.unit == "user_id" and 'assigned by "account_id"' in found.notes


def test_a_group_whose_members_have_arms_of_their_own_is_not_the_unit(drafted):
    assert drafted(shop(account_id=lambda p: p.n // 5)).seen.unit == "user_id"


def test_an_id_that_only_some_have_is_not_the_unit(drafted):
    seen = exposures(user_id=lambda p: p.user if p.logs_in else "", cid=lambda p: p.visitor)
    found = drafted({"seen.csv": seen, "orders.csv": orders()})
    assert (found.seen.unit, found.seen.alias) == ("cid", "user_id")


def test_people_in_several_arms(drafted):
    def user(p):
        return f"u{p.n // 3}"

    files = {"seen.csv": exposures(user_id=user), "orders.csv": orders(user_id=user)}
    with pytest.raises(UsageError, match=r'% of "user_id" are in several arms.*--unit'):
        drafted(files)
    both = {"user_id": user, "session_id": lambda p: p.visitor}
    found = drafted({"seen.csv": exposures(**both), "orders.csv": orders(**both)})
    assert {source.unit for source in found.sources.values()} == {"session_id"}


def test_the_time_is_of_the_row_and_is_asked_for_if_two_could_be(drafted):
    def earlier(p):
        return p.seen - timedelta(days=p.n % 50)

    others = {"signup_at": earlier, "updated_at": lambda p: p.paid, "phone": lambda p: 17e8 + p.n}
    assert drafted(shop(**others)).seen.time == "ts"
    files = results(variant=lambda p: p.arm, one=earlier, other=lambda p: p.seen)
    with pytest.raises(UsageError, match=r'"one" or "other".*--time'):
        drafted(files)
    assert drafted(files, times=["other"]).seen.time == "other"


def test_dates_that_read_both_ways_are_taken_to_lie_close_together(drafted):
    found = drafted(results(variant=lambda p: p.arm, day=lambda p: f"03/{1 + p.n % 9:02}/2026"))
    assert found.seen.time_format == "%m/%d/%Y"


@pytest.mark.parametrize("column", ["experiment", "k"])
def test_what_experiments_share_stands_once(drafted, column):
    seen = [
        row | {column: f"test {i}", "variant": "AB"[coin(i)(p)], "is_bot": int(p.n % 40 == 0)}
        for i in range(6)
        for p, row in zip(PEOPLE, exposures(), strict=True)
    ]
    found = drafted({"seen.csv": seen, "orders.csv": orders()})
    assert len(found.experiments) == 6 and len(found.text.splitlines()) < 70
    assert list(found.document["defaults"]["metrics"]) == list(found.metrics)
    assert list(found.metrics) == ["converted", "amount"] and "is_bot" in found.notes


@pytest.mark.parametrize("column", ["user_feature_0", "feature", "test_device"])
def test_a_trait_of_the_unit_is_a_segment_and_no_experiment(drafted, column):
    found = drafted(shop(**{column: lambda p: f"k{p.n % 3}"}))
    assert len(found.experiments) == 1 and found.experiment.segments == [column]


def test_only_columns_that_were_fixed_at_exposure_are_segments(drafted):
    columns = {
        "variant": lambda p: p.arm,
        "ua": lambda p: p.browser,
        "plan": lambda p: ["free", "pro"][coin(1)(p)],
        "status": lambda p: ["gone", "here"][coin(2)(p)],
        "step": lambda p: "done" if p.spent and p.n % 2 else "early",
        "layout": lambda p: ["wide", "tall"][treated(p) or coin(3)(p)],
        "country": lambda p: ["DE", "FR"][coin(4)(p)] if p.spent or p.n % 2 else "",
    }
    assert drafted(results(**columns)).experiment.segments == ["ua"]
