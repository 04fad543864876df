"""Events with known right totals, through a whole run."""

import time
from datetime import datetime

import pytest

from liftwatch.storage.counting import looks

pytestmark = pytest.mark.drill

NOBODY = (0, 0, 0)


def day(number, clock="12:00"):
    return f"2026-03-{number:02} {clock}"


def test_a_unit_converts_once_and_an_orphan_never(project):
    project.shop().seen(("u", "A", day(1)))
    project.orders(("u", day(2), 1), ("u", day(3), 2), ("u", day(4), 3), ("x", day(2), 9))
    project.run_ok()
    assert project.final("bought") == {"A": (1, 1, 1), "B": NOBODY}
    assert project.final("spent")["A"] == (1, 1, 6)
    assert project.health("bought") == {"counted": 3, "orphan": 1}


def test_later_exposures_do_not_multiply_an_order(project):
    project.shop().seen(*(("u", "A", day(n)) for n in (1, 2, 3)))
    project.orders(("u", day(3, "13:00"), 12))
    project.run_ok()
    assert project.final("spent")["A"] == (1, 1, 12)
    assert project.health() == {"counted": 1, "repeat_exposure": 2}


def test_an_order_before_exposure_does_not_count(project):
    project.shop().seen(("u", "A", day(1, "10:00")), ("v", "A", day(1, "10:00")))
    project.orders(("u", day(1, "09:00"), 1), ("u", day(1, "11:00"), 2), ("v", day(1, "09:00"), 4))
    project.run_ok()
    assert project.final("spent")["A"] == (2, 1, 2)
    assert project.health("spent")["before_exposure"] == 2


def test_an_order_with_only_a_date_counts_on_that_day_of_its_zone(project):
    project.shop(orders={"timezone": "America/New_York"})
    project.seen(
        ("u", "A", day(1, "15:00")), ("v", "A", day(2, "03:00")), ("w", "B", day(2, "06:00"))
    )
    project.orders(*((unit, "2026-03-01", 5) for unit in "uvw"))
    project.run_ok()
    assert project.final("bought") == {"A": (2, 2, 2), "B": (1, 0, 0)}


def test_a_unit_stays_in_its_first_arm(project):
    project.shop(look_every=1).seen(
        ("u", "A", day(1)), ("v", "B", day(3)), ("u", "B", day(5)), ("w", "B", day(6))
    )
    project.orders(("u", day(2), 7))
    project.run_ok()
    query = "select n, total from arms where metric = 'spent' and arm = 'A' order by look"
    assert project.rows(query) == [(1, 0), (1, 7), (1, 7), (1, 7)]
    assert project.final("spent")["B"] == (2, 0, 0)
    assert project.rows("select units from health where reason = 'several_arms' and units > 0") == [
        (1,)
    ]


def test_between_arms_seen_at_one_instant_the_planned_shares_decide(project):
    project.shop(split=[9, 1]).seen(*((i, arm, day(1)) for i in range(2000) for arm in "AB"))
    project.run_ok()
    assert 160 < project.final("bought")["B"][0] < 240  # three standard errors


def test_an_outcome_counts_through_its_whole_precision(project):
    stamps = {"second": "10:00:05", "minute": "10:00", "milli": "10:00:05.400", "early": "10:00:04"}
    project.shop().seen(*((unit, "A", day(1, "10:00:05.400700")) for unit in stamps))
    project.orders(*((unit, day(1, clock), 1) for unit, clock in stamps.items()))
    project.run_ok()
    assert project.health("bought") == {"counted": 3, "before_exposure": 1}


def test_guests_are_orphans_and_exposures_need_a_unit(project):
    project.shop().seen(("u", "A", day(1)), ("null", "B", day(1)))
    project.orders(("u", day(2), 1), ("", day(2), 2), ("null", day(2), 4))
    project.run_ok()
    assert project.health() == {"counted": 1, "no_unit": 1}
    assert project.health("spent") == {"counted": 1, "orphan": 2}


def test_an_id_has_its_earliest_time_and_its_last_values(project):
    paid = {"type": "revenue", "source": "orders", "value": "amount", "window": "1d"}
    project.shop(orders={"id": "id"}, metrics={"m": paid | {"where": {"status": "paid"}}})
    project.seen(("u", "A", day(1)), ("v", "A", day(9)))
    header, soon = "id,user,at,amount,status", day(1, "13:00")
    first = [(id, "u", soon, 2**id, "paid") for id in range(8)]
    project.write(
        "orders/1.csv", header, [*first, (7, "u", soon, 128, "void"), (9, "x", day(9), 1, "")]
    )
    project.run_ok()
    cancelled = [(id, "u", soon, 2**id, "cancelled") for id in range(1, 7)]
    project.write("orders/2.csv", header, [(0, "u", day(5), 1000, "paid"), *cancelled])
    project.run_ok()
    assert project.final("m")["A"] == (1, 1, 1000)


