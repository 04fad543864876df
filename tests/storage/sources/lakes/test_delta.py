import json
import shutil
from contextlib import chdir
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from delta_tables import actions, append, commit, delete_by_vector
from deltalake import DeltaTable
from stores import HEADER, lines

from liftwatch.storage import extras
from liftwatch.storage.settings.project_file import ProjectFileError
from liftwatch.storage.sources.buckets import fetching
from liftwatch.storage.sources.lakes import delta_rows

BY_ARM = {"partition_by": ["arm"]}


@pytest.fixture
def table(store, tmp_path):
    """deltalake cannot write below the project's odd name, so a link leads there."""
    (folder := tmp_path / "table").mkdir()
    store.path("t").symlink_to(folder)
    return folder


def held(store):
    return sorted(zip(store.text("user"), store.text("arm"), store.numbers(), strict=True))


def scanned(table):
    rows = pa.table(DeltaTable(table).scan()).to_pylist()
    return sorted((row["user"], row["arm"], row["amount"]) for row in rows)


def test_the_rows_follow_the_table_and_only_new_files_are_read(store, table):
    def rows_read():
        loaded = store.ingest()
        assert (loaded.problems, held(store)) == ([], scanned(table))
        assert store.files() == [("t", "loaded")]
        return loaded.rows

    append(table, *range(30), options=BY_ARM)
    assert (rows_read(), rows_read()) == (30, 0)
    append(table, *range(30), options=BY_ARM)  # equal files, whose rows all count
    assert rows_read() == 30
    append(table, *range(30), options=BY_ARM, amount=2.0).optimize.compact()
    assert rows_read() == 90
    DeltaTable(table).update({"amount": "amount + 5"}, predicate="\"user\" = 'u2'")
    assert rows_read() == 45
    DeltaTable(table).delete("arm = 'B'")
    assert rows_read() == 0
    DeltaTable(table).restore(1)
    assert rows_read() == 60
    DeltaTable(table).vacuum(0, dry_run=False, enforce_retention_duration=False)
    DeltaTable(table).create_checkpoint()
    assert rows_read() == 0
    DeltaTable(table).delete()
    assert (rows_read(), store.users()) == (0, [])


def test_values_have_the_tables_types_and_a_new_column_is_blank_in_old_files(store, table):
    at, options = datetime(2026, 3, 1, 9, tzinfo=UTC), {"partition_by": ["at", "shop"]}
    append(table, 1, at=at, shop="a b%20/c", options=options)
    store.configure(timezone="Asia/Tokyo").load()
    append(table, 2, at=at, shop="d", order={"n": 3}, options=options | {"schema_mode": "merge"})
    assert store.load().column('(hour(time), "text:shop", "text:order.n")') == [
        (9, "a b%20/c", None),
        (9, "d", "3"),
    ]


def test_deletion_vectors_take_rows_out(store, table, monkeypatch):
    monkeypatch.setattr(delta_rows, "_ROWS_AT_ONCE", 4)
    vectors = {"configuration": {"delta.enableDeletionVectors": "true"}, "partition_by": ["shop"]}
    append(table, *range(10), shop="a b%", options=vectors)
    delete_by_vector(table, 1)
    assert store.load().users() == [0, *range(2, 10)]
    delete_by_vector(table, 1, 4, 5)
    assert store.load().users() == [0, 2, 3, 6, 7, 8, 9]
    assert held(store) == scanned(table)


def test_mapped_columns_go_by_their_present_names(store, table):
    mapped = BY_ARM | {"configuration": {"delta.columnMapping.mode": "name"}}
    append(table, 1, 2, order={"items": [{"sku": "x"}]}, tax=7.0, options=mapped)
    assert held(store.load()) == [("u1", "B", 1), ("u2", "A", 1)]
    assert store.text("order.items") == ["[{'sku': x}]"] * 2
    metadata = actions(table, "metaData")[-1]
    schema = json.loads(metadata["schemaString"])
    for field in schema["fields"]:
        field["name"] = {"amount": "net", "tax": "amount"}.get(field["name"], field["name"])
    commit(table, {"metaData": metadata | {"schemaString": json.dumps(schema)}})
    assert held(store.load()) == [("u1", "B", 7), ("u2", "A", 7)]


