import gzip
from dataclasses import replace

import polars as pl
import pytest
import xlsxwriter

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.storage.inspection import catalogue
from liftwatch.storage.inspection.catalogue import Layout, read_catalogue

HEADER = "experiment,arm,units,converters\n"
CLEAN = HEADER + "café 1,a,24343,955\ncafé 1,b,24600,1139\n007,a,1000,50\n007,b,990,62\n"
COUNTS = {"café 1": ([24343, 24600], [955, 1139]), "007": ([1000, 990], [50, 62])}
GROUPED = CLEAN.replace(",", ";").replace("24", "24.").replace("1139", "1.139")


def counts(path, **options):
    found = read_catalogue(path, **options)
    return {each.name: (each.totals.n.tolist(), each.totals.converters.tolist()) for each in found}


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "past.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        gzip.compress(CLEAN.encode()),
        "Past tests,,,\n\n" + CLEAN.replace(HEADER, "Experiment , ARM,Units,Converters\n,,,\n"),
        CLEAN.replace("café 1", "café\u00a01", 1) + "Total,,50933,2206\n",
        CLEAN.replace("24343", '"24,343"').replace("955", "955.0"),
        GROUPED,
        HEADER + "".join(sorted(CLEAN.splitlines(True)[1:], key=lambda row: row.split(",")[1])),
    ],
    ids=[
        *("clean", "unended", "windows", "utf-16", "gzip", "title", "total"),
        *("thousands", "european", "sorted by arm"),
    ],
)
def test_a_catalogue_as_people_save_it(save, content):
    assert counts(save(content)) == COUNTS


def test_other_formats(tmp_path):
    frame = pl.read_csv(CLEAN.encode(), schema_overrides={"experiment": pl.String})
    frame.write_parquet(tmp_path / "past.parquet")
    frame.write_ndjson(tmp_path / "past.jsonl")
    with xlsxwriter.Workbook(tmp_path / "past.xlsx") as book:
        frame[:2].write_excel(book, "draft")
        frame.write_excel(book, "final")
    assert counts(tmp_path / "past.parquet") == counts(tmp_path / "past.jsonl") == COUNTS
    assert counts(tmp_path / "past.xlsx", sheet="final") == COUNTS
    with pytest.raises(LiftwatchError, match="Name one with --sheet"):
        counts(tmp_path / "past.xlsx")


def test_round_thousands_are_not_read_as_decimals(save):
    path = save("experiment;arm;units;converters\na;a;10.000;5\na;b;10.000;7\n")
    assert counts(path) == {"a": ([10_000, 10_000], [5, 7])}


def test_the_planned_split_is_optional_and_in_any_scale(save):
    splits = {"a": ("90%", "10 %"), "b": ("0,9", "0,1"), "c": ("9", "1"), "d": ("", "n/a")}
    rows = [f"{name};{i};100;5;{part}\n" for name in splits for i, part in enumerate(splits[name])]
    *planned, unplanned = read_catalogue(
        save("experiment;arm;units;converters;split\n" + "".join(rows))
    )
    assert [each.shares for each in planned] == [pytest.approx([0.9, 0.1])] * 3
    assert unplanned.shares is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", 'no column "experiment"'),
        (HEADER, "no rows"),
        (CLEAN.replace("units", "visitors"), 'no column "units".*--units.*visitors'),
        (CLEAN + "\nx,a,10,11\n", "line 7, units is '10' and converters is '11'"),
        (CLEAN + "x,a,100,0.05\n", "line 6.*whole numbers"),
        (CLEAN + "x,a,100,-1\n", "line 6.*whole numbers"),
        (CLEAN + "x,a,,1", "line 6, units is blank"),
        (GROUPED + "x;a;nan;1\n", "line 6, units is 'nan'"),
        (CLEAN + "x,a,1,000,50\n", "line 6 does not have the header's 4 fields"),
        (CLEAN + ",c,100,5\n", "line 6 has no experiment"),
        (CLEAN + "007,,1990,112\n", "line 6 has no arm"),
        (CLEAN + "007,a,2000,90\n", "lines 4 and 6 are both arm 'a' of '007'"),
        (HEADER + "x,a,100.000,5.000\nx,b,100.000,7.000\n", "thousands separator"),
        (HEADER + "".join(f"x,{arm},10,1\n" for arm in range(51)), "over 50 arms"),
        (HEADER.replace("\n", ",split\n") + "x,a,9,1,50\nx,b,9,1,\n", "line 3, split is blank"),
        ('{"experiment": "x", "arm": 0, "units": 9, "converters": 1}\n{"exp\n', "line 2.*JSON"),
        (b"PAR1 cut short", "damaged Parquet"),
    ],
    ids=lambda value: f"{value!s:.20}",
)
def test_a_fault_is_named_with_its_place(save, content, message):
    with pytest.raises(LiftwatchError, match=rf"past\.csv: .*{message}"):
        read_catalogue(save(content))


def test_too_many_rows_are_refused(save, monkeypatch):
    monkeypatch.setattr(catalogue, "MAX_ROWS", 3)
    with pytest.raises(LiftwatchError, match="over 3 rows"):
        read_catalogue(save(CLEAN))


def test_columns_of_any_name(save):
    path = save(CLEAN.replace(HEADER, "Test Name,cell,views,clicks\n"))
    assert counts(path, layout=Layout("test name", "cell", ["views"], ["clicks"])) == COUNTS


WIDE = """test,variant,metric,day,n_c,n_t,rate_c,rate_t
x,1,bought,10,1000,990,0.05,0.1
x,2,bought,10,1000,1010,0.05,10%
x,1,bought,9,500,400,0.5,0.5
x,1,spent,10,1000,990,31.5,30.2
y,1,bought,2,300,200,0.3333333,0
"""
SIDE_BY_SIDE = Layout(
    "test", "variant", ["n_c", "n_t"], ["rate_c", "rate_t"], True, (), "day", {"metric": "bought"}
)


def test_running_rates_side_by_side_share_their_control(save):
    found = counts(save(WIDE), layout=SIDE_BY_SIDE)
    assert found == {"x": ([1000, 990, 1010], [50, 99, 101]), "y": ([300, 200], [100, 0])}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"where": {}}, "line 5.*the rate is '31.5'.*--where"),
        ({"where": {"metric": "sold"}}, "no rows that pass --where"),
        ({"time": None}, "lines 2 and 4 are both.*--time"),
        ({"time": "metric"}, "line 2, metric is neither a number nor a date"),
        ({"arm": None}, "lines 2 and 3 are both arm 'n_t'"),
    ],
)
def test_a_layout_that_does_not_fit_names_the_option(save, change, message):
    with pytest.raises(LiftwatchError, match=message):
        counts(save(WIDE), layout=replace(SIDE_BY_SIDE, **change))
