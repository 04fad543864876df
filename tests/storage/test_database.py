"""Format versions."""

import duckdb
import pytest

from liftwatch.storage import database, layout


@pytest.fixture
def stored(project):
    project.shop().enrol({"A": (1, 10), "B": (2, 10)})
    project.run_ok()
    return project


def test_a_newer_store_is_refused_untouched(stored):
    path = layout.store_file(stored.folder)
    with duckdb.connect(path) as con:
        con.execute("update format set version = version + 1").fetchall()
    before = path.read_bytes()
    result = stored.command("run")
    assert result.exit_code == 1 and "newer liftwatch" in result.stderr
    assert path.read_bytes() == before


def test_older_files_are_migrated_once_and_keep_their_rows(stored, tmp_path, monkeypatch):
    step = tmp_path / "999_later.sql"
    step.write_text("create table later (x integer);")
    released = database._migrations
    monkeypatch.setattr(database, "_migrations", lambda kind: [*released(kind), step])
    layout.results_file(stored.folder).unlink()
    for _ in range(2):
        assert stored.run_ok().updated == {}
    assert stored.final("bought") == {"A": (10, 1, 1), "B": (10, 2, 2)}
    with duckdb.connect(layout.store_file(stored.folder)) as con:
        assert con.execute("from later").fetchall() == []
