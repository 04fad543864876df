"""No decision goes out against the evidence in hand: faulty feeds, through a whole run."""

import json
from datetime import timedelta

import polars as pl
import pytest
import shops
from endpoints import Webhook
from shops import BOUGHT, FAULTS, SPENT, Shop, at, in_control


def kinds(result):
    return [alert["kind"] for alert in result.alerts]


def doubts(project):
    return dict(project.rows("select doubt, text from doubts"))


def verdict(project):
    return project.rows("select verdict from experiments")[0][0]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_a_fault_raises_its_doubt_and_no_decision(project, fault):
    fault(shop := Shop(seed=1, rate=0.25))
    result = shop.write(project).run()
    assert verdict(project) in ("hold", "continue")
    assert set(kinds(result)) <= {"hold", "stale"}
    assert ("stale" in kinds(result)) == (FAULTS[fault] == "feed")
    assert FAULTS[fault] in doubts(project) if FAULTS[fault] else not doubts(project)


@pytest.mark.parametrize("weekend", [0, 0.2])
def test_harmless_mess_holds_no_winner(project, weekend):
    shops.harmless_mess(shop := Shop(seed=2, lift=0.7, span=16, weekend=weekend))
    [alert] = shop.write(project).run_ok().alerts
    assert (alert["kind"], doubts(project)) == ("ship", {})
    health = project.health("bought")
    assert f"{health['orphan'] / health.total():.1%} of the outcomes" in alert["message"]


def test_a_hold_reads_alike_everywhere_and_ends_when_the_rows_come(project, tmp_path):
    shop = Shop(seed=3, lift=0.9)
    missing = shop.take(shop.after(0.5))
    hold, stale = shop.write(project).run_ok().alerts
    text = doubts(project)["feed"]
    assert (hold["kind"], hold["arm"], stale["kind"]) == ("hold", "B", "stale")
    assert 'Source "orders"' in text and json.loads(hold["evidence"])["doubts"][0]["text"] == text
    assert "favour B over A" in hold["message"]
    project.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8").replace("&#34;", '"')
    for place in (hold["message"], stale["message"], project.command("status").stdout, page):
        assert text in " ".join(place.split())
    assert kinds(project.run_ok()) == []

    shop.files["orders/2.csv"] = missing
    assert kinds(shop.write(project).run_ok()) == ["ship"]
    assert project.rows("select kind from alerts where standing") == [("ship",)]


@pytest.mark.drill
def test_a_feed_doubt_leaves_a_decision_and_any_other_takes_it_back_from_all_who_heard(project):
    shop = Shop(seed=4, lift=0.9)
    with Webhook() as team:
        file = shop.write(project).folder / "liftwatch.toml"
        file.write_text(
            f'{file.read_text()}[alerts.team]\nwebhook = "{team.url}"\nkinds = ["ship"]'
        )
        assert kinds(project.run_ok()) == ["ship"]
        (project.folder / "orders/cut.csv.gz").write_bytes(b"\x1f\x8b\x08")
        assert (kinds(project.run()), verdict(project)) == (["stale"], "hold")
        (project.folder / "orders/cut.csv.gz").unlink()
        assert (kinds(project.run_ok()), verdict(project)) == ([], "ship")

        shop.orders = shop.buy(0.1).with_columns(pl.col("user").str.strip_chars_start("0"))
        (project.folder / "orders/2.csv").write_bytes(shops.as_csv(shop.orders))
        assert kinds(project.run_ok()) == ["hold"]
    assert [alert["kind"] for alert in team.accepted] == ["ship", "hold"]


def test_harm_to_another_metric_holds_until_it_is_excused_or_accepted(project):
    shop = Shop(seed=5, rate=0.2, lift=0.4)
    shop.change(~in_control, amount=pl.col("amount") / 2)
    shop.settings["metrics"] = {"bought": BOUGHT, "spent": SPENT}
    assert kinds(shop.write(project).run_ok()) == ["hold", "harm"]
    assert "B is clearly worse on spent" in doubts(project)["harm"]

    shop.settings["accept"] = ["harm"]
    [ship] = shop.write(project).run_ok().alerts
    assert ship["kind"] == "ship" and "Accepted doubt (harm)" in ship["message"]

    shop.settings |= {
        "accept": [],
        "metrics": {"bought": BOUGHT, "spent": SPENT | {"guardrail": False}},
    }
    shop.write(project).run_ok()
    assert (verdict(project), doubts(project)) == ("ship", {})
    assert "Lift of B in spent: -" in ship["message"]


