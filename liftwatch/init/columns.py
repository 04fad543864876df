"""Which columns of a table hold its ids, its time and its kinds of event."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from liftwatch.analysis.errors import UsageError
from liftwatch.init import names
from liftwatch.init.names import says, says_only, strength
from liftwatch.storage.inspection.profiling import Column, Profile

MOST_LABELS = 300
_FULL = 0.99
_YEAR = 365 * 86400
_RECENT = (40 * _YEAR, 100 * _YEAR)
_MEASURES = (names.MONEY, names.QUANTITY, names.COUNT, names.SLOWNESS, names.SCORE, "age year")


@dataclass(frozen=True)
class Chosen:
    """The columns that the user has named. Each holds in every table that has it."""

    units: Sequence[str] = ()
    arms: Sequence[str] = ()
    times: Sequence[str] = ()


def among(table: Profile, wanted: Iterable[str]) -> list[Column]:
    return list(filter(None, map(table.column, wanted)))


def best(columns: Iterable[Column], hints: str) -> Column | None:
    hinted = [column for column in columns if says(column.name, hints)]
    return max(hinted, key=lambda column: strength(column.name, hints), default=None)


def share(flags: pl.Series) -> float:
    """Of all rows, blank ones too."""
    return int(flags.sum()) / max(len(flags), 1)


def is_full(column: Column) -> bool:
    return share(column.values.is_not_null()) >= _FULL


def is_unique(column: Column) -> bool:
    return column.distinct == column.filled


def tally(values: pl.Series) -> dict[str, int]:
    """Rows by value, the commonest first."""
    counts = values.drop_nulls().alias("value").value_counts().rows()
    return dict(sorted(counts, key=lambda pair: (-pair[1], pair[0])))


def frame(**series: pl.Series | None) -> pl.DataFrame:
    """The rows in which none of those given is blank."""
    given = {name: each for name, each in series.items() if each is not None}
    return pl.DataFrame(given).drop_nulls()


def varying(values: pl.Series, within: pl.Series, part: pl.Series | None = None) -> float:
    """The share of the ids `within` that have several values, in any one `part` of the rows."""
    rows = frame(value=values, id=within, part=part)
    found = rows.group_by(pl.exclude("value")).agg(pl.col("value").n_unique() > 1)
    return share(found["value"])


def is_named_id(column: Column) -> bool:
    name = column.name
    if says(name, "of agent"):
        return False
    return says(name, names.ID) or says_only(name, names.PERSON, names.GROUP, names.SESSION)


def is_time(column: Column) -> bool:
    if column.kind == "time" or not column.times.count():
        return column.kind == "time"
    if is_named_id(column) or says(column.name, names.MONEY, names.SLOWNESS, "msec"):
        return False
    # An id of ten digits reads as a time too, but seldom as one of the last years.
    times = column.times
    is_long = (column.values.str.len_chars() >= 8).all()
    is_recent = times.is_between(*_RECENT).all() and 600 < (times.std() or 0) < _YEAR  # type: ignore[operator]
    return says(column.name, names.TIME, names.WRITTEN) or (is_long and is_recent)


def is_id(column: Column) -> bool:
    """Of a person, a group of people or an event; not of a product or a page."""
    if column.kind in ("flag", "json", "blank") or is_time(column):
        return False
    if says(column.name, names.THING) and not says(column.name, names.PERSON, names.GROUP):
        return False
    if is_named_id(column):
        return column.distinct > min(10, column.filled // 4)
    if column.distinct < max(min(50, column.filled / 2), 3) or says(column.name, names.FIXED):
        return False
    if column.kind == "text":
        return share(column.values.drop_nulls().str.contains(r"^[^\s/{\[]*[\d@]\S*$")) > 0.8
    is_spread = column.distinct >= 0.2 * column.filled and (column.numbers >= 0).all()
    return column.kind == "whole" and is_spread and not says(column.name, *_MEASURES)


def is_person(column: Column) -> bool:
    """By its name: an id of something that lasts, not of a session or an event."""
    passing = (names.SESSION, names.OCCASION, "order transaction")
    named = says(column.name, names.PERSON, names.GROUP) and not says(column.name, *passing)
    return named and is_named_id(column)


def is_label(column: Column) -> bool:
    is_few = column.kind in ("text", "whole", "flag") and 0 < column.distinct <= MOST_LABELS
    return is_few and not is_time(column)


def time_of(table: Profile, chosen: Chosen) -> Column | None:
    """When each row happened. A row with no time would be set aside, so it must be full."""
    for column in among(table, chosen.times):
        if share(column.times.is_not_null()) < 0.9:
            raise UsageError(f'"{column.name}" of {table.name} does not hold a time on every row.')
        return column

    def rank(column: Column) -> tuple[bool, bool, int]:
        is_finer_than_days = (column.times % 86400 != 0).any()
        late = says(column.name, names.WRITTEN, "received sent server")
        return not late, is_finer_than_days, strength(column.name, names.TIME)

    times = [c for c in table.columns if is_time(c) and is_full(c)]
    times = sorted((c for c in times if not says(c.name, names.NO_TIME)), key=rank, reverse=True)
    if times[1:] and rank(times[0]) == rank(times[1]) and _are_far_apart(*times[:2]):
        raise UsageError(
            f'either "{times[0].name}" or "{times[1].name}" may say when a row of {table.name} '
            "happened. Name the right one with --time."
        )
    return times[0] if times else None


def _are_far_apart(one: Column, other: Column) -> bool:
    return share((one.times - other.times).abs() > 3600) > 0.1


def event_of(table: Profile) -> Column | None:
    """In a log of several kinds of event, the column that tells them apart."""

    def rank(column: Column) -> tuple[bool, bool, int]:
        lists = (names.EXPOSURE, names.BUY, names.GOAL, names.ACTION, names.BAD, names.LOGIN)
        known = sum(says(kind, *lists) for kind in tally(column.values))
        is_named = says_only(column.name, names.EVENT, "name kind se") and known > 0
        mostly_known = known > 1 and 2 * known >= column.distinct
        return is_named or mostly_known, is_named and says(column.name, "event"), known

    others = (names.EXPERIMENT, names.ARM, names.STATUS, "page path url screen flag feature")
    columns = [c for c in table.columns if c.kind == "text" and c.distinct > 1 and is_label(c)]
    columns = [c for c in columns if not says(c.name, *others) and share(c.values.is_null()) < 0.9]
    return max((column for column in columns if rank(column)[0]), key=rank, default=None)


def event_id_of(table: Profile, taken: Iterable[Column | None]) -> tuple[Column | None, bool]:
    """The id of each row, and whether rows that share one are surely one event.

    An order's id may repeat for its line items or its refunds, which must not be merged unasked.
    """
    is_database, keys = "database" in table.origin, {c.key for c in taken if c}

    def is_own(column: Column) -> bool:
        # Numbers may start again in each file, but not in a table of a database.
        if says_only(column.name, names.ID):
            return is_database or column.kind == "text"
        if says(table.name, names.BAD):
            return says(column.name, names.BAD, names.EVENT_ID)
        return says(column.name, names.BAD, names.OCCASION, names.BUY, names.EXPOSURE)

    ids = [
        c
        for c in table.columns
        if c.key not in keys and is_named_id(c) and is_id(c) and is_full(c) and not is_person(c)
    ]
    ids = [c for c in ids if is_own(c) or says(c.name, names.BUY)]
    ids = [c for c in ids if not says(c.name, "row index", names.SESSION)]
    found = max(ids, key=lambda c: (says(c.name, names.BAD), is_own(c), c.distinct), default=None)
    if not found:
        return None, False
    is_retried = says(found.name, names.EVENT_ID) and found.distinct > 0.8 * found.filled
    rows = pl.DataFrame({column.key: column.texts for column in table.columns})
    is_whole_row = rows.n_unique() <= found.distinct + found.values.null_count()
    return found, is_own(found) and (is_retried or is_whole_row)
