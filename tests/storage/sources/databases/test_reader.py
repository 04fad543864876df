"""What holds for every kind of database. Postgres takes part in the drills."""

from datetime import timedelta

import pytest
from stores import HEADER, NOW, TABLE, lines


def everything(store):
    return [store.sql(f"from {table}") for table in ("files", "parts", "recent_rows", TABLE)]


def test_new_late_and_revised_rows_are_stored_once_each(warehouse, store):
    assert warehouse.load() == 0 and store.sql("select status from files") == [("loaded",)]
    assert warehouse.insert(1, "09:00").insert(2, "11:30").insert(3, "12:00").load() == 3
    before = everything(store), store.batches()
    assert warehouse.load() == 0 and (everything(store), store.batches()) == before

    warehouse.insert(4, "11:00").insert(5, "12:00").insert(6, "10:59")
    warehouse.run("update events set amount = 7.5, changed = '2026-03-01 12:10:00' where id = 1")
    assert warehouse.load() == 3 and warehouse.load() == 0
    assert store.users() == [1, 1, 2, 3, 4, 5] and sorted(store.numbers())[-1] == 7.5

    warehouse.run("delete from events where id = 2")
    assert warehouse.load() == 0 and warehouse.load(reread=True) == 5
    assert store.users() == [1, 3, 4, 5, 6] and warehouse.load() == 0


def test_strays_neither_move_the_cursor_nor_get_lost(warehouse, store):
    warehouse.insert(1).insert(2, "2099-01-01 00:00").insert(3, None).load()
    assert warehouse.insert(4, "12:01").insert(5, None).load() == 2
    assert warehouse.load() == 0 and store.users() == [1, 2, 3, 4, 5]


def test_a_date_is_read_again_from_the_day_that_the_lookback_reaches(warehouse, store):
    warehouse.configure(query="select *, date(changed) as day from events", cursor="Day")
    warehouse.insert(1, "2026-03-03 00:00").load()
    warehouse.insert(2, "2026-03-02 00:00").insert(3, "2026-03-01 23:59").load()
    assert store.users() == [1, 2] and warehouse.load() == 0


def test_an_integer_is_passed_once_its_gaps_have_had_the_lookback_to_fill(warehouse, store):
    def load(minutes):
        return warehouse.load(now=NOW + timedelta(minutes=minutes))

    warehouse.configure(cursor="id").insert(9).insert(100)
    assert load(0) == 2
    warehouse.insert(200)
    assert load(50) == 1
    warehouse.insert(50)
    assert load(61) == 1
    warehouse.insert(60).insert(150)
    assert load(62) == 1 and load(120) == 0
    assert store.users() == [9, 50, 100, 150, 200]
    assert store.sql("select count(*) from recent_rows") == [(1,)]


def test_without_a_cursor_a_reading_replaces_the_last_if_it_differs(warehouse, store):
    warehouse.configure(cursor=None, id=None).insert(1).insert(2).insert(2).load()
    before = store.batches()
    warehouse.configure(cursor=None, id=None, query="select * from events order by id desc")
    assert warehouse.load() == 0 and store.batches() == before
    warehouse.run("update events set \"user\" = 'u3' where id = 2")
    assert warehouse.load() == 3 and store.users() == [1, 3, 3]

    warehouse.run("delete from events")
    assert "--reread s" in warehouse.problem() and store.users() == [1, 3, 3]
    assert warehouse.load(reread=True) == 0 and store.users() == [] and warehouse.load() == 0


def test_a_failure_is_listed_until_the_next_answer(warehouse, store):
    warehouse.insert(1).load()
    warehouse.run("alter table events rename to away")
    assert "events" in warehouse.problem() and warehouse.problem().startswith("query of s: ")
    assert store.sql("select status from files order by 1") == [("loaded",), ("refused",)]
    warehouse.run("alter table away rename to events")
    assert warehouse.load() == 0 and store.sql("select status from files") == [("loaded",)]


def test_ignored_columns_reach_no_file(warehouse, store):
    query = "select *, 'ann' || '@example.org' as \"E Mail\", '10:%' as odd from events -- all"
    warehouse.configure(query=query, ignore=["e_mail"]).insert(1).load()
    warehouse.insert(2).load()
    assert store.text("odd") == ["10:%", "10:%"]
    store.close()
    files = [path for path in (store.folder / ".liftwatch").rglob("*") if path.is_file()]
    assert files and not any(b"ann@example" in path.read_bytes() for path in files)


def test_the_cursor_is_never_lowered(sqlite, store):
    sqlite.insert(1, "11:30").insert(2, "12:00").load()
    sqlite.run("delete from events where id = 2")
    assert sqlite.insert(3, "11:10").load() == 1
    assert sqlite.insert(4, "10:45").load() == 0
    assert sqlite.configure(lookback="2h").load() == 1


