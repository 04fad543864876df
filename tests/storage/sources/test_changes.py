import gzip
import io
import os
import random
import shutil

import polars as pl
import pytest
from stores import HEADER, TABLE, Store, lines

from liftwatch.analysis.errors import UsageError
from liftwatch.storage.formats import staging

pytestmark = pytest.mark.drill

CSV = (
    "Title\r\nuser,arm,at,amount,note\r\n"
    'u1,A,2026-03-01 10:00:00,125,"a,\r\nb"\r\n'
    "ü2,B,2026-03-02 11:00:00,30.5,\r\n"
    "u3,B\r\n"
    'u4,A,2026-03-03 12:00:00,7,"x\r\ny"'
)
JSON = "".join(
    f'{{"user": {i}, "arm": "A", "at": "2026-03-01", "amount": 1{i}}}\n' for i in range(3)
)


def written(method):
    buffer = io.BytesIO()
    getattr(pl.read_ndjson(JSON.encode()), method)(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("content", "cuts"),
    [
        (CSV.encode(), [0, 12, 31, 58, 66, 68, 70, 72, 105, 140]),
        (CSV.encode("utf-16"), [1, 63, 144, 201]),
        (JSON.encode(), [1, 30, 57, 100]),
        (gzip.compress(CSV.encode()), [1, 60]),
        (written("write_parquet"), [2, 300]),
        (written("write_excel"), [3, 3000]),
    ],
    ids=["csv", "utf-16", "json", "gzip", "parquet", "xlsx"],
)
def test_a_file_read_while_half_written_equals_reading_it_once(store, tmp_path, content, cuts):
    once = Store(tmp_path)
    for each in (store, once):
        each.write("0.csv", HEADER + lines(0))
    for cut in cuts:
        store.write("a", content[:cut]).ingest()
    store.write("a", content).load()
    once.write("a", content).load()
    assert len(once.by_file()["a"]) == 3
    assert (store.by_file(), store.set_aside()) == (once.by_file(), once.set_aside())
    assert store.files() == once.files()
    once.close()


def test_a_grown_file_adds_only_its_tail_and_keeps_its_id_and_order(store):
    store.configure(time=None).write("1.csv", HEADER + lines(1, 2).rstrip())
    store.write("2.csv", HEADER + lines(9)).load()
    assert store.append("1.csv", "5\n" + lines(3)).ingest().rows == 2
    found = f'select file, "text:user", "text:amount", added from {TABLE} where removed is null'
    assert store.sql(f"{found} order by file, line") == [
        (1, "u1", "1", 1),
        (1, "u2", "15", 2),
        (1, "u3", "1", 2),
        (2, "u9", "1", 1),
    ]


def test_a_copy_counts_as_nothing_however_it_is_packed(store):
    text = HEADER + lines(1, 1)
    store.configure(unit=None).write("a.csv", text).write("b.gz", gzip.compress(text.encode()))
    store.write("empty-1", "").write("empty-2", "").write("h-1", HEADER).write("h-2", HEADER)
    store.load().append("a.csv", lines(2)).load().write("c.csv", text.replace("\n", "\r\n"))
    assert store.load().users() == [1, 1, 2]
    assert [name for name, status in store.files() if status == "duplicate"] == ["b.gz", "c.csv"]
    store.append("h-2", lines(3)).write("empty-1", HEADER + lines(4)).write(
        "c.csv", HEADER + lines(5)
    )
    assert store.load().users() == [1, 1, 2, 3, 4, 5]


def test_a_copy_of_a_refused_file_is_refused(store):
    store.write("a.csv", HEADER + "bad\n").write("b.csv", HEADER + "bad\n")
    assert len(store.ingest().problems) == 2


