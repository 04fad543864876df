"""What only a real server shows."""

import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
from endpoints import eventually
from warehouses import InPostgres, insertion

pytestmark = pytest.mark.drill


@pytest.fixture
def shop(postgres, store):
    return InPostgres(postgres).watch(store)


def test_a_row_that_commits_after_a_later_one_is_read(shop, store):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(shop.server.psql(shop.name), **pipes) as slow:
        print(f"begin; {insertion(1, '11:30')} returning id;", file=slow.stdin, flush=True)
        assert slow.stdout.readline() == "1\n"
        assert shop.insert(2, "12:00").load() == 1
        slow.communicate("commit;")
    assert shop.load() == 1 and store.users() == [1, 2]


def test_the_cursor_stops_at_the_servers_clock_whatever_ours_says(shop, store):
    shop.run("alter table events alter changed type timestamptz")
    shop.run(f"alter database {shop.name} set timezone = 'Asia/Tokyo'")
    for id, ahead in enumerate(["-1 minute", "1 day", "-30 minutes"]):
        shop.insert(id).run(f"update events set changed = now() + '{ahead}' where id = {id}")
        assert shop.load(now=datetime(2200, 1, 1)) == 1


def test_a_server_that_dies_midway_leaves_no_row_and_loses_none(shop, store):
    shop.run("create table pauses (at bigint)")
    pause = "case when id = (select at from pauses) then pg_sleep(200) end"
    shop.configure(query=f"select *, repeat('x', 500) as padding, {pause} as pause from events")
    shop.insert(0).load()
    shop.run(
        """insert into pauses values (20000);
        insert into events select n, 'u' || n, arm, seen, amount, changed + n * interval '1s'
        from events, generate_series(1, 20001) as n"""
    )

    def stop_when_paused():
        asleep = "select 1 from pg_stat_activity where wait_event = 'PgSleep'"
        eventually(lambda: shop.server.run(asleep), 60)
        shop.server.stop()

    try:
        with ThreadPoolExecutor() as pool:
            stopping = pool.submit(stop_when_paused)
            assert "could not be read" in shop.problem()
            stopping.result()
        assert "Connection refused" in shop.problem() and store.users() == [0]
    finally:
        shop.server.stop()
        shop.server.start()
    shop.run("delete from pauses")
    assert shop.load() == 20001 and store.users() == list(range(20002))


def test_a_server_that_never_answers_is_given_up(shop):
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        url = f"postgresql://127.0.0.1:{frozen.getsockname()[1]}/shop"
        assert "sent no rows for 0.2 s" in shop.configure(database=url, timeout="0.2s").problem()


def test_the_session_cannot_write(shop):
    shop.insert(1).run(
        "create function tidy() returns int as 'delete from events returning 1' language sql"
    )
    assert "read-only" in shop.configure(query="select *, tidy() from events").problem()
    assert shop.server.run("select count(*) from events", shop.name) == "1"


def test_a_new_password_reads_nothing_again(shop):
    shop.insert(1, "01:00").insert(2).run("create user ann password 'old' in role pg_read_all_data")
    assert shop.configure(database=shop.server.url(shop.name, "ann", "old")).load() == 2
    shop.run("alter user ann password 'n@w:1'")
    assert "authentication failed" in shop.problem()
    assert shop.configure(database=shop.server.url(shop.name, "ann", "n@w:1")).load() == 0


def test_a_run_with_nothing_new_makes_one_query(shop):
    shop.insert(1).load()
    before = len(shop.server.log.read_text())
    assert shop.load() == 0
    assert shop.server.log.read_text()[before:].count("from events") == 1


VALUES = {
    "12345678901234567890.123456789012::numeric": "12345678901234567890.123456789012",
    "'NaN'::numeric": "NaN",
    "'NaN'::float8": "nan",
    "19.99::real": "19.99",
    "1234.5::money": "1234.50",
    "9007199254740993": "9007199254740993",
    "'10.0.0.1'::inet": "10.0.0.1",
    "'infinity'::timestamptz": None,
    "'-infinity'::date": None,
    "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
    "array[1, null]": "{1,NULL}",
    """'{"a": 1}'::jsonb""": '{"a": 1}',
    "'glad'::mood": "glad",
    "null::mood": None,
    "interval '90 minutes'": "01:30:00",
    "int4range(1, 3)": "[1,3)",
    "'A'::char(3)": "A",
    "true": "true",
}


def test_values_are_stored_as_the_server_means_them(shop, store):
    shop.insert(1).run("create type mood as enum ('glad')")
    columns = ", ".join(f"{value} as v{number}" for number, value in enumerate(VALUES))
    shop.configure(query=f"select *, {columns}, 'a namesake' as v0 from events").load()
    assert [store.text(f"v{number}")[0] for number in range(len(VALUES))] == [*VALUES.values()]


def test_only_a_time_without_a_zone_takes_the_sources(shop, store):
    query = "select *, seen at time zone 'UTC' as instant from events"
    shop.insert(1).configure(query=query, timezone="Asia/Tokyo").load()
    assert store.column("time") == [datetime(2026, 3, 1, 1)]
    shop.configure(query=query, timezone="Asia/Tokyo", time="instant").load()
    assert store.column("time") == [datetime(2026, 3, 1, 10)]