def test_a_fault_in_a_metric_that_does_not_decide_is_a_note(project):
    shops.mixed_currencies(shop := Shop(seed=7, lift=0.9))
    shop.settings["metrics"] = {"bought": BOUGHT, "spent": SPENT}
    assert kinds(shop.write(project).run_ok()) == ["ship"]
    assert [warning["reason"] for warning in project.status()[0]["warnings"]] == ["impossible"]


def test_a_column_of_currencies_counts_like_their_signs(project):
    shop = Shop(seed=8)
    shop.settings["metrics"] = {"spent": SPENT}
    shop.orders = shop.orders.with_columns(
        currency=pl.when(in_control).then(pl.lit("USD")).otherwise(pl.lit("JPY"))
    )
    shop.write(project).run_ok()
    assert "JPY and USD" in doubts(project)["impossible"]


def test_no_tie_where_every_unit_has_converted(project):
    shop = Shop(seed=9, rate=1)
    shop.orders = shop.buy(1, minutes=0)
    assert kinds(shop.write(project).run_ok()) == ["hold"]
    assert list(doubts(project)) == ["impossible"]


@pytest.mark.drill
def test_a_corrected_export_is_in_doubt_until_the_old_one_is_withdrawn(project):
    shop = Shop(seed=10, lift=0.9)
    file = shop.write(project).folder / "liftwatch.toml"
    project.run_ok()
    later = shop.orders.with_columns(at + timedelta(seconds=1))
    (project.folder / "corrected.csv").write_bytes(shops.as_csv(later))
    file.write_text(file.read_text().replace('"path" = "orders"', '"path" = "corrected.csv"'))
    assert kinds(project.run_ok()) == ["hold"]
    assert "orders/1.csv still counts" in doubts(project)["ambiguous"]
    assert kinds(project.withdraw("orders/1.csv")) == ["ship"]


def daily(project, rows, **source):
    source = {"path": "daily.csv", "arm": "arm", "time": "day", "count": "n"} | source
    experiment = {
        "source": "daily",
        "arms": ["A", "B"],
        "metrics": {"m": {"type": "conversion", "value": "x"}},
    }
    project.configure(sources={"daily": source}, experiments={"e": experiment})
    project.write("daily.csv", "day,arm,n,x", ((f"2026-03-{day:02}", *rest) for day, *rest in rows))
    return project.run_ok()


def test_a_day_with_more_converters_than_units_is_impossible(project):
    rows = [(day, arm, 900, 90) for day in range(1, 11) for arm in "AB"]
    rows[7] = (4, "B", 900, 950)
    assert kinds(daily(project, rows)) == ["hold"]
    assert "2026-03-04" in doubts(project)["impossible"]


@pytest.mark.drill
def test_totals_that_never_fell_are_ambiguous_until_a_key_says(project):
    rows = [
        (2 * k, arm, 2000 * k, x * k) for k in range(1, 7) for arm, x in [("A", 200), ("B", 218)]
    ]
    assert (kinds(daily(project, rows)), list(doubts(project))) == (["hold"], ["ambiguous"])
    assert kinds(daily(project, rows, cumulative=True)) == ["retracted"]
    assert project.final("m")["A"][0] == 12_000
    assert kinds(daily(project, rows, cumulative=False)) == ["ship"]


@pytest.mark.drill
@pytest.mark.parametrize("ending", [{"rule": {"max_duration": "10d"}}, {"end": "last day"}])
def test_an_experiment_ends_inconclusive_and_a_later_decision_replaces_that(project, ending):
    shop = Shop(seed=11)
    shop.settings |= {"end": f"{shop.end - timedelta(days=1):%F}"} if "end" in ending else ending
    [alert] = shop.write(project).run_ok().alerts
    assert (alert["kind"], verdict(project)) == ("inconclusive", "inconclusive")
    assert "95% interval" in alert["message"] and kinds(project.run_ok()) == []

    shop.files["orders/2.csv"] = (
        shop.buy(0.1).remove(in_control).with_columns(at + timedelta(seconds=1))
    )
    [decision] = shop.write(project).run_ok().alerts
    assert decision["kind"] == "ship" and f"replaces alert {alert['id']}" in decision["message"]


def test_a_stray_date_meets_no_minimum_duration(project):
    shop = Shop(seed=12, lift=0.9, span=6)
    strays = [(f"x{d}", "A", shop.first + timedelta(days=d)) for d in (-400, -2, 7.9)]
    shop.files["seen/2.csv"] = pl.DataFrame(strays, ["user", "arm", "at"], orient="row")
    shop.settings["look_every"] = 4003
    assert kinds(shop.write(project).run_ok()) == []
    assert project.rows("select distinct verdict from looks") == [("continue",)]
    assert project.rows("select as_of from experiments")[0][0] < shop.end
