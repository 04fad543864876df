"""The metrics of a draft, the ways from their rows to the units, and what is never stored."""

from datetime import timedelta

import pytest
from exports import BUYERS, PEOPLE, exposures, orders, segment_log, shop

from liftwatch.analysis.errors import UsageError


def test_revenue_is_capped_and_guards(drafted):
    found = drafted(shop())
    assert found.experiment.primary == "converted"
    assert (found.metrics["amount"].cap.share, found.metrics["amount"].guardrail) == (0.999, 0.01)


SOME = PEOPLE[::3]
NO_OUTCOMES = {
    "users": [{"user_id": p.user, "is_premium": p.n % 2, "total_spent": p.n % 5} for p in SOME],
    "extra": [{"user_id": p.user, "country": "DE", "newsletter": p.n % 2} for p in PEOPLE],
    "signups": [{"user_id": p.user, "at": p.seen - timedelta(days=40)} for p in SOME],
    "logins": [{"user_id": p.user, "ts": p.paid} for p in SOME],
    "audit": [{"user_id": p.user, "ts": p.paid, "ip": f"10.0.0.{p.n % 99}"} for p in SOME],
    "info": [{"user_id": p.user, "plan": "ab"[p.n % 2], "created_at": p.seen} for p in SOME],
    "history": [{"user_id": p.user, "method": "sso", "success": p.n % 2} for p in SOME],
    "misc": [{"user_id": p.user, "ts": p.paid} for p in PEOPLE[:500]],
    "pairs": [{"user_id": p.user, "device_id": p.visitor} for p in SOME],
}


@pytest.mark.parametrize("name", NO_OUTCOMES)
def test_attributes_and_logins_are_never_a_metric(drafted, name):
    with pytest.raises(UsageError, match=f"{name} gives none"):
        drafted({"seen.csv": exposures(), f"{name}.csv": NO_OUTCOMES[name]})


def test_beside_orders_they_are_left_out(drafted):
    found = drafted(shop() | {f"{name}.csv": rows for name, rows in NO_OUTCOMES.items()})
    assert list(found.sources) == ["seen", "orders"]
    assert found.notes.count("is left out") == len(NO_OUTCOMES)


@pytest.mark.parametrize("name", ["refunds", "other"])
def test_refunds_have_their_own_id_and_are_better_lower(drafted, name):
    refunds = orders(refund_id=lambda p: f"r{p.n}")[:40]
    found = drafted(shop() | {f"{name}.csv": refunds})
    assert found.sources[name].id == "refund_id" and found.experiment.primary == "converted"
    assert [m.better for m in found.metrics.values() if m.source == name] == ["lower", "lower"]


def test_files_with_the_same_columns_are_apart_if_their_names_say_so(drafted):
    files = {"orders_us.csv": orders()[:50], "orders_eu.csv": orders()[50:]}
    found = drafted({"seen.csv": exposures(), "refunds.csv": orders()[:20]} | files)
    assert found.sources["orders"].path == ["orders_*.csv"]
    assert found.sources["refunds"].id is None  # an order may be refunded in parts


def test_line_items_add_up_and_cancelled_orders_do_not_count(drafted):
    items = orders(status=lambda p: "cancelled" if p.n % 5 == 0 else "paid")
    found = drafted(shop() | {"orders.csv": items + [row | {"amount": 1} for row in items[:9]]})
    assert found.sources["orders"].id is None
    assert {m.where["status"].other_than[0] for m in found.metrics.values()} == {"cancelled"}


def test_a_time_that_only_converters_have_is_the_conversion(drafted):
    found = drafted({"seen.csv": exposures(converted_at=lambda p: p.paid if p.spent else "")})
    assert found.seen.time == "ts"
    assert found.metrics["converted_at"].where["converted_at"].other_than == [""]


@pytest.mark.parametrize("other", ["bounced", "not converted"])
def test_an_outcome_in_words(drafted, other):
    found = drafted({"seen.csv": exposures(result=lambda p: "converted" if p.spent else other)})
    assert found.metrics[found.experiment.primary].where["result"].among == ["converted"]


def test_traits_on_the_exposures_are_no_metrics(drafted):
    traits = {"is_paid": lambda p: p.n % 2, "married": lambda p: p.n % 3 % 2}
    found = drafted(shop(**traits, pre_revenue=lambda p: p.n % 7))
    assert list(found.metrics) == ["converted", "amount"]


def test_counts_add_up_for_each_unit_and_a_latency_is_of_each_row(drafted):
    pages = [{"user_id": p.user, "views": 2 + p.n % 3, "load_ms": p.n} for p in PEOPLE * 2]
    metrics = drafted(shop() | {"pages.csv": pages}).metrics
    assert [(metrics[name].per, metrics[name].better) for name in ("views", "load_ms")] == [
        ("unit", "higher"),
        ("row", "lower"),
    ]


