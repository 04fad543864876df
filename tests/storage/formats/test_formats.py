import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.orc as pa_orc
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from stores import HEADER, lines

from liftwatch.storage.formats import json_arrays, limits, scanning

ROWS = [("7", "contrôle", "2026-03-01 10:00:00", "12.5"), ("8", "B", "2026-03-02 11:30:15", "3.0")]
CLEAN = HEADER + "".join(",".join(row) + "\n" for row in ROWS)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(sheets, corner=(0, 0)):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(corner[0] + index, corner[1], row)
    return buffer.getvalue()


def parquet(columns):
    buffer = io.BytesIO()
    pl.DataFrame(columns).write_parquet(buffer)
    return buffer.getvalue()


def each_line(text, change):
    return "".join(change(line) + "\n" for line in text.splitlines())


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "windows": lambda text: text.encode("cp1252"),
    "decomposed": lambda text: text.replace("ô", "o\u0302"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "mixed ends": lambda text: text.replace("\n", "\r\n", 2),
    "unended": lambda text: text.rstrip(),
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "pipes": lambda text: text.replace(",", "|"),
    "sep line": lambda text: "sep=~\n" + text.replace(",", "~"),
    "quoted": lambda text: each_line(text, lambda line: '"' + line.replace(",", '", "') + '"'),
    "padded": lambda text: each_line(text, lambda line: line.replace(",", "\t,\xa0") + " "),
    "title": lambda text: 'Export,,,,\n"two\nlines",2026\n\n' + text,
    "blank rows": lambda text: text.replace("\n", "\n\n,,,,\n  \n"),
    "header case": lambda text: text.replace("user,arm,at", " User ,ARM,At"),
    "reversed": lambda text: each_line(text, lambda line: ",".join(line.split(",")[::-1])),
    "index column": lambda text: "," + text.replace("\n", "\n0,", 2),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "header comma": lambda text: text.replace("\n", ",\n", 1),
    "gzip": lambda text: gzip.compress(text.encode()),
    "zip": lambda text: zipped({"a/x.csv": text, "README.txt": "hi", "__MACOSX/._x.csv": "?"}),
}


def test_text_as_people_save_it_gives_the_clean_rows(store):
    store.configure(rows="events")
    for index, (name, save) in enumerate(SAVED.items()):
        # A column of its own keeps each file from being a copy of the others.
        store.write(name, save(each_line(CLEAN, lambda line, i=index: f"{line},x{i}")))
    assert store.load().by_file() == dict.fromkeys(SAVED, ROWS)


def test_typed_files_give_the_same_text_as_csv(store):
    times = [datetime.fromisoformat(row[2]) for row in ROWS]
    columns = {"user": [7, 8], "arm": ["contrôle", "B"], "at": times, "amount": [12.5, 3]}
    columns["amount"][1] = 3.0
    table = [list(columns), *zip(*columns.values(), strict=True)]
    files = {
        "integers.parquet": parquet(columns),
        "floats.parquet": parquet(columns | {"user": [7.0, 8.0]}),
        "decimals.parquet": parquet(columns | {"user": [Decimal("7.00"), Decimal("8.00")]}),
        "bytes.parquet": parquet(columns | {"user": [b"7", b"8"]}),
        "zoned.parquet": parquet(columns | {"at": [time.replace(tzinfo=UTC) for time in times]}),
        "book.xlsx": workbook({"notes": [["by me"]], "data": [["Title"], [], *table]}, (1, 2)),
        "log": "".join(
            json.dumps(dict(zip(columns, row, strict=True)) | {"user": float(row[0])}, default=str)
            + "\n"
            for row in table[1:]
        ),
    }
    store.configure(rows="events")
    for name, content in files.items():
        store.write(name, content)
    assert store.load().by_file() == dict.fromkeys(files, ROWS)


def test_ids_and_arms_stay_text(store):
    ids = ["007", "7", "12345678901234567890123", "#1", "NA", "None", "1e3", "null", 'a"b']
    store.write("a.csv", HEADER + "".join(f"{id},{id},2026-03-01,NA\n" for id in ids)).load()
    assert store.text("arm") == ids
    assert store.text("user") == [None if id in ("NA", "None", "null") else id for id in ids]
    assert store.numbers() == [None] * len(ids)


