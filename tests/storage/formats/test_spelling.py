import re
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from stores import HEADER

from liftwatch.storage.settings.consistency import enrolment_span

TIMES = {
    "2026-03-13 14:05:00": [
        "2026-03-13 14:05:00",
        "2026-03-13T14:05:00Z",
        "2026-03-13 14:05:00+00",
        "2026-03-13T09:05:00-05:00",
        "2026-03-13 19:35:00 +0530",
        "2026-03-13 14:05:00 UTC",
        "2026-03-13 15:05:00 +0100 CET",
        "2026-03-13 02:05:00 PM",
        "13.03.26, 14:05:00",
        "Fri, 13 Mar 2026 14:05:00 GMT",
        "Fri Mar 13 2026 15:05:00 GMT+0100 (Central European Time)",
        "20260313140500",
        "20260313T140500Z",
        "1773410700",
        "1773410700.0",
        "46094.586805556",
    ],
    "2026-03-13 14:05:00.25": [
        "2026-03-13T14:05:00.250Z",
        "2026-03-13 14:05:00.250000",
        "2026-03-13 14:05:00,25",
        "2026-03-13 19:05:00.250+05",
        "2026-03-13 14:05:00.25Z",
        "2026-03-13 02:05:00.250 PM",
        "1773410700.25",
        "1773410700250",
        "1773410700250000",
        "1773410700250000000",
    ],
    "2026-03-13 14:05": [
        "2026-03-13T14:05",
        "2026-03-13 15:05+01:00",
        "2026/3/13 14:05",
        "13/03/2026 14:05",
        "3/13/2026 2:05\u202fpm",
        "13-Mar-2026 14:05",
        "March 13th, 2026 at 2:05 p.m.",
        "202603131405",
    ],
    "2026-03-13 14": ["2026-03-13 14", "2026-03-13T15+01:00", "3/13/26 2 PM", "2026031314"],
    "2026-03-13 00:05": ["3/13/2026 12:05 AM"],
    "2026-03-13": ["2026-03-13", "2026-3-13", "13 Mar 2026", "Mar 13, 2026", "20260313", "46094"],
}
SPANS = {10: timedelta(days=1), 13: timedelta(hours=1), 16: timedelta(minutes=1)}
NO_TIMES = [
    *("", "soon", "infinity", "epoch", "0", "17", "1.77341E+12", "14:05", "2026-03", "26-03-13"),
    *("2026-02-30", "2026-13-01 10:00:00", "0001-01-01 00:00:00", "31/31/2026", "13 Foo 2026"),
    *("2026-03-13 25:00", "2026-03-13 14:", "2026-03-13 14:05:0", "2026-03-13 14:05:00 CST"),
]
NUMBERS = {
    1234.5: ["1234.5", "+1234.50", "1.2345E3", "1,234.5", "$1,234.50", "1.234,5 €", "1'234.5"],
    -1234.5: [
        "-$1,234.5",
        "$-1234.5",
        "−1234,5",
        "(1,234.50)",
        "($1234.5)",
        "1234.5-",
        "－１２３４．５",
    ],
    1234567: [
        "1,234,567",
        "1.234.567",
        "1 234 567",
        "12,34,567",
        "USD 1234567",
        "R$ 1\xa0234\xa0567",
    ],
    0.125: [".125", "0,125", "0.125"],
    1: ["TRUE", "yes", "Y", "t", "1", "１"],
    0: ["False", "no", "N", "0"],
    1e14: ["1e14"],
    None: ["", "NA", "n/a", "NULL", "None", "#N/A", "-", "\\N"],
}
NO_NUMBERS = [
    "NaN",
    "inf",
    "-Infinity",
    "1.1e14",
    "1e400",
    "5%",
    "SKU12",
    "1,2,3",
    "12 34",
    "$",
    "5k",
]