def test_numbers_that_overlap_by_chance_are_joined_only_through_their_links(drafted):
    seen = [{"visitor_id": p.n, "variant": p.arm} for p in PEOPLE]
    files = {"seen.csv": seen, "orders.csv": orders(user_id=lambda p: BUYERS.index(p))}
    with pytest.raises(UsageError, match="Add a file that links"):
        drafted(files)
    assert drafted(files, units=["visitor_id", "user_id"]).sources["orders"].unit == "user_id"
    logins = [{"user_id": i, "visitor_id": p.n} for i, p in enumerate(BUYERS)]
    sources = drafted(files | {"map.csv": logins}).sources
    assert (sources["map"].unit, sources["map"].alias) == ("visitor_id", "user_id")
    assert sources["orders"].through == "map"


def test_an_id_of_someone_else_is_not_the_unit(drafted):
    paid = orders(user_id=lambda p: p.user if p.n % 3 else "", referrer=lambda p: f"u{p.n + 101}")
    assert drafted(shop() | {"orders.csv": paid}).sources["orders"].unit == "user_id"


def test_a_log_whose_orders_have_another_id_is_read_twice(drafted):
    found = drafted(segment_log(), units=["anonymousId"])
    source = found.sources[found.metrics["order_completed"].source]
    assert (found.seen.unit, found.seen.alias) == ("anonymousId", "userId")
    assert (source.unit, source.through, source.path) == ("userId", "tracks", found.seen.path)


def card(p):
    digits = f"4{p.n * 7919:014}"
    doubled = "".join(str(int(d) * (2 - i % 2)) for i, d in enumerate(digits))
    return f"{digits}{-sum(map(int, doubled)) % 10}"


def test_personal_columns_are_ignored_unless_they_are_used(drafted):
    personal = {
        "a": lambda p: "write to ann@example.org" if p.n == 5 else "fine",
        "b": lambda p: f"2001:db8::{p.n:x}",
        "c": lambda p: f"+49 30 {5550000 + p.n}",
        "d": card,
        "Last Name": lambda p: f"Name{p.n % 99}",
    }
    harmless = {
        "email_opt_in": lambda p: p.n % 2,
        "phone": lambda p: ["iPhone", "Pixel"][p.n % 2],
        "app_version": lambda p: f"1.2.3.{p.n % 4}",
        "trace": lambda p: 4 * 10**15 + p.n,
    }
    email = {"user_id": lambda p: f"{p.user}@example.org"}
    seen = exposures(**personal, **harmless, **email)
    found = drafted({"seen.csv": seen, "orders.csv": orders(**email)})
    assert (found.seen.unit, found.seen.ignore) == ("user_id", list(personal))
    assert '"user_id" of seen looks personal' in found.notes


def totals(days, users, **more):
    rows = [
        {"day": f"2026-03-{d:02}", "variant": arm, "users": users(d)}
        | {name: value * d for name, value in more.items()}
        for d in range(1, days + 1)
        for arm in "AB"
    ]
    return {"daily.csv": rows}


@pytest.mark.parametrize(
    ("days", "users", "cumulative"),
    [(8, lambda d: 100 * d, True), (8, lambda d: 99 - d % 3, False), (2, lambda d: 99 * d, None)],
)
def test_totals_run_on_or_not_or_are_left_in_doubt(drafted, days, users, cumulative):
    found = drafted(totals(days, users, buyers=9, revenue=45, revenue_sq=300))
    assert (found.seen.count, found.seen.cumulative) == ("users", cumulative)
    assert [metric.value for metric in found.metrics.values()] == ["buyers", "revenue"]


def test_totals_that_cannot_be_read_say_what_they_need(drafted):
    with pytest.raises(UsageError, match=r"no count of converters.*cannot be joined to orders"):
        drafted(totals(2, lambda d: 99) | {"orders.csv": orders(variant=lambda p: p.arm)})
    rates = [{"day": f"2026-03-0{1 + i // 2}", "arm": "AB"[i % 2], "sales": 20} for i in range(8)]
    with pytest.raises(UsageError, match="no count of the units"):
        drafted({"rates.csv": rates})
    with pytest.raises(UsageError, match=r"side by side \(users_a, users_b\)"):
        drafted({"wide.csv": [{"day": d, "users_a": 99, "users_b": 98} for d in range(2, 9)]})


def test_the_versions_of_an_order_count_once_by_their_cursor(drafted):
    later = orders(status=lambda p: "shipped", updated_at=lambda p: p.paid + timedelta(hours=1))
    rows = later + orders(status=lambda p: "paid", updated_at=lambda p: p.paid)
    source = drafted(shop() | {"orders.csv": rows}).sources["orders"]
    assert (source.id, source.cursor) == ("order_id", "updated_at")


def test_lines_that_repeat_their_orders_total_count_once(drafted):
    rows = [row for sku in "ab" for row in orders(sku=lambda p, sku=sku: f"{sku}{p.n % 7}")]
    assert drafted(shop() | {"orders.csv": rows}).sources["orders"].id == "order_id"


def test_statuses_that_mean_no_purchase_are_left_out_before_they_show(drafted):
    found = drafted(shop() | {"orders.csv": orders(status=lambda p: ["paid", "pending"][p.n % 2])})
    assert {"pending", "cancelled"} <= set(found.metrics["converted"].where["status"].other_than)
    assert "count with the status paid;" in found.notes