def test_a_window_closes_only_as_far_as_its_source_has_reached(project):
    project.shop(
        look_every=1, metrics={"m": {"type": "conversion", "source": "orders", "window": "1d"}}
    )
    project.seen(*((f"u{n}", "A", day(n)) for n in range(1, 8)))
    project.orders(*((f"u{n}", day(n, "13:00"), 1) for n in (1, 2, 3)))
    project.run_ok()
    sizes = "select list(n order by look) from arms where arm = 'A'"
    assert project.rows(sizes) == [([0, 1, 2, 2, 2, 2, 2, 2],)]
    project.orders(("stranger", day(6, "13:00"), 1), name="2")
    project.run_ok()
    assert project.rows(sizes) == [([0, 1, 2, 3, 4, 5, 5, 5],)]


def test_a_window_runs_from_the_first_exposure(project):
    project.shop(metrics={"m": {"type": "conversion", "source": "orders", "window": "2d"}})
    project.seen(("u", "A", day(1)), ("u", "A", day(5)))
    project.orders(("u", day(6), 1))
    project.run_ok()
    assert project.final("m")["A"] == (1, 0, 0)
    assert project.health("m") == {"after_window": 1}


def test_units_wait_until_their_window_has_closed(project):
    project.shop(metrics={"m": {"type": "conversion", "source": "orders", "window": "7d"}})
    project.seen(*((f"u{i}", "A", day(1) if i < 10 else day(9, "11:00")) for i in range(20)))
    project.orders(*((f"u{i}", day(2), 1) for i in range(4)), ("u15", day(9), 1))
    project.run_ok()
    assert project.final("m")["A"] == (10, 4, 4)
    assert project.rows("select units from health where reason = 'pending'") == [(10,)]


def test_a_redelivered_file_a_future_row_and_a_late_order(project):
    project.shop().seen(("u", "A", day(1)))
    for name in ("1", "2"):
        project.orders(("u", day(5), 5), ("u", "2099-01-01 00:00", 100), name=name)
        project.run_ok()
    project.orders(("u", day(2), 3), name="3")
    project.run_ok()
    assert project.final("spent")["A"] == (1, 1, 8)
    assert project.health("spent") == {"counted": 2, "future": 1}
    assert project.rows("select as_of from latest limit 1") == [(datetime(2026, 3, 5, 12),)]


def test_an_order_may_arrive_before_its_exposure(project):
    project.shop(look_every=2).seen(*((f"x{i}", "B", day(1)) for i in range(9)))
    project.orders(("u", day(3), 5))
    project.run_ok()
    assert project.health("spent") == {"orphan": 1}
    project.seen(("u", "A", day(2)), name="2")
    project.run_ok()
    assert project.final("spent")["A"] == (1, 1, 5)
    assert project.health("spent") == {"counted": 1}