def table(times=None, amounts=None, delimiter=";"):
    values = [(time, 1) for time in times or []] + [("2026-03-01", x) for x in amounts or []]
    rows = [f'u{i};A;"{time}";"{amount}"\n' for i, (time, amount) in enumerate(values)]
    return (HEADER.replace(",", ";") + "".join(rows)).replace(";", delimiter)


def test_spellings_of_times(store):
    spelled = [(text, time) for time, texts in TIMES.items() for text in texts]
    store.write("a.csv", table([text for text, _ in spelled])).load()
    assert store.column("(time, day_end, fine)") == [
        (
            time := datetime.fromisoformat(iso),
            time + SPANS[len(iso)] - timedelta(microseconds=1) if len(iso) in SPANS else None,
            "." in iso,
        )
        for _, iso in spelled
    ]


def test_spellings_of_numbers(store):
    spelled = [(text, number) for number, texts in NUMBERS.items() for text in texts]
    store.write("a.csv", table(amounts=[text for text, _ in spelled])).load()
    assert store.numbers() == [number for _, number in spelled]


def test_what_is_no_time_or_number_is_set_aside(store):
    store.write("a.csv", table(NO_TIMES, NO_NUMBERS + ["1"] * 4000)).load()
    reasons = ["unreadable"] * len(NO_TIMES) + ["unreadable_value"] * len(NO_NUMBERS)
    assert store.set_aside() == list(enumerate(reasons, start=2))


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Kolkata"])
def test_a_zone_applies_only_to_times_without_an_offset(store, zone):
    def utc(*fields):
        local = datetime(*fields, tzinfo=ZoneInfo(zone))
        return local.replace(tzinfo=None) - local.utcoffset()

    times = ["2026-03-08", "2026-03-08 12:00:00", "2026-03-08T12:00:00Z", "1772971200"]
    store.configure(timezone=zone).write("a.csv", table(times)).load()
    noon = datetime(2026, 3, 8, 12)
    assert store.column("time") == [utc(2026, 3, 8), utc(2026, 3, 8, 12), noon, noon]
    assert store.column("day_end")[0] == utc(2026, 3, 9) - timedelta(microseconds=1)


@pytest.mark.parametrize(
    ("format", "text", "last"),
    [("%Y_%j %Hh", "2026_072 14h", "14:59:59"), ("%Y_%j %Hh%M", "2026_072 14h05", "14:05:59")],
)
def test_a_format_keeps_its_precision(store, format, text, last):
    store.configure(time_format=format).write("a.csv", table([text])).load()
    assert store.column("day_end::varchar") == [f"2026-03-13 {last}.999999"]


@pytest.mark.parametrize("zone", ["America/Vancouver", "America/Winnipeg", "Africa/Casablanca"])
def test_start_and_end_use_the_zone_data_of_the_events(store, zone):
    dates = [date(2026, 10, 25), date(2026, 11, 1), date(2026, 12, 1), date(2027, 2, 20)]
    store.configure(timezone=zone).write("a.csv", table(dates)).load(datetime(2028, 1, 1))
    one_day = [store.experiments[0].model_copy(update={"start": d, "end": d}) for d in dates]
    assert [enrolment_span(e, store.source) for e in one_day] == store.column("(time, day_end)")


def days(store):
    return store.column("strftime(time, '%b %-d')")


def test_day_and_month_are_settled_by_rows_then_files_then_the_setting(store):
    store.configure(rows="events").write("1.csv", table(["01/02/2026"]))
    assert '"01/02/2026"' in (problem := store.problem()) and "`time_format`" in problem
    store.write("2.csv", table(["03/02/2026", "13/02/2026"])).load()
    store.write("3.csv", table(["03/04/2026", "03/14/2026"])).load()
    assert days(store) == ["Feb 1", "Feb 3", "Feb 13", "Mar 4", "Mar 14"]
    assert "`time_format`" in store.write("4.csv", table(["05/01/2026"])).problem()
    store.withdraw("data/3.csv")
    store.configure(rows="events", time_format="%d/%m/%Y").load()
    assert days(store) == ["Feb 1", "Feb 3", "Feb 13", "Jan 5"]