def test_nested_fields_have_dotted_names(store):
    metrics = {"m": {"type": "revenue", "value": "order.total", "where": {"kind": 1}}}
    store.configure(unit="user.id", metrics=metrics, time=None)
    objects = [
        {"user": {"id": 12345678901234567890123}, "arm": "A", "order": None, "kind": "1.0"},
        {"User": {"ID": "x"}, "arm": "B", "order": {"total": 2.5, "items": [1]}, "kind": 1.0},
    ]
    store.write("1.jsonl", "".join(json.dumps(each) + "\n" for each in objects))
    store.write("2.jsonl", '{"user.id": "y", "a/b~": true}')
    store.write("3.parquet", parquet({"user": [{"id": 5}], "arm": ["A"], "order": [{"total": 1}]}))
    assert store.load().text("user.id") == ["12345678901234567890123", "x", "y", "5"]
    assert store.numbers("order.total") == [None, 2.5, None, 1]
    assert store.text("kind") == ["1.0", "1", None, None]
    assert store.text("a/b~") == [None, None, "true", None]
    [first, second, _] = [set(names) for (names,) in store.sql("select columns from files")]
    assert first == {"user.id", "arm", "kind", "order.total", "order.items"}
    assert second == {"user.id", "a/b~"}


def test_a_workbook_has_dates_errors_and_row_numbers(store):
    head = HEADER.strip().split(",")
    rows = [head, ["two\nlines", "A", date(2026, 3, 1), 1.234], ["u2", "A", date(2026, 3, 2), 1]]
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "dd/mm/yy"}) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(rows, start=2):
            sheet.write_row(index, 1, row)
        sheet.write_formula(4, 4, "=1/0", None, "#DIV/0!")
    store.configure(decimal=",").write("a.xlsx", buffer.getvalue()).load()
    assert store.column("day_end::varchar") == [f"2026-03-0{d} 23:59:59.999999" for d in (1, 2)]
    assert store.numbers() == [1.234, None]
    assert store.set_aside() == [(5, "unreadable_value")]


def test_two_sheets_with_the_columns_need_sheet(store):
    head = HEADER.strip().split(",")
    sheets = {
        name: [head, [f"u{n}", "A", "2026-03-01", 1]] for n, name in enumerate(["Jan", "Feb"])
    }
    assert "`sheet`" in store.write("a.xlsx", workbook(sheets)).problem()
    assert 'Did you mean "Feb"' in store.configure(sheet="Febr").problem()
    assert store.configure(sheet="feb").load().users() == [1]
    assert store.configure(sheet="Jan").load().users() == [0]


def test_an_encoding_is_found_past_a_long_ascii_start(store):
    text = HEADER + lines(*range(40_000)) + "é€,A,2026-03-01,1\n"
    store.configure(rows="events").write("a.csv", text.encode("cp1252"))
    store.write("b.csv", HEADER + "€,A,2026-03-01,1\n" * 30)
    assert store.load().text("user")[40_000:40_002] == ["é€", "€"]


def test_utf_8_files_may_stand_beside_those_in_the_encoding(store):
    text, where = "user,arm,at,amount,state\n{},A,2026-03-01,1,готов\n", {"state": "готов"}
    store.write("a.csv", text.format("u1")).write("b.csv", text.format("u2").encode("cp1251"))
    store.configure(where=where).load()
    assert store.sql("select path from files where is_western") == [("data/b.csv",)]
    assert store.configure(where=where, encoding="cp1251").load().text("state") == ["готов"] * 2


def test_int96_times_are_utc(store):
    at = [datetime(2026, 3, 1, 10)]
    rows = pl.DataFrame({"user": ["u1"], "arm": "A", "at": at, "amount": 1}).to_arrow()
    pq.write_table(rows, store.path("a"), use_deprecated_int96_timestamps=True)
    pq.write_table(rows, store.path("b"))
    assert store.configure(timezone="Asia/Tokyo").load().column("hour(time)") == [10, 1]


