"""SQL that reads a source's time column. The spellings themselves are in times.sql."""

import re
from datetime import datetime
from functools import cache

import duckdb

from liftwatch.analysis.errors import UsageError
from liftwatch.storage.database import literal, memory_database, scalar
from liftwatch.storage.settings.tables import Source

# Plain spellings that can be rebuilt letter for letter from the time, so that their text need not
# be stored. The store keeps a form's index: only ever append.
_FORMS = [
    (separator, fraction, zone)
    for zone in ("", "Z", "+00", "+00:00")
    for fraction in ("", ".%g", ".%f")
    for separator in " T"
]
_DIGITS = {"": "", ".%g": ".ddd", ".%f": ".dddddd"}


def form_of(text: str, source: Source) -> str:
    """The index of the plain form that `text` has, else NULL."""
    if format_of(source):
        return "null::utinyint"
    by_length: dict[int, list[str]] = {}
    for index, (separator, fraction, zone) in enumerate(_FORMS):
        if zone or source.timezone == "UTC":
            mask = f"????-??-??{separator}??:??:?d{_DIGITS[fraction]}{zone}"
            test = f"when {text} glob '{mask.replace('d', '[0-9]')}' then {index}::utinyint"
            by_length.setdefault(len(mask), []).append(test)
    cases = [
        f"when {length} then case {' '.join(tests)} end" for length, tests in by_length.items()
    ]
    return f"case strlen({text}) {' '.join(cases)} end"


def has_fraction(form: str) -> str:
    return f"{form} % 6 >= 2"


def rebuilt_text(time: str, form: str) -> str:
    cases = [
        f"when {index} then strftime({time}, '%Y-%m-%d{separator}%H:%M:%S{fraction}{zone}')"
        for index, (separator, fraction, zone) in enumerate(_FORMS)
    ]
    return f"case {form} {' '.join(cases)} end"


def format_of(source: Source) -> str | None:
    return None if source.time_format == "%s" else source.time_format  # epochs need no format


def day_first_by_format(source: Source) -> bool | None:
    order = re.match(r"[^%]*(?:%[aA][^%]*)?%-?([dm])[^%]*%-?[dm]", source.time_format or "")
    return order[1] == "d" if order else None


def as_iso(text: str, source: Source, day_first: str) -> str:
    """`text` respelled as ISO 8601, else NULL."""
    usual = f"iso_time({text}, {day_first}, {day_first_by_format(source) is not None})"
    return f"coalesce({_by_format(text, source)}, {usual})"


def clue(text: str, source: Source) -> str:
    """What `text` says about the order of day and month."""
    return f"if({_by_format(text, source)} is null, time_clue({text}), null)"


def instant(iso: str, source: Source) -> str:
    """In UTC. The cast to timestamp drops an offset, and the one to timestamptz is slow."""
    full = f"if(contains({iso}, '_'), replace({iso}, '_', '0'), {iso})"
    return f"""if(
        strlen({iso}) > 19 and regexp_matches({iso}, '(Z|[+-]\\d\\d(:?\\d\\d)?)$'),
        make_timestamp(epoch_us(try_cast({full} as timestamptz))),
        {_in_utc(f"try_cast({full} as timestamp)", source.timezone)})"""


def day_end(iso: str, instant: str, source: Source) -> str:
    """The last instant of a date, or of a time written to the hour or the minute; else NULL."""
    next_day = _in_utc(f"(try_cast({iso} as date) + 1)::timestamp", source.timezone)
    return f"""case
        when strlen({iso}) = 10 then {next_day}
        when contains({iso}, ':__:__') then {instant} + interval 1 hour
        when contains({iso}, ':__') then {instant} + interval 1 minute
    end - interval 1 microsecond"""


def is_plausible(time: str) -> str:
    """Anything earlier is a placeholder or a misread year."""
    return f"({time} >= timestamp '1900-01-01')"


@cache
def utc_of(local: datetime, zone: str) -> datetime:
    """By DuckDB's zone data, as for the events. The system's may be of another age."""
    if zone == "UTC":
        return local
    with memory_database("") as con:
        try:
            utc: datetime = scalar(con, f"select {_in_utc(f'timestamp {literal(local)}', zone)}")
        except duckdb.NotImplementedException:
            raise UsageError(f'"{zone}" is no known time zone; name one as "Asia/Tokyo".') from None
    return utc


def _in_utc(local: str, zone: str) -> str:
    if zone == "UTC":
        return local
    return f"make_timestamp(epoch_us(timezone({literal(zone)}, {local})))"


def _by_format(text: str, source: Source) -> str:
    if not (wanted := format_of(source)):
        return "null::varchar"
    codes = set(re.findall(r"%-?(.)", wanted))
    iso = "%Y-%m-%d"
    if codes & set("HIcXT"):
        iso += " %H:%M" if codes & set("McXT") else " %H:__"
        iso += ":%S" if codes & set("ScXT") else ":__"
        iso += ".%f" * bool(codes & set("fgn")) + "Z" * bool(codes & set("zZ"))
    parsed = f"try_strptime({text}, {literal(wanted)})::timestamp"
    return f"if({is_plausible(parsed)}, strftime({parsed}, '{iso}'), null)"
