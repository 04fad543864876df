"""Against MinIO. The fixtures keep every client on loopback."""

import itertools
import random
import subprocess
import sys
import threading
from datetime import datetime, timedelta

import polars as pl
import pytest
from delta_tables import append, delete_by_vector
from deltalake import DeltaTable, write_deltalake
from polars.testing import assert_frame_equal
from projects import Sandbox
from servers.clouds import KEY_ID, SECRET
from servers.minio import is_fetch
from stores import HEADER, lines

from liftwatch.storage import extras
from liftwatch.storage.sources.buckets import client, fetching
from liftwatch.storage.sources.listing import list_files

pytestmark = pytest.mark.drill


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(client, "RETRIES", 0)


def numbered(users):
    return {f"part-{user}.csv": HEADER + lines(user) for user in users}


def at_fetch(bucket, number, action):
    counter = itertools.count(1)
    bucket.on_request = lambda line: is_fetch(line) and next(counter) == number and action()


def test_each_of_many_objects_is_fetched_once(store, bucket, monkeypatch):
    monkeypatch.setattr(fetching, "PORTION_OBJECTS", 400)
    store.configure(path=f"{bucket.url}/")
    assert (store.load().users(), bucket.take_requests()) == ([], (1, []))
    objects = numbered(range(1010)) | {"part-399a.csv": HEADER + lines(399)}
    bucket.put(objects)
    assert store.load().text("user") == [f"u{user}" for user in range(1010)]
    assert bucket.take_requests() == (2, sorted(objects))
    assert (store.ingest().rows, bucket.take_requests()) == (0, (2, []))
    bucket.put(numbered([5, 2000]))
    assert (store.ingest().rows, bucket.take_requests()) == (1, (2, ["part-2000.csv"]))


def test_the_rules_of_files_hold_and_a_refused_object_is_not_fetched_again(store, bucket):
    bucket.put({"a.csv": HEADER + lines(1), "b.csv": HEADER + lines(2), "bad": "u1|A|2026-03-01\n"})
    assert "no header" in store.configure(path=bucket.url).problem()
    bucket.put({"a.csv": HEADER + lines(1, 3), "b.csv": HEADER + lines(4), "c": HEADER + lines(1)})
    bucket.take_requests()
    problems = store.ingest().problems
    assert "b.csv: it has been overwritten" in problems[0] and "no header" in problems[1]
    assert (store.users(), bucket.take_requests()) == ([1, 2, 3], (1, ["a.csv", "b.csv", "c"]))
    assert sorted(store.ingest().problems) == problems and bucket.take_requests() == (1, [])

    bucket.delete("bad")
    assert store.configure(path=bucket.url, on_rewrite="replace").load().users() == [1, 3, 4]
    store.withdraw(f"{bucket.url}/a.csv")
    bucket.put({"again.csv": HEADER + lines(1, 3)})
    assert store.load().users() == [4]


def test_a_refusal_is_lifted_by_what_a_later_object_shows(store, bucket):
    bucket.put({"a.csv": f"{HEADER}u1,A,01/02/2026,1\n", "log": HEADER + lines(2)})
    assert "day or the month" in store.configure(path=bucket.url).problem()
    bucket.put({"b.csv": f"{HEADER}u3,A,13/02/2026,1\n", "log": HEADER + lines(4)})
    assert "overwritten" in store.problem() and store.users() == [1, 2, 3]
    bucket.put({"log.1": HEADER + lines(2, 5)})
    assert store.load().users() == [1, 2, 3, 4, 5]


def test_a_pattern_names_the_same_in_a_bucket_as_on_disk(store, bucket):
    names = ["a.csv", "ab/c.csv", "a/x=1/d é%2F#.csv", "a/x=1/e.json", "a/.f.csv", "a/_SUCCESS"]
    names += ["a/_temporary/0/g.csv", "h/.hoodie/p", "h/1/i.csv", "d/_delta_log/0.json", "d/j.csv"]
    for name in names:
        store.write(name, "x")
    bucket.put(dict.fromkeys(names, "x"))
    for pattern in ("", "a", "a/", "a.csv", "a/.f.csv", "*.csv", "a*/*", "**/*.csv", "?/**", "no"):
        here, there = (list_files(store.folder, [f"{at}/{pattern}"]) for at in ("data", bucket.url))
        assert {(f.name.removeprefix(bucket.url), f.problem) for f in there.files} == {
            (f.name.removeprefix("data"), f.problem) for f in here.files
        }, pattern
        assert {f"data{name.removeprefix(bucket.url)}" for name in there.skipped} <= {*here.skipped}