def test_an_overwritten_file_needs_on_rewrite(store):
    store.write("a.csv", HEADER + lines(1, 2)).load()
    before = store.path("a.csv").stat()
    store.write("a.csv", HEADER + lines(1, 3))
    os.utime(store.path("a.csv"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "`on_rewrite`" in store.problem()
    assert store.users() == [1, 2]
    assert store.write("a.csv", HEADER + lines(1, 2)).load().files() == [("a.csv", "loaded")]

    store.configure(on_rewrite="replace").write("a.csv", HEADER + lines(3, 4, 5))
    assert store.load().users() == [3, 4, 5]
    assert store.column("file") == [1, 1, 1]
    assert "empty now" in store.write("a.csv", "").problem()

    store.configure(on_rewrite="add").write("a.csv", HEADER + lines(6))
    assert store.load().append("a.csv", lines(7)).load().users() == [3, 4, 5, 6, 7]
    with pytest.raises(UsageError, match="loaded 2 times"):
        store.withdraw("data/a.csv")
    store.withdraw("1")
    assert store.load().users() == [6, 7]


def test_copies_count_once_their_original_is_replaced(store):
    one, two = HEADER + lines(1), HEADER + lines(2)
    store.configure(on_rewrite="replace", unit=None).write("a", one).write("b", one).load()
    assert store.write("a", two).load().users() == [1, 2]
    assert store.write("a", one).write("b", two).load().users() == [1, 2]
    assert store.write("a", two).load().users() == [2]
    assert store.ingest().files == 0


def test_a_rotated_log_is_followed_under_its_new_name(store):
    store.configure(unit=None).write("log.csv", HEADER + lines(1)).load()
    store.append("log.csv", lines(2)).path("log.csv").rename(store.path("log.csv.1"))
    assert store.write("log.csv", HEADER + lines(3)).load().users() == [1, 2, 3]
    store.path("log.csv.1").rename(store.path("log.csv.2"))
    store.append("log.csv", lines(4)).path("log.csv").rename(store.path("log.csv.1"))
    assert store.write("log.csv", HEADER).load().users() == [1, 2, 3, 4]
    assert [name for name, _ in store.files()] == ["log.csv.2", "log.csv.1", "log.csv"]


def test_a_daily_replacement_does_not_swell_the_store(store):
    store.configure(on_rewrite="replace")
    for day in range(5):
        store.write("a.csv", HEADER + lines(*range(50), amount=day)).load()
    assert store.numbers() == [4] * 50
    assert store.sql(f"select count(*) from {TABLE}") == [(100,)]
    assert store.batches() == (5, 4)


def test_a_withdrawn_file_and_its_copies_stay_out(store):
    text = HEADER + lines(1, 2) + "bad\n"
    store.write("a.csv", text).write("b.csv", HEADER + lines(3)).write("copy.csv", text).load()
    with pytest.raises(UsageError, match=r'Did you mean "data/a\.csv"'):
        store.withdraw("data/aa.csv")
    with pytest.raises(UsageError, match=r"a copy of data/a\.csv"):
        store.withdraw("data/copy.csv")
    assert store.withdraw(str(store.path("a.csv"))) == ["s"]
    store.write("c.csv", HEADER + lines(4)).load()
    assert store.write("a.csv", text).write("again.csv", text).load().users() == [3, 4]
    assert "withdrawn" in store.append("a.csv", lines(5)).problem()
    assert store.write("a.csv", HEADER + lines(6)).load().users() == [3, 4, 6]


def test_a_project_can_be_moved_and_a_vanished_file_stays(store, tmp_path):
    store.write("a.csv", HEADER + lines(1)).write("b.csv", HEADER + lines(2)).load().close()
    store.folder = shutil.copytree(store.folder, tmp_path / "moved")
    store.open()
    store.path("b.csv").unlink()
    assert store.load().users() == [1, 2]
    assert store.batches() == (1, 0)
    assert store.files() == [("a.csv", "loaded"), ("b.csv", "loaded")]


@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_a_file_that_changes_while_it_is_read(store, monkeypatch, mode):
    def copy_then_change(*arguments):
        monkeypatch.undo()
        staged = staging._copy(*arguments)
        store.write("a.csv", lines(2) if mode == "ab" else HEADER + lines(2), mode)
        return staged

    store.write("a.csv", HEADER + lines(1))
    monkeypatch.setattr(staging, "_copy", copy_then_change)
    assert len(store.ingest().problems) == (mode == "wb")
    assert store.load().users() == ([1, 2] if mode == "ab" else [2])


def test_any_history_of_replacements_equals_a_first_load(store, tmp_path):
    chance, texts = random.Random(1), dict.fromkeys("abc", HEADER)
    store.configure(on_rewrite="replace", unit=None)
    for step in range(6):
        name = chance.choice("abc")
        more = lines(step, 100 + step) + chance.choice(["", "bad\n", "u0,A,2099-01-01,1\n"])
        texts[name] = chance.choice([texts[name], HEADER]) + more
        store.write(name, texts[name][: chance.randint(-20, -1)]).ingest()
        store.write(name, texts[name])
    fresh = Store(tmp_path).configure(unit=None)
    shutil.copytree(store.folder / "data", tmp_path / "data")
    assert store.load().by_file() == fresh.load().by_file()
    assert sorted(store.set_aside()) == sorted(fresh.set_aside())
    fresh.close()


def test_equal_files_both_count_where_their_names_are_the_arms(store):
    store.configure(arm="_file", unit=None)
    store.write("A.csv", HEADER + lines(1, 2)).write("B.csv", HEADER + lines(1, 2))
    assert sorted(store.load().text("_file")) == ["A", "A", "B", "B"]