def test_a_first_load_comes_in_portions_and_a_bad_file_leaves_the_earlier_ones(
    store, table, monkeypatch
):
    monkeypatch.setattr(fetching, "PORTION_OBJECTS", 2)
    for user in range(5):
        append(table, user)
    last = table / actions(table, "add")[-1]["path"]
    whole = last.read_bytes()
    last.write_bytes(whole[:-9])
    assert "is damaged" in store.problem() and store.users() == [0, 1, 2, 3]
    last.unlink()
    assert "which is missing" in store.problem()
    last.write_bytes(whole)
    assert (store.ingest().rows, store.files()) == (1, [("t", "loaded")])


def test_a_rewrite_that_fails_leaves_the_earlier_rows(store, table):
    append(table, 1)
    append(table, 2)
    store.load()
    DeltaTable(table).update({"at": "'never'"})
    assert "unreadable" in store.problem() and store.users() == [1, 2]


def test_a_table_is_followed_when_moved_and_stays_out_when_withdrawn(store, table):
    append(table, 1)
    store.load().path("t").unlink()
    shutil.copytree(table, store.path("moved"))
    assert (store.ingest().rows, store.files()) == (0, [("moved", "loaded")])
    store.path("t").symlink_to(table)
    assert "a copy of the table data/moved" in store.problem()
    shutil.rmtree(store.path("moved"))
    store.load().withdraw("data/t")
    append(table, 2)
    assert store.load().users() == []


def test_loose_files_give_way_to_the_table_that_they_become(store, table):
    append(table, 1, 2)
    (table / "_delta_log").rename(table / ".log")
    assert store.load().users() == [1, 2]
    (table / ".log").rename(table / "_delta_log")
    assert store.load().users() == [1, 2]


def test_a_misspelt_column_is_a_mistake_also_when_it_shows_only_after_loading(store, table):
    append(table, 1)
    store.write("a.csv", HEADER + lines(2))
    with pytest.raises(ProjectFileError, match='Did you mean "amount"'):
        store.configure({"m": {"type": "revenue", "value": "amont"}}).ingest()
    assert store.configure().load().users() == [1, 2]


def test_init_drafts_from_a_table_as_it_is_now(project):
    append(project.folder / "seen", *range(10, 40), options=BY_ARM, amount=0.0)
    append(project.folder / "seen", *range(10), options=BY_ARM, amount=9.5).delete(
        "\"user\" = 'u1'"
    )
    with chdir(project.folder):
        assert project.command("init", "seen").exit_code == 0
    assert 'path = "seen"' in (project.folder / "liftwatch.toml").read_text()
    assert "A 20, B 19" in project.command("check").output


def test_what_is_not_read_is_refused_by_name(store, table, monkeypatch):
    append(table, 1)
    add, metadata = actions(table, "add")[0], actions(table, "metaData")[0]
    by_id = metadata | {"configuration": {"delta.columnMapping.mode": "id"}}
    features = {"readerFeatures": ["timeWarp"], "writerFeatures": ["timeWarp"]}
    pq.write_table(pa.table({"user": ["u9"]}), table.parent / "other.parquet")
    for words, action in [
        ("shallow clone", {"add": add | {"path": (table.parent / "other.parquet").as_uri()}}),
        ("shallow clone", {"add": add | {"path": "../other.parquet"}}),
        ("column mapping by id", {"metaData": by_id}),
        ("timeWarp", {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features}),
        ("log cannot be read", {"add": {"path": "half"}}),
    ]:
        commit(table, action)
        assert words in store.problem() and store.users() == []
        max((table / "_delta_log").glob("*.json")).unlink()
    assert "table's own folder" in store.configure(path="data/t/*.parquet").problem()
    monkeypatch.setattr(extras, "find_spec", lambda module: None)
    assert "pip install '.[delta]'" in store.configure().problem()
