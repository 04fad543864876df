import shutil

import pytest
from stores import HEADER, NOW, TABLE, Store, lines

from liftwatch.analysis.errors import UsageError
from liftwatch.storage.events import rereading
from liftwatch.storage.events.rules import Rules

TEXT = """user,arm,at,amount,device,paid_at,tip
u1,A,2026-03-01T10:00:00,1,d1,2026-03-02 09:00:00.250,5
u2,A,2026-03-01 10:00:00.500Z,1.5,d1,13/03/2026,

,B,2026-03-01 12:00:00+00:00,2,d2,01/04/2026,1
u4,B,2026-03-01,3,d3,never,2
u5,B,2026-03-01 10:00:00+02:00,4,,2026-03-02,lots
"""
TIP = {"tip": {"type": "revenue", "value": "tip"}}
SPENT = {"spent": {"type": "revenue", "value": "amount"}}


def contents(store, spare=()):
    columns = (
        f"columns(lambda name: name not in {('added', 'line', 'part', *spare)}), added is null"
    )
    found = store.con.execute(f"select {columns} from {TABLE} order by line, rowid")
    names = [column[0] for column in found.description]
    return [dict(zip(names, row, strict=True)) for row in found.fetchall()], store.set_aside()


@pytest.mark.drill
@pytest.mark.parametrize(
    "change",
    [
        {"unit": "device"},
        {"unit": None, "id": "device"},
        {"time": "paid_at"},
        {"time": None, "unit": None},
        {"timezone": "Asia/Tokyo"},
        {"time_format": "%Y-%d-%m"},
        {"metrics": TIP},
        {"where": {"at": "2026-03-01T10:00:00"}},
    ],
    ids=str,
)
def test_changed_settings_give_what_a_first_load_would_without_the_files(store, tmp_path, change):
    original = contents(store.write("a.csv", TEXT).load())
    shutil.move(store.folder / "data", tmp_path / "data")
    fresh = Store(tmp_path).configure(**change).load()
    spare = ["number:amount"] if "metrics" in change else []  # once made, it is kept
    assert contents(store.configure(**change).load(), spare) == contents(fresh)
    assert contents(store.configure().load(), ["number:tip"]) == original
    fresh.close()


def test_readers_start_over_for_the_settings_of_the_source_and_not_for_a_metric(store):
    store.write("a.csv", TEXT.replace(",3,d3", ",x,d3")).load()
    assert store.configure(metrics=SPENT | TIP).load().batches() == (1, 0)
    assert store.numbers("tip") == [5, None, 1, 2, None]
    assert store.set_aside() == [(6, "unreadable_value"), (7, "unreadable_value")]
    assert store.configure(metrics=TIP).load().batches() == (1, 0)
    assert store.set_aside() == [(7, "unreadable_value")]
    assert store.configure(timezone="Asia/Tokyo").load().batches() == (2, 2)


def test_the_check_of_the_hash_function_covers_rows_without_a_unit(store):
    store.configure(time=None, unit=None).write("a.csv", HEADER + lines(1)).load()
    before = rereading.describe(store.con, rules := Rules("s", store.source, [], NOW))
    store.sql("create temp macro hash(a) as system.main.hash(a), (a, b) as 7")
    assert rereading.describe(store.con, rules) != before


def test_keys_follow_another_hash_function(store):
    store.write("a.csv", HEADER + lines(1)).load()
    keys = store.column("key")
    store.sql(f"update {TABLE} set key = 1")
    store.sql("""update sources set rules = json_merge_patch(rules, '{"hash": 1}')""")
    assert store.load().column("key") == keys
    assert store.batches() == (2, 2)


def test_settings_that_would_refuse_a_loaded_file_change_nothing(store):
    before = contents(store.write("a.csv", TEXT).load())
    store.configure(time="arm")
    with pytest.raises(UsageError, match=r"do not fit data/a\.csv.*line 2: arm \"A\" is not a"):
        store.ingest()
    assert contents(store) == before


def test_a_column_may_be_renamed_in_a_replaced_export(store):
    store.write("a.csv", HEADER + lines(1)).load()
    store.write("a.csv", HEADER.replace("user", "uid") + lines(2))
    assert store.configure(unit="uid", on_rewrite="replace").load().text("uid") == ["u2"]


@pytest.mark.parametrize(("stored", "read"), [("u1", "u1"), ("null", None), ("7.00", "7")])
def test_rows_stored_by_an_earlier_method_are_read_again(store, stored, read):
    store.write("a.csv", HEADER + lines(1)).load().path("a.csv").unlink()
    store.sql(f"""update {TABLE} set "text:user" = '{stored}'""")
    store.sql("""update sources set rules = json_merge_patch(rules, '{"method": null}')""")
    assert store.load().text("user") == [read]
    assert store.load().batches() == (2, 2)
