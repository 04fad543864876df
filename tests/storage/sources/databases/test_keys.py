import pytest

from liftwatch.storage.settings.project_file import validate

QUERY = {"database": "duckdb:///a", "query": "from a"}


@pytest.mark.parametrize(
    ("source", "key", "words"),
    [
        (QUERY | {"path": "a"}, "path", "either `path` or `database`"),
        ({"database": "duckdb:///a"}, "database", "add the `query`"),
        (QUERY | {"database": ""}, "database", "write a URL"),
        ({"path": "a", "query": "from a"}, "query", "for a database"),
        (QUERY | {"cursor": "at"}, "cursor", "name the `id`"),
        (QUERY | {"cursor": "At", "id": "id", "ignore": ["at"]}, "cursor", "in `ignore`"),
        (QUERY | {"lookback": "1d"}, "lookback", "name the `cursor`"),
        (QUERY | {"on_rewrite": "add"}, "on_rewrite", "for files"),
    ],
)
def test_keys_that_do_not_go_together(source, key, words):
    _, [(place, text)] = validate({"sources": {"s": source}})
    assert place == ("sources", "s", key) and words in text
