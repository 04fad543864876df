"""Public experiment data, whose right totals are known."""

import polars as pl
import pytest

pytestmark = pytest.mark.drill


def one_source(project, source, arms, metrics):
    experiment = {"source": "s", "arms": arms, "metrics": metrics}
    return project.configure(sources={"s": source}, experiments={"e": experiment})


def test_cookie_cats(project, datasets):
    rounds = {"type": "mean", "value": "sum_gamerounds"}
    metrics = {
        "week": {"type": "conversion", "value": "retention_7"},
        "day": {"type": "conversion", "value": "retention_1"},
        "rounds": rounds,
        "capped": rounds | {"cap": 500},
    }
    source = {"path": str(datasets / "cookie_cats.csv"), "unit": "userid", "arm": "version"}
    result = one_source(project, source, ["gate_30", "gate_40"], metrics).run_ok()

    assert [alert["kind"] for alert in result.alerts] == ["keep_control"]
    assert project.rows("select closed, count(*) from looks group by 1 order by 1") == [
        (False, 1),
        (True, 90),
    ]
    assert project.final("week") == {"gate_30": (44700, 8502, 8502), "gate_40": (45489, 8279, 8279)}
    assert [arm[2] for arm in project.final("day").values()] == [20034, 20119]
    assert [arm[2] for arm in project.final("rounds").values()] == [2344795, 2333530]
    latest = {row["metric"]: row for row in project.sql("from latest").to_dicts()}
    assert latest["week"]["verdict"] == "keep_control"
    assert [
        latest["week"][column]
        for column in ("conjugate_lift", "shrunk_lift", "shrunk_prob", "shrunk_risk")
    ] == pytest.approx([-0.0431, -0.0354, 0.0158, 0.03545], abs=1e-4)
    for metric in ("rounds", "capped"):
        assert (
            abs(latest[metric]["shrunk_lift"]) < 0.01 and 0.2 < latest[metric]["shrunk_prob"] < 0.8
        )
    assert project.rows("select metric from health where reason = 'large_unit'") == [("rounds",)]


def test_globox(project, datasets):
    project.shop(
        seen={
            "path": str(datasets / "globox_groups.csv"),
            "unit": "uid",
            "arm": "group",
            "time": "join_dt",
        },
        orders={"path": str(datasets / "globox_activity.csv"), "unit": "uid", "time": "dt"},
        metrics={
            "bought": {"type": "conversion", "source": "orders"},
            "spent": {"type": "revenue", "source": "orders", "value": "spent"},
        },
    ).run_ok()
    project.rerun("e", set={"primary": "spent"}, name="revenue")
    assert project.final("bought") == {"A": (24343, 955, 955), "B": (24600, 1139, 1139)}
    assert [round(arm[2], 2) for arm in project.final("spent").values()] == [82145.90, 83415.33]
    assert project.rows("select verdict from experiments") == [("ship",), ("continue",)]


def test_adsmart_shows_its_lopsided_first_day(project, datasets):
    source = {
        "path": str(datasets / "adsmart.csv"),
        "unit": "auction_id",
        "arm": "experiment",
        "time": "date",
    }
    metrics = {"yes": {"type": "conversion", "value": "yes"}}
    one_source(project, source, ["control", "exposed"], metrics).run_ok()
    assert project.final("yes") == {"control": (4071, 264, 264), "exposed": (4006, 308, 308)}
    verdicts = project.sql("select verdict from looks order by look")["verdict"]
    assert verdicts[0] == "invalid" != verdicts[-1]
    assert "mismatch from 2020-07-03 to 2020-07-09" in " ".join(
        project.command("status").stdout.split()
    )


def test_campaign_totals(project, datasets):
    source = {
        "path": str(datasets / "campaign_*.csv"),
        "arm": "Campaign Name",
        "time": "Date",
        "count": "# of Website Clicks",
    }
    metrics = {"bought": {"type": "conversion", "value": "# of Purchase"}}
    one_source(project, source, ["Control Campaign", "Test Campaign"], metrics).run_ok()
    assert [arm[:2] for arm in project.final("bought").values()] == [
        (154303, 15161),
        (180970, 15637),
    ]


def test_asos_cumulative_totals(project, datasets):
    wide = pl.read_csv(datasets / "asos.csv", schema_overrides={"experiment_id": pl.String}).filter(
        experiment_id="036afc", metric_id=1
    )
    long = pl.concat(
        wide.select(
            at=pl.datetime(2020, 1, 1)
            + pl.duration(minutes=(pl.col("time_since_start") * 1440).round()),
            arm=pl.lit(arm),
            n=f"count_{arm}",
            x=(pl.col(f"count_{arm}") * pl.col(f"mean_{arm}")).round(),
        )
        for arm in "ct"
    )
    source = {"arm": "arm", "time": "at", "count": "n", "cumulative": True}
    one_source(project, source, ["c", "t"], {"m": {"type": "conversion", "value": "x"}})
    project.add("s", long)
    project.run_ok()
    lifts = project.sql("select naive_lift from trajectory where closed order by look")[
        "naive_lift"
    ]
    expected = (
        wide.sort("time_since_start").select(pl.col("mean_t") / pl.col("mean_c") - 1).to_series()
    )
    assert lifts.to_list() == pytest.approx(expected.to_list(), abs=1e-9)
