import pytest

from liftwatch.storage.formats.limits import Refused
from liftwatch.storage.sources.databases.addresses import address_of


def test_variables_come_from_the_environment_and_then_from_the_project(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("DB_HOST=unused\nDB_PASSWORD='p@ss/w%41rd'\n")
    monkeypatch.setenv("DB_HOST", "db")
    address = address_of("postgresql://ann:${DB_PASSWORD}@${DB_HOST}/shop", tmp_path)
    assert address.url == "postgresql://ann:p%40ss%2Fw%2541rd@db/shop"
    assert (
        address.without_secrets(f"p@ss/w%41rd {address.url}") == "*** postgresql://ann:***@db/shop"
    )


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:{}@db/shop",
        "postgresql://ann:a@{}@db/shop",
        "postgresql://ann@db/shop?sslmode=require&password={}",
        "mssql+pyodbc:///?odbc_connect=SERVER%3Ddb%3BPWD%3D{}%3BUID%3Dann",
    ],
)
def test_a_password_is_no_part_of_what_identifies_a_database(url, tmp_path):
    one, other = (address_of(url.format(word), tmp_path) for word in ("hunter2", "swordfish"))
    assert one.identity == other.identity
    assert one.identity != address_of(url.format("x").replace("db", "db2"), tmp_path).identity
    assert "hunter2" not in one.without_secrets(one.url) + repr(one) + one.identity


@pytest.mark.parametrize(
    "url",
    ["postgresql://ann:hunter2/x@db/shop", "postgresql://a:b@hunter2?@db", "password=hunter2"],
)
def test_a_url_that_a_driver_would_misread_is_refused_unquoted(url, tmp_path):
    with pytest.raises(Refused) as refusal:
        address_of(url, tmp_path)
    assert "hunter2" not in str(refusal.value)


def test_three_slashes_name_a_file_in_the_project_and_four_any(tmp_path):
    assert address_of("duckdb:///a b/c.duckdb", tmp_path).file == tmp_path / "a b/c.duckdb"
    assert str(address_of("duckdb:////srv/a@b.duckdb", tmp_path).file) == "/srv/a@b.duckdb"
