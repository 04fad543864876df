from datetime import datetime

import pytest
from stores import HEADER, NOW, lines

from liftwatch.storage.formats import limits


def test_bad_rows_are_set_aside_with_their_true_lines(store):
    text = (
        f"A title\n{HEADER}{lines(1)}\n"  # lines 1 to 4
        '"two\nlines",A,2026-03-01,1\n'
        "u0,A,,1\n"  # 7
        "u2,A\n"
        ",,,\n"
        "u3,A,2026-03-01,1,extra\n"  # 10
        '"u4"x,A,2026-03-01,1\n\n'
        "u5,A,2099-01-01,1\n"  # 13
        "u6,A,2026-03-01,abc\n"
    )
    store.write("1.csv", text).load().append("1.csv", lines(7) + "u8\nu9,A,never,1\n").load()
    store.write("2.jsonl", '{"user": "x", "arm": "A", "at": "2026-03-01"}\n\n{"us\n[1]\n{"a": 1}')
    store.write("3.csv", HEADER).write("4.jsonl", "").load()
    assert store.sql("select line, reason, detail[:30] from set_aside order by file, line") == [
        (7, "unreadable", "at is blank"),
        (8, "unreadable", "not 4 fields"),
        (9, "blank", None),
        (10, "unreadable", "not 4 fields"),
        (11, "unreadable", "a quote is out of place"),
        (13, "future", "dated 2099-01-01 00:00:00 UTC"),
        (14, "unreadable_value", 'amount "abc" is not a number, '),
        (16, "unreadable", "not 4 fields"),
        (17, "unreadable", 'at "never" is not a time; see '),
        (3, "unreadable", "not a JSON object with values"),
        (4, "unreadable", "not a JSON object with values"),
        (5, "unreadable", "at is blank"),
    ]


@pytest.mark.parametrize("gap", ["", "\n"], ids=["regular", "irregular"])
def test_lines_are_true_in_a_file_that_is_read_in_parallel(store, gap):
    rows = [f"u{i},A,2026-03-01 10:00:00,1,{'x' * 200}\n" for i in range(10 * limits.MB // 230)]
    bad = dict.fromkeys(range(7, len(rows), 9001), "short\n")
    bad |= dict.fromkeys(range(5000, len(rows), 9001), "u,A,never,1,\n")
    for index, row in bad.items():
        rows[index] = row
    store.write("a.csv", "user,arm,at,amount,note\n" + gap + "".join(rows)).load()
    assert store.sql("select distinct detail from set_aside where not stored") == [
        ("not 5 fields",)
    ]
    assert [line for line, _ in store.set_aside()] == [i + 2 + len(gap) for i in sorted(bad)]


def test_a_file_is_refused_over_ten_and_over_one_percent_or_when_all_is_bad(store):
    cases = {"10 of 11": True, "11 of 1100": True, "11 of 1099": False, "2 of 2": False}
    store.configure(rows="events")
    for name in cases:
        bad, total = map(int, name.split(" of "))
        faults = ["short\n", "u,A,never,1\n"] * bad
        store.write(
            name, HEADER + lines(*range(total - bad)) + "".join(faults[:bad]) + ",,,\n" * 30
        )
    problems = store.ingest().problems
    assert {name: status == "loaded" for name, status in store.files()} == cases
    assert "11 of 1,099 rows are unreadable, the first on line 1090: not 4 fields" in problems[1]


@pytest.mark.parametrize("rows", [0, 50, 300_000])
def test_an_open_quote_does_not_swallow_rows_in_silence(store, rows):
    store.write("a.csv", HEADER + lines(1) + '"u2,A\n' + lines(2) * rows)
    assert "line 3 opens a quote" in store.problem()


def test_quoted_lines_that_look_like_rows_stay_in_their_field(store):
    note = '"' + "u0,A,2026-03-01,1,x\n" * 20 + 'u0,A,2026-03-01,1,x"'
    rows = [f"u{user},A,2026-03-01,1,{note}" for user in range(1, 20_000)]
    store.write("a.csv", "\n".join(["user,arm,at,amount,note", *rows]))
    assert store.load().users() == list(range(1, 20_000))


def test_a_refused_file_is_retried_in_its_place_and_recorded_once(store):
    store.write("1.csv", HEADER + "u1,A,never,1\n").write("2.csv", HEADER + lines(2))
    assert store.problem() == store.problem()
    assert store.files() == [("1.csv", "refused"), ("2.csv", "loaded")]
    assert store.batches() == (1, 0)
    store.write("1.csv", HEADER + lines(1)).write("3.csv", "junk\n").problem()
    store.path("3.csv").unlink()
    assert store.load().files() == [("1.csv", "loaded"), ("2.csv", "loaded")]
    assert store.text("user") == ["u1", "u2"]


def test_a_shared_log_lists_only_the_values_that_a_metric_reads(store):
    paid = {"type": "revenue", "value": "amount", "where": {"kind": "paid"}}
    store.configure(where={"kind": "seen"}, metrics={"paid": paid}, rows="events")
    head, seen = "user,arm,at,amount,kind\n", "u1,A,2026-03-01,hello,seen\n"
    store.write("1.csv", head + seen + "u1,,2026-03-02,5,paid\n" + ",,2026-03-01,,ping\n" * 50)
    assert store.load().numbers() == [None, 5] + [None] * 50
    noise = "u1,,2026-03-01,x,ping\n" * 2000
    store.write("2.csv", head + seen + noise + "u1,,2026-03-02,x,paid\n" * 11)
    assert store.load().set_aside() == [(line, "unreadable_value") for line in range(2003, 2014)]


def test_totals_need_a_count(store):
    metrics = {"m": {"type": "conversion", "value": "amount"}}
    store.configure(unit=None, count="user", metrics=metrics)
    store.write("a.csv", HEADER + "10,A,2026-03-01,\n,A,2026-03-02,1\n-1,A,2026-03-03,1\n").load()
    assert store.numbers("user") == [10]
    assert store.set_aside() == [(3, "unreadable"), (4, "unreadable")]


def test_a_count_that_reads_two_ways_is_refused_until_it_is_settled(store):
    store.configure(
        unit=None, count="user", metrics={"m": {"type": "conversion", "value": "amount"}}
    )
    assert "`decimal`" in store.write("a.csv", HEADER + '"1,234",A,2026-03-01,1\n').problem()
    store.write("b.csv", HEADER + '"1,234,567",A,2026-03-02,1\n').load()
    store.write("c.csv", HEADER + '"1.234.567",A,2026-03-03,1\n').load()
    assert store.numbers("user") == [1234, 1234567, 1234567]


def test_future_rows_count_from_the_run_that_finds_them_due(store):
    times = ["2026-06-03 00:00:00", "2026-06-03 00:00:01", "2026-07-01 00:00:00"]
    text = "".join(f"u{i},A,{time},1\n" for i, time in enumerate(times))
    store.write("a.csv", HEADER + text + "u9,A,2026-06-04,bad\n")
    assert store.load(NOW).users() == [0]
    store.path("a.csv").unlink()
    assert store.load(datetime(2026, 6, 9)).users() == [0, 1, 9]
    assert store.set_aside() == [(4, "future"), (5, "unreadable_value")]
    assert store.load(datetime(2026, 6, 10)).batches() == (2, 0)


def test_json_whose_unit_field_was_renamed_is_not_taken_for_guests(store):
    store.write("1.csv", HEADER + lines(1)).write("2.jsonl", '{"at": "2026-03-01"}\n').load()
    store.write("3.jsonl", '{"uid": "u2", "at": "2026-03-01"}\n' * 11)
    assert 'no column "user"' in store.problem()
