import polars as pl

from liftwatch.storage.sources.databases.sampling import list_tables, write_sample


def test_tables_and_views_are_listed_and_sampled(warehouse, store, tmp_path):
    warehouse.insert(1).insert(2).insert(3).run('create view "order" as select "user" from events')
    tables = list_tables(warehouse.url, store.folder)
    assert [table[:2] for table in tables] == [(None, "events"), (None, "order")]
    write_sample(warehouse.url, store.folder, tables[1].query, tmp_path / "sample", 2)
    assert pl.read_parquet(tmp_path / "sample").to_dicts() == [{"user": "u1"}, {"user": "u2"}]