def test_a_list_mixes_places_and_what_it_leaves_behind_is_warned_of(store, bucket):
    rows = "user,at,amount\nu1,2026-03-01,1\n"
    bucket.put({"p/arm=A/é %2F#.csv": rows, "p/arm=B/1.csv": rows, "one.csv": HEADER + lines(2)})
    store.write("a.csv", HEADER + lines(3))
    store.configure(path=["data", f"{bucket.url}/p/*/*.csv", f"{bucket.url}/one.csv"]).load()
    assert sorted(store.column('"text:user" || "text:arm"')) == ["u1A", "u1B", "u2A", "u3A"]
    warned = "select path from files where problem is not null"
    store.configure(path=["data", f"{bucket.url}/p"]).load()
    assert store.sql(warned) == [(f"{bucket.url}/one.csv",)]
    bucket.delete("one.csv")
    assert store.load().sql(warned) == [] and bucket.take_requests()
    assert (store.load().users(), bucket.take_requests()) == ([1, 1, 2, 3], (1, []))


def test_a_column_may_first_show_in_a_later_portion(store, bucket, monkeypatch):
    monkeypatch.setattr(fetching, "PORTION_BYTES", 1)
    bucket.put({"a": "user,arm,at\nu1,A,2026-03-01\n"} | numbered([2, 3]))
    on_disk = []
    scratch = store.folder / ".liftwatch" / "scratch"
    bucket.on_request = lambda _: on_disk.append(sum(p.is_file() for p in scratch.rglob("*")))
    assert store.configure(path=bucket.url).load().users() == [1, 2, 3]
    assert max(on_disk) == 1


def test_an_object_that_changes_after_the_listing_waits_for_the_next_run(store, bucket):
    bucket.put(numbered([1, 2]))
    at_fetch(bucket, 1, lambda: bucket.put({"part-1.csv": HEADER + lines(3)}))
    assert "changed or removed meanwhile" in store.configure(path=bucket.url).problem()
    assert (store.users(), store.load().text("user")) == ([2], ["u3", "u2"])


def test_a_server_that_dies_midway_loses_nothing(store, bucket):
    bucket.put(numbered(range(100)))
    at_fetch(bucket, 50, bucket.minio.kill)
    assert "could not be reached, or broke off" in store.configure(path=bucket.url).problem()
    assert 0 < len(before := store.users()) < 100
    assert "could not be listed" in store.problem() and store.users() == before
    bucket.minio.start()
    bucket.take_requests()
    assert store.load().text("user") == [f"u{user}" for user in range(100)]
    assert bucket.take_requests()[1] == sorted(numbered(range(len(before), 100)))
    assert store.sql("select distinct status from files") == [("loaded",)]


def test_no_row_counts_of_an_object_that_is_cut_off_or_stalls(store, bucket, monkeypatch):
    bucket.put({"a.csv": HEADER + lines(*range(20_000))})
    bucket.bytes_left = 200_000
    assert "broke off" in store.configure(path=bucket.url).problem() and store.users() == []
    bucket.bytes_left, released = float("inf"), threading.Event()
    at_fetch(bucket, 1, released.wait)
    with monkeypatch.context() as patch:
        patch.setattr(client, "SILENCE", timedelta(seconds=1))
        assert "did not answer in time" in store.problem()
    released.set()
    assert len(store.load().users()) == 20_000


def test_credentials_come_from_a_profile_too_and_no_failure_quotes_them(
    store, bucket, cloud, monkeypatch, tmp_path
):
    bucket.put(numbered([1]))
    assert "no such bucket" in store.configure(path="s3://nowhere/a").problem()
    store.configure(path=bucket.url)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET}-old")
    assert store.problem() == (
        f"{bucket.url}: it could not be listed: access was denied (403 SignatureDoesNotMatch). Set "
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, "
        "with the right to list and read."
    )
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "no credentials were found" in store.problem()
    assert cloud.requests == ["/latest/api/token"]
    monkeypatch.setenv("AWS_PROFILE", "ours")
    assert 'profile "ours" has no keys' in store.problem()
    (tmp_path / ".aws").mkdir()
    keys = f"[ours]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"
    (tmp_path / ".aws" / "credentials").write_text(keys)
    assert store.load().users() == [1]
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    assert "pip install '.[buckets]'" in store.problem()