@pytest.fixture
def machine_in_tokyo(monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    time.tzset()
    yield
    monkeypatch.undo()
    time.tzset()


def test_start_and_end_bound_enrolment_in_any_machine_zone(project, machine_in_tokyo):
    project.shop(start="2026-03-01T00:00Z", end="2026-03-05")
    project.seen(
        ("in", "A", "2026-02-28T20:30-05:00"),
        ("early", "A", "2026-03-01T08:00+09:00"),
        ("last", "B", day(5, "23:59")),
        ("late", "B", day(6, "00:00")),
        ("in", "B", day(7)),
    )
    project.orders(("in", day(5, "23:00"), 1), ("last", day(6), 2))
    project.run_ok()
    assert project.final("spent") == {"A": (1, 1, 1), "B": (1, 0, 0)}
    assert project.health() == {"counted": 2, "before_start": 1, "after_end": 2}


@pytest.mark.parametrize("arms", [[1, 2], ["01", "1", "None", "NA"], ["a", "A"], ["it's", '"; --']])
def test_arms_are_matched_as_text(project, arms):
    project.shop(arms=arms).seen(*((f"u{i}", arm, day(1)) for i, arm in enumerate(arms)))
    project.run_ok()
    assert project.final("bought") == {str(arm): (1, 0, 0) for arm in arms}


def test_ids_are_kept_apart_and_whole(project):
    ids = ["007", "7", "12345678901234567890", "12345678901234567891", "#1"]
    project.shop().seen(*((unit, "A", day(1)) for unit in ids))
    project.orders(("7", day(2), 1), ("12345678901234567891", day(2), 2), ("#1", day(2), 4))
    project.run_ok()
    assert project.final("spent")["A"] == (5, 3, 7)


def test_an_unnamed_arm_is_set_aside_but_a_misspelt_one_is_an_error(project):
    project.shop().seen(("u", "a", day(1)), ("v", "B", day(1)), ("w", "holdout", day(1)))
    project.run_ok()
    assert project.health() == {"counted": 2, "unknown_arm": 1}
    result = project.shop(arms=["A", "holdut"]).command("run")
    assert result.exit_code == 2
    assert '"holdut"' in result.stderr and 'Did you mean "holdout"?' in result.stderr
    assert set(project.final("bought")) == {"A", "B"}


def test_a_where_that_matches_nothing_is_noted(project):
    project.shop(where={"user": "typo"}).seen(("u", "A", day(1)))
    project.run_ok()
    assert project.rows("select metric from health where reason = 'no_match'") == [(None,)]


def test_values_near_a_billion_have_the_right_variance(project):
    project.shop().seen(*((f"u{i}", "A", day(1)) for i in range(4)))
    project.orders(*((f"u{i}", day(2), 10**9 + i % 2) for i in range(4)))
    project.run_ok()
    assert project.stored_looks("e")[1]["spent"].m2[-1, 0] == 1


def test_a_full_refund_leaves_no_converter(project):
    project.shop().seen(("u", "A", day(1)))
    project.orders(("u", day(2), "0.1"), ("u", day(3), "0.2"), ("u", day(4), "-0.3"))
    project.run_ok()
    assert project.final("spent")["A"] == (1, 0, 0)


def test_a_late_event_restates_only_the_looks_from_its_time(project):
    project.shop(look_every=2).seen(*((f"u{i}", "AB"[i % 2], day(i)) for i in range(1, 21)))
    project.run_ok()
    project.orders(("u1", day(15), 5))
    assert "3 restated" in project.run_ok().updated["e"]
    query = "select look from arms where metric = 'spent' and total = 5 order by look"
    assert project.rows(query) == [(8,), (9,), (10,), (11,)]


def test_too_many_looks_get_advice(project, monkeypatch):
    monkeypatch.setattr(looks, "MAX_LOOKS", 5)
    project.shop(look_every=1).enrol({"A": (0, 5), "B": (0, 5)})
    [problem] = project.run().problems
    assert "Set look_every = 10 or more" in problem


class TestRepeats:
    @pytest.fixture(autouse=True)
    def _enrolled(self, project):
        project.shop().seen(*((unit, "A", day(1)) for unit in "uvabcdefgh"))

    def test_identical_fine_rows_are_one_event(self, project):
        row = ("u", day(2, "10:00:00.123"), 5)
        project.orders(row, row)
        project.orders(row, ("v", day(2), 1), name="2")
        project.run_ok()
        assert project.final("spent")["A"][2] == 6
        assert project.health("spent") == {"counted": 2, "repeat": 2}

    def test_identical_coarse_rows_count_as_in_the_fullest_file(self, project):
        for name, copies in enumerate([2, 3, 1]):
            project.orders(*[("u", "2026-03-02", "5" + ".00" * (name == 1))] * copies, name=name)
            project.run_ok()
        assert project.final("spent")["A"][2] == 15
        assert project.health("spent") == {"counted": 1, "identical_rows": 2, "repeat": 3}

    def test_rows_are_compared_on_the_columns_that_both_files_have(self, project):
        project.orders(("u", day(2), 5))
        project.write(
            "orders/2.csv", "sku,user,at,amount", [("a", "u", day(2), 5), ("a", "v", day(2), 1)]
        )
        project.write("orders/3.csv", "sku,user,at,amount", [("b", "v", day(2), 1)])
        project.run_ok()
        assert project.final("spent")["A"][2] == 7

    def test_the_latest_row_of_an_id_wins_even_under_another_unit(self, project):
        project.shop(look_every=2, orders={"id": "id"})
        project.seen(
            ("w", "B", day(3)), ("x", "B", day(4)), ("y", "B", day(7)), ("z", "B", day(8)), name="2"
        )
        project.write("orders/1.csv", "id,user,at,amount", [(1, "u", day(5), 5)])
        project.run_ok()
        project.write("orders/2.csv", "id,user,at,amount", [(1, "w", day(6), 8)])
        project.run_ok()
        assert project.rows("select distinct total from arms where arm = 'A'") == [(0,)]
        assert project.final("spent")["B"] == (4, 1, 8)
        assert project.health("spent") == {"counted": 1, "conflicting_id": 1}


class TestOneRowPerUnit:
    def configure(self, project, look_every=2, **source):
        metrics = {"rounds": {"type": "mean", "value": "rounds"}}
        source = {"time": None} | source
        return project.shop(seen=source, metrics=metrics, look_every=look_every)

    def export(self, project, name, *rows):
        project.write(f"seen/{name}.csv", "user,arm,rounds", rows)

    def test_revisions_replace_only_rows_of_the_same_unit_and_time(self, project):
        project.shop(orders={"rows": "revisions"}).seen(("u", "A", day(1)))
        project.orders(("u", day(2), 1), ("u", day(3), 2))
        project.orders(("u", day(3), 4), ("u", day(4), 8), name="2")
        project.run_ok()
        assert project.final("spent")["A"] == (1, 1, 13)

    @pytest.mark.parametrize(("rows", "total"), [("snapshots", 10), ("events", 13)])
    def test_a_returning_unit_needs_the_rows_key(self, project, rows, total):
        self.configure(project)
        self.export(project, 1, ("u", "A", 3), *((f"x{i}", "B", 1) for i in range(8)))
        project.run_ok()
        self.export(project, 2, ("u", "A", 10))
        [problem] = project.run().problems
        assert "rows" in problem
        assert project.final("rounds")["A"] == (1, 1, 3)
        self.configure(project, rows=rows).run_ok()
        assert project.final("rounds")["A"] == (1, 1, total)

    def test_without_times_the_order_is_that_of_arrival(self, project):
        self.configure(project)
        self.export(project, 1, *((f"x{i}", "B", 1) for i in range(9)))
        project.run_ok()
        self.export(project, 2, ("u", "A", 3), ("v", "A", 4), ("w", "B", 0))
        project.run_ok()
        query = "select n, total from arms where arm = 'A' and look > 3 order by look"
        assert project.rows(query) == [(0, 0), (1, 3), (2, 7), (2, 7)]

    def test_a_file_sorted_by_arm_raises_no_alarm(self, project):
        self.configure(project, look_every=100)
        self.export(project, 1, *((i, "AB"[i // 500], i % 3) for i in range(1000)))
        assert project.run_ok().alerts == []
        assert project.final("rounds") == {"A": (500, 333, 499), "B": (500, 333, 500)}
        assert project.rows("from health where reason = 'sample_ratio_mismatch'") == []

    def test_rows_without_a_unit_are_never_merged_and_any_split_gives_the_same(
        self, project, tmp_path
    ):
        rows = [(day(1 + i // 20), "AB"[i % 2], i % 3 // 2) for i in range(60)]
        whole = self.configure(type(project)(tmp_path / "whole"), 7, unit=None, time="at")
        whole.write("seen/1.csv", "at,arm,rounds", rows[::-1])
        whole.run_ok()
        self.configure(project, 7, unit=None, time="at")
        for name, part in enumerate([rows[:50], rows[50:]]):
            project.write(f"seen/{name}.csv", "at,arm,rounds", part)
            project.run_ok()
        assert project.final("rounds") == {"A": (30, 10, 10), "B": (30, 10, 10)}
        assert project.rows("from arms order by all") == whole.rows("from arms order by all")


def test_one_log_serves_many_experiments(project):
    def experiment(test):
        metrics = {
            "spent": {"type": "revenue", "value": "value", "where": {"event": "order"}},
            "clicks": {"type": "mean", "where": {"event": ["click", "tap"]}},
        }
        where = {"event": "exposure", "test": test}
        return {"source": "log", "arms": ["A", "B"], "where": where, "metrics": metrics}

    project.configure(
        sources={"log": {"path": "log.csv", "unit": "user", "arm": "arm", "time": "at"}},
        experiments={"e": experiment("one"), "f": experiment("two")},
    )
    project.write(
        "log.csv",
        "user,at,event,test,arm,value",
        [
            ("u", day(1), "exposure", "one", "A", ""),
            ("u", day(2), "order", "", "", 3),
            ("u", day(3), "exposure", "two", "B", ""),
            ("u", day(4), "order", "", "", 5),
            ("u", day(5), "click", "two", "", "blue"),
            ("u", day(6), "Tap", "", "", ""),
        ],
    )
    project.run_ok()
    assert project.final("spent", "e") == {"A": (1, 1, 8), "B": NOBODY}
    assert project.final("spent", "f") == {"A": NOBODY, "B": (1, 1, 5)}
    assert (project.final("clicks", "e")["A"][2], project.final("clicks", "f")["B"][2]) == (1, 2)
    assert project.health("clicks", "e") == {"counted": 1, "other_experiment": 1, "unrelated": 4}