def test_a_file_that_grows_to_settle_the_other_way_is_read_again(store):
    store.configure(rows="events").write("1.csv", table(["13/02/2026"]))
    assert days(store.write("2.csv", table(["01/02/2026"])).load()) == ["Feb 13", "Feb 1"]
    store.write("2.csv", table(["01/02/2026", "01/13/2026"])).load()
    assert days(store) == ["Feb 13", "Jan 2", "Jan 13"]


def test_time_format(store):
    store.configure(time_format="%y%m%d %Hh%M%z")
    store.write("a.csv", table(["260301 10h30+02", "2026-03-02"])).load()
    assert store.column("time") == [datetime(2026, 3, 1, 8, 30), datetime(2026, 3, 2)]


def test_the_decimal_mark_is_settled_by_rows_then_files_then_the_setting(store):
    store.configure(rows="events").write("1.csv", table(amounts=["1.234", "1,234"]))
    assert store.load().numbers() == [None, None]
    assert store.sql("select count(*) from set_aside where detail like '%`decimal` to%'") == [(2,)]
    store.write("2.csv", table(amounts=["2.345", "0,5"]))
    store.write("3.csv", table(amounts=["3.456"], delimiter=","))
    assert store.load().numbers() == [1234, 1.234, 2345, 0.5, 3.456]
    assert store.set_aside() == []
    assert store.configure(rows="events", decimal=",").load().numbers()[-1] == 3456
    assert store.configure(rows="events", decimal=".").load().numbers()[:3] == [1.234, 1234, 2.345]
    assert store.set_aside() == [(3, "unreadable_value")]
    store.configure(rows="events").load().withdraw("data/2.csv")
    assert store.load().numbers() == [None, None, 3.456]


def test_a_number_cut_short_settles_nothing(store):
    store.write("a.csv", "user;arm;at;amount\nu1;A;2026-03-01;1,234\nu2;A;2026-03-01;2,3")
    assert store.load().numbers() == [None, 2.3]


UUID = "0d056921-39d9-4955-a000-00000000001f"
PLACEHOLDERS = [
    "",
    "NULL",
    "None",
    "undefined",
    "(Not Set)",
    "\\N",
    "NaN",
    re.sub(r"\w", "0", UUID),
]
FLOATS = {
    "12345671.00": "12345671",
    "100.0": "100",
    "12,345,000": "12345000",
    "1.2345672E7": "12345672",
    "1.234567E7": "12345670",
    "1.234567300000000000e+07": "12345673",
    "1e+05": "100000",
}
REAL_IDS = ["007", "0", "1234e567", "12E3", "1.10", "1.25E1", "AbC", "a+b@x.org", "nullable"]


def test_ids(store):
    read = dict.fromkeys(PLACEHOLDERS) | FLOATS | {UUID.upper(): UUID} | {i: i for i in REAL_IDS}
    rows = "".join(f'"{id}","{id}",A,2026-03-01,1\n' for id in read)
    store.configure(id="event").write("a.csv", "event," + HEADER + rows).load()
    assert store.text("user") == store.text("event") == list(read.values())


@pytest.mark.parametrize(
    "id", ["1.23457E+15", "1.23457E15", "1.23457e+06", "1.2345678901234568E17"]
)
def test_an_id_that_has_lost_digits_is_unreadable(store, id):
    assert "as text" in store.write("a.csv", f"{HEADER}{id},A,2026-03-01,1\n").problem()


def test_ids_that_look_alike_share_a_key_and_rows_without_one_do_not(store):
    ids = ["007", "7", "AbC", "abc", "", "null"]
    rows = "".join(f"{id},A,2026-03-0{day},1\n" for day, id in enumerate(ids, start=1))
    keys = store.write("a.csv", HEADER + rows + ",,,\n").load().column("key")
    assert [keys.index(key) for key in keys] == [0, 0, 2, 2, 4, 5]
    assert store.set_aside() == [(8, "blank")]
