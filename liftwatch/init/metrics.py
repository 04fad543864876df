"""The metrics that a table of events can give, and whether it holds outcomes at all."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum, auto

import polars as pl

from liftwatch.analysis import wording
from liftwatch.init import names
from liftwatch.init.columns import (
    best,
    event_of,
    frame,
    is_full,
    is_id,
    is_label,
    is_named_id,
    is_person,
    is_time,
    is_unique,
    share,
    tally,
)
from liftwatch.init.exposures import Exposures
from liftwatch.init.names import says, says_only, slug
from liftwatch.init.personal import is_personal
from liftwatch.storage.inspection.profiling import Column, Profile

CAP = "p99.9"
_NO_OUTCOMES = (names.EXPOSURE, names.LOGIN, names.NEGATION, "user_engagement")
_USUALLY_UNPAID = ("cancelled", "canceled", "failed", "refunded")
_YES = ("ja", "oui", "si", "sí", "sim", "да", "是", "はい")


class Rank(IntEnum):
    """The first metric in this order decides."""

    BUY = auto()
    GOAL = auto()
    ACTION = auto()
    MONEY = auto()
    UNKNOWN = auto()
    """Nothing says that it is an outcome, so it is drafted only for want of another."""
    MEASURE = auto()
    BAD = auto()


@dataclass(frozen=True)
class Metric:
    name: str
    rank: Rank
    table: Profile
    keys: dict[str, object]
    rows: pl.Series
    """The rows that count."""
    note: str | None = None


def _rank(name: str) -> Rank | None:
    lists = {Rank.BAD: names.BAD, Rank.BUY: names.BUY, Rank.GOAL: names.GOAL}
    found = (rank for rank, own in (lists | {Rank.ACTION: names.ACTION}).items() if says(name, own))
    # "order_viewed" and "purchase_started" are steps on the way.
    rank, is_step = next(found, None), says(name, "view* start* begin* click* initiat*")
    if says(name, names.NEGATION):
        return None
    return Rank.ACTION if is_step and rank in (Rank.BUY, Rank.GOAL) else rank


def own_metrics(seen: Exposures) -> list[Metric]:
    """Those in the table of the exposures."""
    table, taken = seen.table, [seen.unit, seen.arm, seen.time, seen.experiment]
    columns = [column for column in table.columns if column not in taken]
    if (event := event_of(table)) and event in columns:
        units = seen.unit.ids if seen.unit else pl.int_range(table.rows, eager=True)
        exposed = units.filter(seen.rows).n_unique()
        found = list(_of_events(table, event, units, exposed, seen.where.get(event.name)))
        columns.remove(event)
        return found if seen.where and found else [*found, *_of_columns(table, columns, units)]
    found = list(_of_columns(table, columns, seen.unit.ids if seen.unit else None))
    # Exports tend to end with their outcomes.
    unknown = [metric for metric in reversed(found) if metric.rank is Rank.UNKNOWN]
    found = [metric for metric in found if metric.rank is not Rank.UNKNOWN] + unknown
    return found or list(_of_any_number(table, columns))


def other_metrics(
    table: Profile, unit: Column, units: pl.Series, time: Column | None, seen: Exposures
) -> list[Metric] | str:
    """Those of another table, whose rows belong to `units`; or else what it seems to hold."""
    assert seen.unit
    exposed = seen.unit.ids.filter(seen.rows).n_unique()
    if event := event_of(table):
        found = list(_of_events(table, event, units, exposed, None))
        if found or not _rank(table.name):
            return found or "no kind of event that looks like an outcome"
    if _share_before(units, time, seen) > 0.9 and not table.is_sample:
        return "attributes of the units, or events from before the experiment"
    columns = [c for c in table.columns if c is not unit and c is not time]
    reach = units.drop_nulls().n_unique() / exposed
    rank, amount = _subject(table, columns), _amount(columns)
    of_columns = list(_of_columns(table, columns, unit.ids))
    named = [metric for metric in of_columns if metric.rank is not Rank.UNKNOWN]
    might_be_list = is_unique(unit) and not rank

    if might_be_list and _describes(table, columns, bool(amount and time and reach <= 0.8)):
        # A table of results may describe its units too.
        is_results = any(c.kind == "flag" and says(c.name, names.CONVERTED) for c in columns)
        return named if is_results else "attributes of the units"
    if not (rank or amount) and _holds_logins(table, columns):
        return [m for m in named if m.rank in (Rank.BUY, Rank.MEASURE)] or "logins or links"

    # Where rows are written whatever the outcome, a column says what it was.
    has_flag = any(m.rank <= Rank.GOAL and m.keys["type"] == "conversion" for m in of_columns)
    is_always_paid = rank and amount and share(amount.numbers != 0) >= 0.9
    is_of_all = is_unique(unit) and reach > 0.98 and (of_columns or not rank)
    if is_of_all or (has_flag and not is_always_paid):
        return of_columns or "attributes of the units"
    is_rare = reach <= 0.6 and units.count() <= 3 * reach * exposed
    if not (rank or amount) and (named or not is_rare or table.is_sample or seen.table.is_sample):
        return named or "activity of some kind"
    rank = rank or (Rank.BUY if amount and says(amount.name, names.MONEY) else Rank.UNKNOWN)
    extras = [m for m in named if m.rank in (Rank.MEASURE, Rank.BAD)]
    rows, where, note = _paid(table)
    first, *others = _of_rows(table, table.name, rank, columns, reach, rows, where)
    return [*extras, replace(first, note=note), *others]


def _subject(table: Profile, columns: list[Column]) -> Rank | None:
    """What its rows are, by its name and its ids. Refunds have the ids of their orders too."""
    ids = [c.name for c in columns if is_named_id(c) and is_full(c) and not is_person(c)]
    by_ids = max(filter(None, map(_rank, ids)), default=None)
    return by_ids if by_ids is Rank.BAD else _rank(table.name) or by_ids


def _describes(table: Profile, columns: list[Column], may_be_orders: bool) -> bool:
    traits = (names.FIXED, names.CHANGING, "age")
    has_traits = any(says(column.name, *traits) or is_personal(column) for column in columns)
    return says(table.name, names.ATTRIBUTES) or (has_traits and not may_be_orders)


def _holds_logins(table: Profile, columns: list[Column]) -> bool:
    return says(table.name, names.LOGIN) or any(
        says(c.name, names.LOGIN_DETAILS) or (is_id(c) and is_person(c)) for c in columns
    )


def _share_before(units: pl.Series, time: Column | None, seen: Exposures) -> float:
    """Of the units, those whose every row is over a day before their exposure."""
    if not (time and seen.time and seen.unit):
        return 0
    exposures = frame(unit=seen.unit.ids.filter(seen.rows), at=seen.time.times.filter(seen.rows))
    last = frame(unit=units, last=time.times).group_by("unit").max()
    both = last.join(exposures.group_by("unit").min(), on="unit")
    return share(both["last"] < both["at"] - 86400)


def _paid(table: Profile) -> tuple[pl.Series, dict[str, object], str | None]:
    """Leaves out the orders that came to nothing, also under names that have yet to show up."""
    status = best((c for c in table.columns if c.kind == "text" and is_label(c)), names.STATUS)
    seen = list(tally(status.values)) if status else []
    hints = [names.UNPAID] + [names.NOT_YET_PAID] * any(says(value, names.PAID) for value in seen)
    unpaid = [value for value in seen if says(value, *hints) and not says(value, "partial*")]
    if not (status and (unpaid or says(status.name, "status"))) or says(table.name, names.BAD):
        return pl.repeat(True, table.rows, eager=True), {}, None
    kept = wording.listed([value for value in seen if value not in unpaid][:8] or ["nothing"])
    note = f"rows of {table.name} count with the {status.name} {kept}; else change `where`"
    usual = [value for value in _USUALLY_UNPAID if value not in map(str.lower, unpaid)]
    return (
        ~status.values.is_in(unpaid).fill_null(False),
        {status.name: {"not": unpaid + usual}},
        note,
    )


def _of_events(
    table: Profile, event: Column, units: pl.Series, exposed: int, exposure: str | None
) -> Iterator[Metric]:
    for kind in tally(event.values):
        if kind == exposure or says(kind, *_NO_OUTCOMES):
            continue
        rows = event.values.eq_missing(kind)
        reach = units.filter(rows).drop_nulls().n_unique() / exposed
        rank = _rank(kind) or Rank.UNKNOWN
        if reach < 0.98 and not says_only(kind, "page view pageview screen ping"):
            columns = [column.filter(rows) for column in table.columns]
            yield from _of_rows(table, kind, rank, columns, reach, rows, {event.name: kind})


def _of_rows(
    table: Profile,
    name: str,
    rank: Rank,
    columns: list[Column],
    reach: float,
    rows: pl.Series,
    where: dict[str, object],
) -> Iterator[Metric]:
    """Where a row is itself the outcome: the share of units with one, and what it is worth."""
    amount = _amount(columns) if rank in (Rank.BUY, Rank.BAD, Rank.UNKNOWN) else None
    better = "lower" if rank is Rank.BAD else None
    keys: dict[str, object] = {"type": "conversion", "where": where, "better": better}
    if reach > 0.95:
        yield Metric(slug(name), max(rank, Rank.MEASURE), table, keys | {"type": "mean"}, rows)
    else:
        has_zeros = amount and share(amount.numbers == 0) > 0.1
        value = {"value": amount.name} if amount and has_zeros else {}
        is_plain = rank in (Rank.BUY, Rank.UNKNOWN) and name == table.name
        yield Metric("converted" if is_plain else slug(name), rank, table, keys | value, rows)
    if amount:
        revenue = _revenue(table, amount, rows, where)
        if rank is Rank.BAD:
            # Refunds that are written as negative amounts are the better the higher.
            lower = {"better": None if (amount.numbers <= 0).all() else "lower"}
            own = revenue.name if _rank(revenue.name) else f"{slug(name)}_{revenue.name}"
            revenue = replace(revenue, name=own, rank=rank, keys=revenue.keys | lower)
        yield replace(revenue, rank=rank) if rank is Rank.UNKNOWN else revenue


def _revenue(table: Profile, amount: Column, rows: pl.Series, where: dict[str, object]) -> Metric:
    keys: dict[str, object] = {"type": "revenue", "where": where, "value": amount.name, "cap": CAP}
    quantity = best(table.columns, "quantity qty")
    is_each = quantity and says(amount.name, "price") and not says(amount.name, "total")
    note = f'"{amount.name}" is not multiplied by any quantity' if is_each else None
    return Metric(slug(amount.name.rpartition(".")[2]), Rank.MONEY, table, keys, rows, note)


def _amount(columns: list[Column]) -> Column | None:
    """Money, by its name or else by its cents."""
    numbers = [c for c in columns if c.kind in ("whole", "decimal") and c.numbers.count()]
    others = (names.NO_MONEY, names.STANDING, names.SLOWNESS, names.BAD, names.PERSONAL)
    numbers = [c for c in numbers if not (is_named_id(c) or is_time(c))]
    wanted = [c for c in numbers if not says(c.name, *others)]
    cents = [
        c
        for c in wanted
        if c.kind == "decimal"
        and not says(c.name, names.QUANTITY, names.SCORE)
        and (((c.numbers * 100).round(6) % 1) == 0).all()
        and share(c.values.drop_nulls().str.contains(r"[.,]\d\d\D*$")) > 0.05
    ]
    refunded = best((c for c in numbers if says(c.name, names.BAD) and is_full(c)), names.MONEY)
    found = best(wanted, names.MONEY) or (cents[0] if len(cents) == 1 else None)
    return found or (refunded if refunded and (refunded.numbers != 0).all() else None)


def _of_columns(table: Profile, columns: list[Column], units: pl.Series | None) -> Iterator[Metric]:
    """Where the rows are of any unit, and their columns say what each did."""
    columns = [c for c in columns if not says(c.name, names.STANDING, names.FIXED)]
    conversions = list(filter(None, (_conversion(table, column) for column in columns)))
    yield from sorted(conversions, key=lambda m: -names.strength(m.name, names.BUY))
    amount = _amount(columns)
    if amount and share(amount.numbers != 0) < 0.9:
        rows = (amount.numbers != 0).fill_null(False)
        if not any(metric.rank is Rank.BUY for metric in conversions):
            keys: dict[str, object] = {"type": "conversion", "value": amount.name}
            yield Metric("converted", Rank.BUY, table, keys, rows)
        yield _revenue(table, amount, rows, {})
    repeats = units is not None and units.n_unique() < units.count()
    for column in columns:
        if column.kind in ("whole", "decimal") and column is not amount:
            yield from _measure(table, column, repeats)


def _conversion(table: Profile, column: Column) -> Metric | None:
    name, rank = column.name, _rank(column.name)
    labels = [label.lower() for label in tally(column.values)] if column.distinct <= 5 else []
    yes = next((label for label in labels if label in _YES), None)
    keys: dict[str, object]
    if column.kind == "flag":
        keys, rows = {"value": name}, column.numbers > 0
    elif yes:
        keys, rows = {"where": {name: yes}}, column.ids == yes
    elif (
        says(name, names.LATER) and len(bought := [v for v in labels if _rank(v) is Rank.BUY]) == 1
    ):
        keys, rows, rank = {"where": {name: bought[0]}}, column.ids == bought[0], Rank.BUY
    elif rank and (is_time(column) or is_named_id(column)) and share(column.values.is_null()) > 0.1:
        blanks = ["", *tally(column.texts.filter(column.values.is_null()))]
        keys, rows = {"where": {name: {"not": blanks}}}, column.values.is_not_null()
    else:
        return None
    others = ("is has", names.NEGATION, names.ARM, names.MAYBE_ARM)
    if share(rows) > 0.99 or (not rank and says(name, *others)):
        return None
    keys = {"type": "conversion"} | keys | {"better": "lower" if rank is Rank.BAD else None}
    return Metric(slug(name), rank or Rank.UNKNOWN, table, keys, rows.fill_null(False))


def _measure(table: Profile, column: Column, repeats: bool) -> Iterator[Metric]:
    name = column.name
    if is_named_id(column) or is_time(column) or says(name, names.THING.replace("page ", "")):
        return
    keys: dict[str, object] = {"type": "mean", "value": name}
    note = None
    if says(name, names.SLOWNESS, names.SCORE):
        keys |= {"per": "row", "better": "lower" if says(name, names.SLOWNESS) else None}
    elif says(name, names.QUANTITY, "time_spent time_on") or _rank(name):
        keys |= {"per": "unit" if repeats else None, "cap": CAP}
        keys |= {"better": "lower" if says(name, names.BAD) else None}
        if repeats:
            note = (
                f"{slug(name)} adds up each unit's rows, which suits a count; for a duration or a "
                'score of each row, set per = "row" and remove `cap`'
            )
    else:
        return
    yield Metric(slug(name), Rank.MEASURE, table, keys, column.numbers.is_not_null(), note)


def _of_any_number(table: Profile, columns: list[Column]) -> Iterator[Metric]:
    """The only number beside the ids and the arm, whatever its name."""
    numbers = [c for c in columns if c.kind in ("whole", "decimal") and not is_time(c)]
    others = (names.STANDING, names.FIXED, names.ID, names.TIME, names.THING, "hour price")
    if len(numbers) == 1 and not (says(numbers[0].name, *others) or is_id(numbers[0])):
        keys: dict[str, object] = {"type": "mean", "value": numbers[0].name, "per": "row"}
        rows = numbers[0].numbers.is_not_null()
        yield Metric(slug(numbers[0].name), Rank.UNKNOWN, table, keys, rows)
