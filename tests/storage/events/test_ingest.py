import subprocess
import sys
from datetime import datetime
from hashlib import sha256

import pandas as pd
import polars as pl
import pytest
from stores import HEADER, TABLE, lines

from liftwatch.analysis.errors import UsageError
from liftwatch.storage.events import ingest, table
from liftwatch.storage.formats.staging import stage_table
from liftwatch.storage.settings.tables import Source

RUN = """
import sys, datetime, pathlib
from liftwatch.storage.store import open_store
from liftwatch.storage.events import ingest, rules
from liftwatch.storage.sources.files import Files
from liftwatch.storage.settings import project_file
folder = pathlib.Path(sys.argv[1])
settings = project_file.load_settings(folder)
opened = []
sys.addaudithook(lambda event, given: event == "open" and opened.append(str(given[0])))
with open_store(folder) as con:
    given = settings.sources["s"], [*settings.experiments.values()], datetime.datetime(2026, 6, 1)
    ingest.ingest(con, folder, [Files(con, folder, rules.Rules("s", *given), 9)])
assert not [path for path in opened if path.endswith(".csv")]
assert not {"numpy", "polars", "pyarrow"} & set(sys.modules)
"""


def test_a_source_without_files_has_its_table(store):
    store.configure(where={"Test Name": "x"}, id="event").load()
    named = '"text:user", "text:arm", "text:event", "text:test_name", "number:amount"'
    assert store.sql(f"select {named} from {TABLE}") == []
    assert store.sql("select source, batch, oldest from sources") == [("s", 0, 0)]


def test_a_run_with_nothing_new_reads_and_writes_nothing(store):
    store.write("a.csv", HEADER + lines(1)).write("b.csv", HEADER + lines(1)).load().close()
    file = store.folder / ".liftwatch" / "store.duckdb"
    before = file.read_bytes()
    subprocess.run([sys.executable, "-c", RUN, str(store.folder)], check=True)
    assert file.read_bytes() == before


def test_many_small_files_keep_their_ids_and_order(store):
    store.configure(time=None)
    for index in range(60):
        store.write(f"p-{index}", HEADER + lines(2 * index) + "bad\n" + lines(2 * index + 1))
    assert store.ingest() == ingest.Ingested(files=60, rows=180, problems=[])
    rows = store.sql(f'select file, "text:user" from {TABLE} order by file, line')
    assert rows == [(index // 2 + 1, f"u{index}") for index in range(120)]
    assert store.set_aside() == [(3, "unreadable")] * 60


def test_columns_may_come_and_go_between_files(store):
    store.write("1", "user,arm,at\nu1,A,2026-03-01\n")
    store.write("2", "Amount,at,new,arm,user\n5,2026-03-01,x,B,u2\n").load()
    assert (store.numbers(), store.text("new")) == ([None, 5], [None, "x"])
    assert store.sql("select columns from files order by id") == [
        (["user", "arm", "at"],),
        (["amount", "at", "new", "arm", "user"],),
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"unit": "usr"}, r'line 3: sources\.s\.unit: .*"usr"\. Did you mean "user"'),
        ({"metrics": {"m": {"type": "mean", "value": "amont"}}}, r'metrics\.m\.value: .*"amount"'),
        ({"where": {"ram": 1}}, r'experiments\.e\.where: .*Did you mean "arm"'),
        ({"time_format": "%Q"}, r"sources\.s\.time_format"),
        ({"encoding": "rot13"}, r"sources\.s\.encoding"),
    ],
)
def test_a_mistake_in_the_project_file_changes_nothing(store, settings, message):
    with pytest.raises(UsageError, match=message):
        store.write("a.csv", HEADER + lines(1)).configure(**settings).ingest()
    assert store.sql("from sources") == store.files() == []


def test_an_interrupted_load_leaves_everything_as_it_was(store, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    store.configure(on_rewrite="replace").write("a", HEADER + lines(1)).load()
    store.write("a", HEADER + lines(2)).write("b", HEADER + lines(3))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(table, "close_batch", interrupt)
        store.ingest()
    assert (store.users(), store.files()) == ([1], [("a", "loaded")])
    assert store.load().users() == [2, 3]


def test_a_frame_counts_once_whichever_library_holds_it(store):
    columns = {"user": [7, 8], "arm": ["A", "B"], "at": [datetime(2026, 3, 1, 10)] * 2}
    frame = pl.DataFrame(columns | {"amount": [1.234, None]})
    store.configure(path=None, unit=None)
    assert store.add(frame).rows == 2
    for same in (frame, frame.to_arrow(), frame.to_pandas().astype({"user": float})):
        assert store.add(same) == ingest.Ingested(0, 0, [])
    assert (store.text("user"), store.numbers()) == (["7", "8"], [1.234, None])

    odd = pl.DataFrame(
        {"arm": ["#", 'a"\r\n', ""], "at": "2026-03-01", "amount": [None, "1,5", "2"]}
    )
    store.con.sql("from odd").write_csv(str(store.folder / "odd.csv"))
    digest = stage_table(store.con, odd, "copied").digest  # as an earlier release stored it
    assert digest == sha256((store.folder / "odd.csv").read_text().encode()).hexdigest()[:32]

    store.add(pd.DataFrame(columns | {"amount": [2, "x"]}))
    assert store.set_aside() == [(2, "unreadable_value")]
    [problem] = store.add(frame.drop("at")).problems
    assert 'no column "at"' in problem
    with pytest.raises(UsageError, match="polars, pandas or Arrow"):
        store.add([1, 2])
    store.withdraw("frame 1")
    assert store.load().numbers() == [2, None]


@pytest.mark.drill
@pytest.mark.parametrize(
    ("name", "keys", "rows"),
    [
        ("adsmart.csv", {"unit": "auction_id", "time": "date"}, 8077),
        ("asos.csv", {"count": "count_c"}, None),
        ("campaign_control.csv", {"count": "# of website clicks", "time": "date"}, 29),
        ("campaign_test.csv", {"count": "# of website clicks", "time": "date"}, 30),
        ("cookie_cats.csv", {"unit": "userid"}, 90189),
        ("globox_activity.csv", {"unit": "uid", "time": "dt"}, None),
        ("globox_groups.csv", {"unit": "uid", "time": "join_dt"}, 48943),
        ("upworthy.csv", {"count": "impressions"}, None),
    ],
)
def test_public_data_is_read_as_polars_reads_it(store, datasets, name, keys, rows):
    store.source, store.experiments = Source(path=str(datasets / name), **keys), []
    separator = ";" if name.startswith("campaign") else ","
    expected = pl.read_csv(datasets / name, separator=separator, infer_schema=False)
    if name == "campaign_control.csv":
        expected = expected.drop_nulls()
    store.load()
    assert len(expected) == (rows or len(expected))
    for column in expected:
        assert store.text(column.name) == column.str.strip_chars().to_list()