def test_a_slip_in_a_variable_is_named(store, cloud, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", f"{SECRET}\r")
    assert "AWS_SESSION_TOKEN holds a line end" in store.configure(path="s3://b").problem()
    monkeypatch.delenv("AWS_SESSION_TOKEN")
    monkeypatch.setenv("AWS_ENDPOINT_URL", cloud.address)
    assert "write AWS_ENDPOINT_URL as https://" in store.problem()
    monkeypatch.setattr(client, "_endpoints", lambda prefix: [])  # a slip that it does not know
    assert "the endpoint is wrong" in store.problem()


def test_a_delta_table_is_read_from_its_last_checkpoint_on(store, bucket, tmp_path):
    options = {"partition_by": ["shop"], "configuration": {"delta.enableDeletionVectors": "true"}}
    for user in range(3):
        append(table := tmp_path / "t", user, shop="a b%", options=options)
    DeltaTable(table).create_checkpoint()
    append(table, 3, 4, 5, shop="c")
    bucket.mirror(table, "t")
    assert store.configure(path=f"{bucket.url}/t").load().users() == [*range(6)]
    log = [key[31:] for key in bucket.take_requests()[1] if "_delta_log" in key]
    assert log == ["02.checkpoint.parquet", "02.json", "03.json"]
    assert (store.ingest().rows, bucket.take_requests()) == (0, (1, []))
    delete_by_vector(table, 1)
    bucket.mirror(table, "t")
    bucket.bytes_left = 0
    assert "could not be listed" in store.problem() and store.users() == [*range(6)]
    bucket.bytes_left = float("inf")
    assert (store.ingest().rows, store.users()) == (2, [0, 1, 2, 3, 5])
    assert store.sql("select path, status from files") == [(f"{bucket.url}/t", "loaded")]


@pytest.mark.parametrize(
    ("kind", "record"), [("Delta", "_delta_log/0.json"), ("Iceberg", "metadata/v1.metadata.json")]
)
def test_a_prefix_within_a_table_is_refused(store, bucket, kind, record):
    bucket.put({f"t/{record}": "{}", "t/data/x=1/a.parquet": HEADER + lines(1)})
    problem = store.configure(path=f"{bucket.url}/t/data/x=1/").problem()
    assert problem.startswith(f"{bucket.url}/t: ") and kind in problem and store.users() == []


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_the_other_providers_list_in_pages_and_fetch_many_at_once(store, cloud, scheme):
    cloud.objects = {f"a/{key}": text.encode() for key, text in numbered(range(5)).items()}
    counter, together = itertools.count(), threading.Barrier(4)
    cloud.before_get = lambda: next(counter) and together.wait(10)
    assert store.configure(path=f"{scheme}://b/a/").load().users() == [*range(5)]
    assert len(cloud.requests) == 3 + 5
    assert (store.ingest().rows, len(cloud.requests)) == (0, 3 + 5 + 3)


def test_files_a_bucket_and_a_table_give_one_trajectory_through_an_outage_and_a_kill(
    bucket, tmp_path
):
    draw, start = random.Random(1), datetime(2026, 3, 1)
    seen = pl.DataFrame(
        {"user": f"u{n}", "arm": draw.choice("AB"), "at": start + timedelta(minutes=10 * n)}
        for n in range(900)
    )
    orders = seen.sample(400, with_replacement=True, seed=1).select(
        "user", at=pl.col("at") + timedelta(hours=1), amount=pl.col("user").str.len_chars() * 2.5
    )
    paths = {"files": "", "bucket": f"{bucket.url}/", "delta": f"{bucket.url}/lake/"}
    projects = {
        name: Sandbox(tmp_path / name).shop(
            seen={"path": "seen" if name != "bucket" else f"{path}seen"},
            orders={"path": f"{path}orders"},
            look_every=100,
        )
        for name, path in paths.items()
    }
    files, remote, lake = projects.values()
    for name, rows in {"seen": seen, "orders": orders}.items():
        files.write(f"{name}/all.csv", ",".join(rows.columns), rows.rows())
        days = rows.group_by(pl.col("at").dt.day())
        bucket.put({f"{name}/{n}.csv": day.write_csv(datetime_format="%F %T") for [n], day in days})
        for part in rows.sample(fraction=1, shuffle=True, seed=2).iter_slices(300):
            write_deltalake(lake.folder / name, part, mode="append")
    bucket.mirror(lake.folder / "orders", "lake/orders")

    checked = remote.command("check")
    assert checked.exit_code == 0 and "900" in checked.output
    bucket.on_request = lambda line: is_fetch(line) and "orders/3" in line and process.kill()
    process = subprocess.Popen([sys.executable, "-m", "liftwatch", "run"], cwd=remote.folder)
    assert process.wait() == -9
    bucket.on_request = lambda line: None

    bucket.bytes_left = 0
    assert len(lake.run().problems) == 1
    assert lake.rows("select max(units) from looks") == [(900,)]
    assert "could not be listed" in lake.rows("select text from doubts where doubt = 'feed'")[0][0]
    bucket.bytes_left = float("inf")
    query = "from trajectory order by metric, look"
    for project in projects.values():
        project.run_ok()
        assert_frame_equal(project.sql(query), files.sql(query), check_exact=True)
        assert project.rows("from doubts where doubt = 'feed'") == []
    DeltaTable(lake.folder / "seen").optimize.compact()
    DeltaTable(lake.folder / "orders").optimize.compact()
    bucket.mirror(lake.folder / "orders", "lake/orders")
    assert lake.run_ok().rows == 1300 and files.sql(query).height > 10
    assert_frame_equal(lake.sql(query), files.sql(query), check_exact=True)
    for path in (path for p in projects.values() for path in p.folder.rglob("*.duckdb")):
        assert SECRET.encode() not in path.read_bytes() and KEY_ID.encode() not in path.read_bytes()
