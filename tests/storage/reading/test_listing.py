import os

import pytest

from liftwatch.storage.reading.listing import find_files, natural_order

DATA = ["d/a[1].csv", "d/it's *.csv", "d/part-2", "d/part-10", "d/sub/x.csv.gz"]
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
        (["d/*.csv"], DATA[:2]),
        (["d/a[1].csv"], DATA[:1]),
        (["d/x.csv.tmp"], ["d/x.csv.tmp"]),
        (["nothing/*", ".liftwatch/*"], []),
    ],
)
def test_files_in_natural_order(tmp_path, patterns, expected):
    for name in DATA + OTHERS:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "d" / "dangling.csv").symlink_to("gone")
    os.mkfifo(tmp_path / "d" / "pipe")
    found = sorted(find_files(tmp_path, patterns), key=natural_order)
    assert [file.name for file in found] == expected


def test_a_file_beside_the_project_is_named_as_it_was_given(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "a.csv").touch()
    for pattern in ("../a.csv", str(tmp_path / "a.csv")):
        assert [file.name for file in find_files(tmp_path / "project", [pattern])] == [pattern]
