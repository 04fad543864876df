"""`init`, then `check` and `run`, with no edit."""

import shutil
import tomllib

import duckdb
import exports
import pyarrow as pa
import pytest
from deltalake import write_deltalake
from servers.postgres import PASSWORD
from warehouses import InPostgres

pytestmark = pytest.mark.drill


@pytest.fixture(autouse=True)
def _in_the_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def init_and_run(project, *given):
    for command in (["init", *given], ["check"]):
        result = project.command(*command)
        assert result.exit_code == 0, result.output
    project.run_ok()


def counted(project):
    """The units and the converters of the primary metric, the control first."""
    [(experiment, control, metric)] = project.rows(
        "select experiment, control, primary_metric from experiments"
    )
    arms = project.final(metric, experiment)
    return [arms[arm][:2] for arm in sorted(arms, key=lambda arm: arm != control)]


def sources(project):
    return tomllib.loads((project.folder / "liftwatch.toml").read_text())["sources"]


@pytest.mark.parametrize(
    ("files", "totals"),
    [
        (["cookie_cats.csv"], [(44700, 20034), (45489, 20119)]),
        (["globox_activity.csv", "globox_groups.csv"], [(24343, 955), (24600, 1139)]),
        (["adsmart.csv"], [(4071, 264), (4006, 308)]),
        (["campaign_test.csv", "campaign_control.csv"], [(154303, 15161), (180970, 15637)]),
    ],
)
def test_public_data(project, datasets, files, totals):
    for name in files:
        shutil.copy(datasets / name, project.folder)
    init_and_run(project, *files)
    assert counted(project) == totals


@pytest.mark.parametrize("shape", exports.SHAPES)
def test_each_kind_of_export_gives_the_true_counts(project, shape):
    exports.save(project.folder, shape())
    init_and_run(project, *sorted(path.name for path in project.folder.iterdir()))
    assert counted(project) == exports.TRUTH


def test_a_database_is_read_by_a_cursor_where_it_has_one(project):
    exports.save(project.folder, exports.shop())
    with duckdb.connect(project.folder / "my shop.duckdb") as con:
        con.execute("""
            create table "Seen Arms" as from 'seen.csv';
            create schema sales;
            create table sales.orders as select *, ts as updated_at from 'orders.csv';
            create table products as select range as product_id, 5 as price from range(99);
            create table nothing (x int)
        """)
    init_and_run(project, "my shop.duckdb")
    assert counted(project) == exports.TRUTH
    cursors = {
        name: (keys.get("cursor"), keys.get("id")) for name, keys in sources(project).items()
    }
    assert cursors == {"seen_arms": (None, None), "orders": ("updated_at", "order_id")}


def test_a_password_stays_out_of_the_draft(project, postgres, monkeypatch):
    database = InPostgres(postgres)
    rows = ", ".join(f"('{p.user}', '{p.arm}', {p.spent > 0})" for p in exports.PEOPLE)
    database.run(f"create table results (user_id, variant, converted) as values {rows}")
    misspelled = project.command("init", database.url, "--table", "result").stderr
    assert 'Did you mean "results"?' in misspelled
    said = project.command("init", database.url, "--table", "results").output
    assert "set WAREHOUSE_URL" in said
    assert PASSWORD not in said + (project.folder / "liftwatch.toml").read_text()
    monkeypatch.setenv("WAREHOUSE_URL", database.url)
    project.run_ok()
    assert counted(project) == exports.TRUTH


def test_a_bucket_and_a_delta_table(project, bucket, tmp_path):
    files = exports.folder_per_arm()
    write_deltalake("orders", pa.Table.from_pylist(files.pop("orders.csv")))
    exports.save(tmp_path, files)
    bucket.mirror(tmp_path / "seen", "seen")
    init_and_run(project, bucket.url, "orders")
    assert counted(project) == exports.TRUTH
    assert sources(project)["seen"]["path"] == bucket.url


def test_nothing_is_written_in_doubt_or_overwritten(project):
    assert "nope.csv: there is no such file" in project.command("init", "nope.csv").stderr
    project.write("a.csv", "user,x,bought", [(i, i % 2, int(i % 3 == 0)) for i in range(20)])
    result = project.command("init", "a.csv")
    assert result.exit_code == 2 and not (project.folder / "liftwatch.toml").exists()
    assert project.command("init", "a.csv", "--arm", "x").exit_code == 0
    assert "exists already" in project.command("init", "a.csv", "--arm", "bought").stderr
    assert sources(project)["a"]["arm"] == "x"
