import subprocess
import sys

import pytest
from warehouses import InDuckDB

WRITER = "import duckdb, sys; c = duckdb.connect(sys.argv[1]); print(flush=True); input()"


def test_views_structs_and_huge_sums_are_read(store):
    shop = InDuckDB(store.folder).watch(store).insert(1)
    (store.folder / "rates.csv").write_text("rate\n3\n")
    shop.run("create view paid as from shop.main.events")  # dbt names the catalogue
    query = """select *, {email: 'a', plan: 'b'} as who, 9007199254740993::hugeint as total
        from paid, 'rates.csv'"""
    shop.configure(query=query, ignore=["who.email"]).load()
    assert [store.text(name) for name in ("who.plan", "total", "rate")] == [
        ["b"],
        ["9007199254740993"],
        ["3"],
    ]
    assert "text:who.email" not in str(store.sql('describe "events:s"'))


@pytest.mark.drill
def test_a_locked_file_is_waited_for(store, monkeypatch):
    shop = InDuckDB(store.folder).watch(store, timeout="2s").insert(1)
    command = [sys.executable, "-c", WRITER, shop.file]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as dbt:
        dbt.stdout.readline()
        assert "locked for 1 s" in shop.problem()
        with monkeypatch.context() as patch:
            patch.setattr("time.sleep", lambda _: dbt.communicate(b"\n"))
            assert shop.configure().load() == 1