def test_a_1904_workbook_needs_its_dates_formatted(store):
    for name, at in {"dated.xlsx": date(2026, 3, 1), "bare.xlsx": 44620}.items():
        options = {"date_1904": True, "default_date_format": "dd/mm/yy"}
        with xlsxwriter.Workbook(store.path(name), options) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, HEADER.strip().split(","))
            sheet.write_row(1, 0, ["u1", "A", at, 44620])
    assert "bare.xlsx" in (problem := store.problem()) and "1904" in problem
    assert store.column("time") == [datetime(2026, 3, 1)]


def test_a_changed_encoding_or_delimiter_reads_the_files_again(store):
    store.write("a.csv", (HEADER + "Ян,A,2026-03-01,1\n").encode("cp1251"))
    store.write("b.csv", HEADER + lines(1)).load()
    store.append("a.csv", lines(2)).configure(encoding="cp1251", delimiter=",").load()
    assert store.text("user") == ["Ян", "u2", "u1"]
    assert store.sql("select run from files order by id") == [(2,), (1,)]
    assert len(store.configure(encoding="cp1251", delimiter=";").ingest().problems) == 2
    assert store.text("user") == ["Ян", "u2", "u1"]


def zstd(content):
    return pa.compress(content, "zstd", asbytes=True)


def orc(columns):
    pa_orc.write_table(pa.table(columns), buffer := pa.BufferOutputStream())
    return buffer.getvalue().to_pybytes()


@pytest.mark.parametrize("later", ["13/03/2026", "02.03.2026;13.03.2026", "03/13/2026"])
def test_dates_of_either_order_are_read_in_one_pass(store, monkeypatch, later):
    scans, texts = [], scanning.texts
    monkeypatch.setattr(scanning, "texts", lambda *given: scans.append(1) or texts(*given))
    dates = ["04/04/2026", "03/04/2026", *later.split(";")]
    store.write("a.csv", HEADER + "".join(f"u1,A,{date},1\n" for date in dates)).load()
    assert store.column("month(time)")[1] == (3 if later.startswith("03") else 4)
    assert len(scans) == 1


def test_every_packing_holds_the_same_file(store):
    text = (HEADER + lines(1, 2)).encode()
    store.write("a.zst", zstd(text[:30]) + zstd(text[30:])).write("b", bz2.compress(text))
    assert store.write("c", lzma.compress(text)).write("d", text).load().users() == [1, 2]
    assert [status for _, status in store.files()] == ["loaded", *["duplicate"] * 3]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_read_element_by_element_and_may_grow(store, indent):
    rows = [
        {"user": f"u{n}", "arm": "A", "at": "2026-03-01", "amount": n, "note": "é}, ]\n" * 150}
        for n in range(2000)
    ]
    store.write("a.json", "\ufeff" + json.dumps(rows[:-1], indent=indent, ensure_ascii=False))
    store.write("empty.json", "[ ]\n").load()
    grown = store.write("a.json", json.dumps(rows, indent=indent, ensure_ascii=False)).ingest()
    assert (grown.rows, grown.problems) == (1, [])
    assert store.numbers() == list(range(2000))
    assert set(store.text("note")) == {rows[0]["note"].strip()}


def test_an_array_is_the_same_wherever_a_chunk_ends():
    text = b'[ {"a": 1.50} ,\r\n 12, {"b": [1,\n2]}][]\n[{"c": "\xc3\xa9"}]\n'
    for cut in range(1, len(text)):
        found = b"".join(json_arrays.as_lines(iter([text[:cut], text[cut:]])))
        assert found.decode() == '{"a": 1.50}\n12\n{"b": [1, 2]}\n{"c": "é"}\n'


def test_an_unloads_manifest_is_skipped_beside_its_parts(store):
    query = "0d056921-39d9-4c5e-8a1b-0123456789ab"
    for name in ("orders_manifest", f"{query}-manifest.csv", f"{query}.csv.metadata"):
        store.write(name, "s3://b/0000_part_00\n")
    store.write("0000_part_00", "user|arm|at|amount\nu1|A|2026-03-01|1\n")
    assert store.write("shipping-manifest.csv", HEADER + lines(2)).load().users() == [1, 2]


