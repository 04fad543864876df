"""The published file, and queries on it."""

import csv
import json
import shutil
import stat
from datetime import timedelta
from pathlib import Path

import duckdb
import pytest
from projects import Sandbox

from liftwatch import Project
from liftwatch.storage import database, layout

ESTIMATES = [
    f"{method}_{quantity}"
    for method in ("naive", "conjugate", "shrunk")
    for quantity in ("lift", "low", "high", "diff", "diff_low", "diff_high")
] + ["p_value", "conjugate_prob", "conjugate_risk", "shrunk_prob", "shrunk_risk"]
KEYS = ["experiment", "metric", "look", "arm"]
PROMISED = {
    "looks": [
        "experiment",
        "look",
        "closed",
        "as_of",
        "units",
        "verdict",
        "verdict_arm",
        "reason",
        "srm_p",
    ],
    "arms": [*KEYS, "closed", "n", "converters", "total", "mean", "prob_best", "regret"],
    "trajectory": [*KEYS, "closed", "as_of", "units", *ESTIMATES],
    "latest": [*KEYS, "closed", "as_of", "units", "verdict", *ESTIMATES],
    "history": [*KEYS, "run", "fingerprint", "closed", "as_of", "units", "verdict", *ESTIMATES],
    "alerts": ["id", "experiment", "kind", "arm", "look", "raised_at", "message", "evidence"],
    **{view: [] for view in ("deliveries", "runs", "files", "health")},
}


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    project = Sandbox(tmp_path_factory.mktemp("it's [a] project"))
    project.shop(arms=["A", "=1+1"], look_every=100).enrol({"A": (0, 100), "=1+1": (9, 100)})
    project.run_ok()
    return project


def test_any_client_finds_the_views_with_their_comments(published):
    with duckdb.connect(layout.results_file(published.folder), read_only=True) as con:
        views = dict(
            con.execute(
                "select view_name, comment from duckdb_views() where not internal"
            ).fetchall()
        )
        columns = con.execute(
            "select table_name, column_name, comment from duckdb_columns() "
            "where schema_name = 'main' and not internal"
        ).fetchall()
    assert all(views.values()) and all(comment for *_, comment in columns)
    promised = {(view, column) for view, names in PROMISED.items() for column in names}
    assert set(PROMISED) <= set(views) and promised <= {tuple(row[:2]) for row in columns}


def test_the_history_has_every_column_of_latest(published):
    assert set(published.sql("from latest").columns) < set(published.sql("from history").columns)


@pytest.fixture
def with_new_rows(published, tmp_path):
    project = Sandbox(shutil.copytree(published.folder, tmp_path / "project"))
    project.seen(("new", "A", "2026-03-11"), name="2")
    return project


def test_a_column_that_a_migration_adds_is_published(with_new_rows, tmp_path, monkeypatch):
    step, known = tmp_path / "999_later.sql", database._migrations
    step.write_text("alter table trajectory add column later double default 7;")
    monkeypatch.setattr(
        database, "_migrations", lambda kind: known(kind) + [step] * (kind == "store")
    )
    with_new_rows.run_ok()
    assert with_new_rows.rows("select distinct units, later from latest") == [(201, 7)]
    assert with_new_rows.rows("select distinct units from history order by 1") == [(200,), (201,)]


def test_no_read_only_file_is_replaced_or_deleted_as_windows_refuses_that(
    with_new_rows, monkeypatch
):
    def is_writable(path):
        return not Path(path).exists() or Path(path).stat().st_mode & stat.S_IWUSR

    def refusing(act):
        def guarded(*paths, **options):
            if not is_writable(paths[-1]):
                raise PermissionError(paths[-1])
            return act(*paths, **options)

        return guarded

    results = layout.results_file(with_new_rows.folder)
    shutil.copy(results, results.with_name(".results.duckdb.new"))  # as a kill may leave it
    for name in ("replace", "unlink"):
        monkeypatch.setattr(Path, name, refusing(getattr(Path, name)))
    with_new_rows.run_ok()
    assert with_new_rows.rows("select units from experiments") == [(201,)]
    assert not is_writable(results)


def test_what_is_undefined_is_null(published):
    assert published.rows("select distinct naive_lift from trajectory") == [(None,)]


@pytest.mark.parametrize(
    "query",
    [
        "create table t as select 1",
        "select 1; delete from stored.looks",
        "copy (select 1) to '{folder}/results.duckdb'",
        "copy (pivot arms on arm using max(n)) to '{folder}/out.csv'",
        "from read_csv('{folder}/seen/1.csv')",
        "attach '{folder}/.liftwatch/store.duckdb'",
        "set enable_external_access = true",
        "from nothing",
        "",
    ],
)
def test_a_query_can_neither_write_nor_read_elsewhere(published, query):
    folder = str(published.folder).replace("'", "''")
    result = published.command("sql", query.format(folder=folder))
    assert (result.exit_code, result.stdout) == (2, "")
    assert published.rows("select count(*) from looks") == [(3,)]


def test_formats(published):
    query = """select arm, sum(n) as n, -1.5 as x, null as y
        from arms where look = 3 and metric = 'bought' group by arm order by arm;"""
    printed = {
        form: published.command("sql", query, "--format", form).stdout
        for form in ("json", "csv", "table")
    }
    assert json.loads(printed["json"])[0] == {"arm": "=1+1", "n": 100, "x": -1.5, "y": None}
    assert list(csv.reader(printed["csv"].splitlines()))[1] == ["'=1+1", "100", "-1.5", ""]
    assert printed["table"].splitlines()[2].split() == ["=1+1", "100", "-1.5"]
    assert published.rows("select interval 90 minutes") == [(timedelta(hours=1.5),)]
    assert Project(published.folder).sql(query)["n"].dtype.is_integer()
    assert published.rows(
        "pivot (from arms where look = 3) on metric using max(n) group by arm order by arm;"
    )[1] == ("A", 100, 100)
