import os

import pytest
from stores import HEADER, lines

from liftwatch.storage.settings.project_file import ProjectFileError
from liftwatch.storage.sources.listing import find_files, natural_order

DATA = [
    "d/#2.csv",
    "d/a[1].csv",
    "d/license.2025.csv",
    "d/part-2",
    "d/part-10",
    "d/site.py/x.csv.gz",
]
OTHERS = [
    *("d/.hidden.csv", "d/~$book.xlsx", "d/x.csv.tmp", "d/x.csv~", "d/_SUCCESS", "d/README.md"),
    *("d/.git/x.csv", "d/_temporary/x.csv", ".liftwatch/scratch/1", "liftwatch.toml"),
    *("results.duckdb", "report.html"),
]


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["."], DATA),
        (["**"], DATA),
        (["d", "./d/part-2", "d/**/*"], DATA),
        (["d/*.csv"], DATA[:3]),
        (["d/a[1].csv"], DATA[1:2]),
        (["*/**/*.gz"], DATA[-1:]),
        (["d/x.csv.tmp"], ["d/x.csv.tmp"]),
        (["nothing/*", ".liftwatch/*"], []),
    ],
)
def test_files_in_natural_order(tmp_path, patterns, expected):
    for name in DATA + OTHERS:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    os.mkfifo(tmp_path / "d" / "pipe")
    found = sorted(find_files(tmp_path, patterns), key=natural_order)
    assert [file.name for file in found] == expected


def test_a_file_beside_the_project_is_named_as_it_was_given(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "a.csv").touch()
    for pattern in ("../a.csv", str(tmp_path / "a.csv")):
        assert [file.name for file in find_files(tmp_path / "project", [pattern])] == [pattern]


def test_what_is_skipped_is_listed_while_it_is_there(store):
    store.write("a.csv", HEADER + lines(1)).write("b.csv.tmp", "").write(".git/x", "").load()
    listed = store.sql("from files")
    assert store.files() == [("a.csv", "loaded"), (".git", "skipped"), ("b.csv.tmp", "skipped")]
    assert "temporary" in listed[2][6] and store.load().sql("from files") == listed
    store.write("b.csv.tmp", HEADER + lines(2)).path("b.csv.tmp").rename(store.path("b.csv"))
    assert store.load().files()[1:] == [(".git", "skipped"), ("b.csv", "loaded")]


@pytest.mark.parametrize("path", ["data", "data/**/*.csv"])
def test_linked_folders_are_read_once_and_a_dangling_link_is_refused(store, path):
    store.configure(path=path).write("own/a.csv", HEADER + lines(1))
    store.write("../far/b.csv", HEADER + lines(2))
    links = {"linked": "../far", "linked/back": "../data", "alias": "own", "up": "..", "x": "gone"}
    for name, target in links.items():
        store.path(name).symlink_to(target)
    assert "data/x: it is a link to nothing" in store.problem()
    assert dict(store.files()) == {
        "linked/b.csv": "loaded",
        "own/a.csv": "loaded",
        "up": "skipped",
        "x": "refused",
    }
    store.path("x").unlink()
    assert "x" not in dict(store.load().files())


@pytest.mark.parametrize("path", ["data", "data/*/*.csv"])
def test_a_folder_that_cannot_be_read_is_refused(store, monkeypatch, path):
    def scandir(folder, real=os.scandir):  # no mode keeps root out
        if str(folder).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return real(folder)

    store.configure(path=path).write("locked/a.csv", HEADER + lines(1))
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        assert store.problem() == "data/locked: it could not be read: Permission denied."
        assert store.files() == [("locked", "refused")]
    assert store.load().files() == [("locked/a.csv", "loaded")]


@pytest.mark.parametrize(
    ("kind", "log", "path"),
    [
        ("Delta", "_delta_log/0.json", "data"),
        ("Iceberg", "metadata/v1.metadata.json", "data/t/data"),
        ("Hudi", ".hoodie/hoodie.properties", "data/t/*/*.csv"),
        ("Paimon", "snapshot/snapshot-1", "data"),
        ("Lance", "_versions/1.manifest", "data/t"),
    ],
)
def test_a_table_with_a_log_is_not_read_as_loose_files(store, kind, log, path):
    store.configure(path=path).write(f"t/{log}", "{}").write("t/data/a.csv", HEADER + lines(1))
    assert (problem := store.problem()).startswith("data/t: ") and kind in problem
    assert store.users() == []


def test_a_table_whose_records_are_in_a_database_is_told_by_its_files(store):
    store.write("a/ducklake-0198.parquet", "x").write("b/delta_0000001_0000001_0000/bucket_0", "x")
    lake, hive = store.ingest().problems
    assert "a DuckLake table" in lake and "a transactional Hive table" in hive


@pytest.mark.parametrize("url", ["s3://id:s3cret@b/a", "az://b/a?sig=s3cret", "abfss://s3cret/a"])
def test_a_url_that_may_hold_a_secret_is_refused_without_quoting_it(store, url):
    with pytest.raises(ProjectFileError, match="s3://BUCKET/PREFIX") as caught:
        store.configure(path=url)
    assert "s3cret" not in str(caught.value)


def test_a_path_gives_columns_and_keeps_equal_files_apart(store):
    text = "user,amount\nu1,1\n,\n"
    store.configure(rows="events")
    for name in ("arm=A/at=2026-03-01/a", "arm=A/at=2026-03-01/copy", "arm=B%20b/at=2026-03-01/a"):
        store.write(name, text)
    store.load().path("arm=B%20b/at=2026-03-01/a").unlink()
    store.write("arm=__HIVE_DEFAULT_PARTITION__/at=2026-03-02/a", text).load()
    assert store.column('("text:arm", day(time))') == [("A", 1), ("B b", 1), (None, 2)]
    assert store.set_aside() == [(3, "blank")] * 3