def test_what_cannot_be_read_is_refused_by_name_and_the_rest_loads(store):
    whole = parquet({"user": list(map(str, range(9000))), "arm": "A", "at": "2026-03-01"})
    files = {
        "cut.json": ('[{"user": 1}, {"us', "cut short or damaged after 1 elements"),
        "no-comma.json": ('[{"user": 1} {"user": 2}]', "cut short or damaged"),
        "cut.zst": (zstd(CLEAN.encode())[:-5], "cut short"),
        "cut.bz2": (bz2.compress(CLEAN.encode())[:-9], "cut short"),
        "0000_part_00": ("u1|A|2026-03-01 10:00:00|5\n", "no header"),
        "data_0_0_0.csv.gz": (gzip.compress(b'"u1","A","2026-03-01",\\N\n'), "no header"),
        "athena.gz": (gzip.compress(b"u1\x01A\x012026-03-01\n"), "no header"),
        "redshift.json": ('{\n  "entries": [\n    {"url":"s3://b/0000_part_00"}]}', "a manifest"),
        "athena.csv": ("s3://b/unload/1.gz\ns3://b/unload/2.gz\n", "a manifest"),
        "bigquery": (b"Obj\x01\x04\x14avro.codec", "Avro"),
        "hive": (orc({"user": ["u1"]}), "ORC"),
        "pretty.json": ('{\n  "user": 1\n}', "JSON Lines"),
        "binary": (bytes(range(256)) * 9, "not"),
        "two.zip": (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "2 data files"),
        "twice.csv": ("user,arm,at,User\n1,A,2026-03-01,2\n", 'two columns named "user"'),
        "other.csv": ("usr,arm,at\n1,A,2026-03-01\n", 'Did you mean "usr"'),
        "bare-utf-16.csv": (HEADER.encode("utf-16-le"), "`encoding`"),
        "inside.parquet": (whole[:4] + bytes(500) + whole[504:], "damaged"),
        "empty.xlsx": (zipped({"xl/workbook.xml": "<"}), "damaged"),
        "long.csv": (HEADER + "x" * (limits.LINE_BYTES + 1) + "\n", "longer than 2 MB"),
        "wide.csv": (HEADER.strip() + "".join(f",c{i}" for i in range(999)) + "\n", "1,000 col"),
        "wide.jsonl": ("".join(f'{{"k{i}": 1}}\n' for i in range(1100)), "1,000 columns"),
        "sparse.xlsx": (workbook({"s": [["x"]]}, (1_000_000, 16_000)), "cells"),
    }
    for name, (content, _) in files.items():
        store.write(name, content)
    problems = store.write("good.csv", HEADER + lines(1)).ingest().problems
    found = dict(problem.removeprefix("data/").split(": ", 1) for problem in problems)
    assert found.keys() == files.keys()
    for name, (_, words) in files.items():
        assert words in found[name], name
    assert store.users() == [1]


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, lambda text: zipped({"a.csv": text}), lambda x: zipped({"xl/workbook.xml": x})],
)
def test_a_bomb_is_refused(store, monkeypatch, pack):
    monkeypatch.setattr(limits, "UNPACKED_FREE", limits.MB)
    assert (
        "unpacks to over" in store.write("a", pack(HEADER.encode() + b"\n" * 5_000_000)).problem()
    )


@pytest.mark.drill
@pytest.mark.parametrize("width", [1, 20, 50])
def test_a_file_of_several_buffers_loses_no_row(project, width):
    (project.folder / "seen").mkdir()
    with (project.folder / "seen/1.csv").open("w") as file:
        file.write("user,arm,more\n")
        file.writelines(f"{i},{'AB'[i % 2]},{'x' * width}\n" for i in range(1, 1_500_001))
    metrics = {"m": {"type": "conversion", "where": {"more": "y"}}}
    project.shop(seen={"time": None}, metrics=metrics, look_every=10**6).run_ok()
    assert project.rows("select units from experiments") == [(1_500_000,)]