def test_a_revision_that_is_undone_is_read_again(sqlite, store):
    sqlite.insert(1).load()
    for amount in (2, 1):
        sqlite.run(f"update events set amount = {amount}")
        sqlite.load()
    assert store.numbers() == [1, 2, 1]


def test_times_as_text_may_differ_in_spelling_and_offset(sqlite, store):
    sqlite.insert(1, "2026-03-02 02:00").load()
    sqlite.insert(2).run("update events set changed = '2026-03-01T20:30:00-05:00' where id = 2")
    assert sqlite.load() == 1 and sqlite.load() == 0


def test_a_local_time_is_capped_by_the_clock_in_its_zone(sqlite, store):
    sqlite.configure(timezone="America/New_York")
    sqlite.insert(1, "2026-05-31 19:00").insert(2, "2026-05-31 23:00").load()  # at 20:00 there
    assert sqlite.insert(3, "2026-05-31 19:30").load() == 1


def test_a_changed_question_reads_everything_again(sqlite, store):
    sqlite.insert(1, "01:00").insert(2).load()
    assert sqlite.configure(query="select * from events where id = 1").load() == 1
    assert store.users() == [1]
    assert sqlite.configure().load() == 2 and sqlite.configure(cursor="seen").load() == 2
    sqlite.file.rename(store.folder / "other.db")
    assert sqlite.configure(cursor="seen", database="sqlite:///other.db").load() == 2


def test_a_new_column_waits_for_a_reread_and_a_lost_one_is_refused(sqlite, store, caplog):
    sqlite.insert(1).load()
    sqlite.run("alter table events add column tip default 3")
    assert sqlite.insert(2).load() == 1
    usual = {"path": None, "database": sqlite.url, "query": "select * from events;"}
    keys = usual | {"unit": "user", "time": "seen", "id": "id", "cursor": "changed"}
    store.configure({"tips": {"type": "revenue", "value": "tip"}}, **keys)
    with pytest.raises(ValueError, match='column "tip"'):
        sqlite.load()
    assert "--reread s" in caplog.text
    assert sqlite.load(reread=True) == 2 and store.numbers("tip") == [3, 3]
    sqlite.run("alter table events drop column tip")
    assert 'lost the column "tip"' in sqlite.problem()


def test_rows_that_are_refused_leave_the_cursor_where_it_was(sqlite, store):
    sqlite.insert(1).load()
    for id in range(2, 15):
        sqlite.insert(id, f"{id + 9}:30")
    sqlite.run("update events set seen = seen || '?' where id > 1")
    assert "unreadable" in sqlite.problem()
    sqlite.run("update events set seen = rtrim(seen, '?')")
    assert sqlite.load() == 13


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"cursor": "chnged"}, 'Did you mean "changed"'),
        ({"cursor": "user"}, "times, dates or integers"),
        ({"query": "select *, '10' as n from events", "cursor": "n"}, "cast it"),
        ({"query": "select *, 1.5 as n from events", "cursor": "n"}, "holds float"),
        ({"query": "delete from events returning *"}, "syntax error"),
        ({"database": "sqlite:///none.db"}, "there is no file"),
        ({"database": "duckdb:///none.duckdb"}, "there is no file"),
        ({"database": "duckdb:///liftwatch.toml"}, "not a valid DuckDB"),
        ({"database": "${NO_SUCH_URL}"}, "set NO_SUCH_URL"),
        ({"database": "nosuch://127.0.0.1/x"}, "no driver for nosuch://"),
    ],
)
def test_mistakes_are_named(sqlite, store, keys, cause):
    assert cause in sqlite.insert(1).configure(**keys).problem()
    assert not list(store.folder.glob("none.*"))


def test_a_missing_driver_is_named_with_its_extra(sqlite, monkeypatch):
    monkeypatch.setattr("liftwatch.storage.extras.find_spec", lambda module: None)
    assert "pip install '.[sql]'" in sqlite.problem()
    assert "'.[postgres]'" in sqlite.configure(database="postgres://127.0.0.1:1/x").problem()


def test_a_query_that_sends_nothing_is_given_up(warehouse):
    endless = "with recursive n(i) as (select 1 union all select 1 from n) select count(*) from n"
    warehouse.configure(query=f"select *, ({endless}) as n from events", timeout="0.3s")
    assert "raise the source's `timeout`" in warehouse.insert(1).problem()


def test_files_from_before_the_database_are_pointed_out(sqlite, store):
    store.configure().write("old.csv", HEADER + lines(1)).load()
    query = "select user, arm, seen as at, amount from events"
    store.configure(path=None, database=sqlite.url, query=query).load()
    [(problem,)] = store.sql("select problem from files where problem is not null")
    assert "old.csv still counts" in problem


def test_withdrawn_rows_are_read_afresh(sqlite, store):
    sqlite.insert(1).insert(2).load()
    sqlite.run("delete from events where id = 1")
    store.withdraw("query of s")
    assert sqlite.load() == 1 and store.users() == [2]
