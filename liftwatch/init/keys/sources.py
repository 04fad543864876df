"""The keys of each source."""

from dataclasses import dataclass, field

from liftwatch.analysis import wording
from liftwatch.init import names, totals
from liftwatch.init.columns import (
    Chosen,
    best,
    event_id_of,
    frame,
    is_full,
    is_time,
    time_of,
    varying,
)
from liftwatch.init.exposures import Exposures
from liftwatch.init.keys.writing import Draft, Offered
from liftwatch.init.links import LIKELY, Route
from liftwatch.init.names import free, says, slug
from liftwatch.init.personal import is_personal
from liftwatch.init.totals import Keys
from liftwatch.storage.inspection.profiling import Column, Profile


@dataclass
class Source:
    table: Profile
    unit: Column | None
    through: str | None = None
    alias: Column | None = None
    used: set[str] = field(default_factory=set)
    """The keys of the columns that metrics and experiments name."""


def source_for(table: Profile, route: Route, sources: dict[str, Source], notes: list[str]) -> str:
    """Its name. One table is several sources where its rows go by several ids."""

    def add(wanted: Source) -> str:
        for name, source in sources.items():
            is_same = (source.table, source.unit) == (wanted.table, wanted.unit)
            fits = not (source.alias and wanted.alias) or source.alias is wanted.alias
            if is_same and fits and source.through == wanted.through:
                source.alias = source.alias or wanted.alias
                return name
        name = wanted.table.name
        if name in sources and wanted.unit:
            name = free(f"{name}_by_{slug((wanted.alias or wanted.unit).name)}", sources)
        sources[name] = wanted
        return name

    link = route.through
    through = add(Source(link.table, link.unit, alias=link.alias)) if link else None
    if route.certainty == LIKELY:
        notes.append(
            f'"{route.column.name}" of {table.name} holds the same ids as the exposures or their '
            "links: they are plain numbers, which overlap by chance too"
        )
    return add(Source(table, route.column, through))


def source_keys(
    name: str, source: Source, seen: Exposures | None, chosen: Chosen, result: Draft
) -> Keys:
    table, unit, notes = source.table, source.unit, result.to_check
    time, count = time_of(table, chosen), seen and seen.count
    event_id, is_sure = (None, False) if count else event_id_of(table, [unit])
    roles = {"unit": unit, "arm": seen and seen.arm, "time": time, "count": count}
    roles |= {"alias": source.alias}
    keys: Keys = dict(table.origin) | {key: own and own.name for key, own in roles.items()}
    keys["through"] = source.through
    if (
        event_id
        and not is_sure
        and (meaning := _why_id_repeats(table, event_id, unit, source.used))
    ):
        is_sure = True
        notes.append(f'rows of {name} that share a "{event_id.name}" count once: they {meaning}')
    if event_id:
        keys["id"] = event_id.name if is_sure else Offered(event_id.name)
    if event_id and not is_sure:
        notes.append(f'rows of {name} that share a "{event_id.name}" add up; else set `id`')
    cursor = _cursor(table) if is_sure else None
    keys["cursor"] = cursor and cursor.name
    if "database" in table.origin and not cursor:
        notes.append(f"{name} is read whole at each run; if it is large, set `id` and `cursor`")
    if time and time.day_first is not None:
        keys["time_format"] = "%d/%m/%Y" if time.day_first else "%m/%d/%Y"
        notes.append(f"the dates of {name} read both ways; if need be, change `time_format`")
    if unit and not is_sure and (meaning := _rows_meaning(table, unit, time, seen)):
        keys["rows"] = meaning
        notes.append(f'a unit returns in several files of {name}, which are "{meaning}"')
    if seen and count:
        keys["cumulative"] = _cumulative(seen, count, notes)
    elif not unit:
        notes.append(f"{name} has no column of unit ids, so each row is a unit; else give --unit")
    if not time and not source.alias:
        notes.append(f"{name} has no time column; if it has, name it with --time")
    named = [*roles.values(), event_id, cursor, seen and seen.experiment]
    used = source.used | {column.key for column in named if column}
    personal = [column for column in table.columns if is_personal(column)]
    keys["ignore"] = [column.name for column in personal if column.key not in used]
    notes += [
        f'"{c.name}" of {name} looks personal, but is needed and so stored; a hash would do'
        for c in personal
        if c in (unit, source.alias)
    ]
    if seen and not seen.experiment and (apart := _named_apart(table, seen)):
        notes.append(f"{wording.listed(apart)} are one experiment; if not, draft from each alone")
    if table.is_sample:
        notes.append(f"{name} was judged by a sample of {table.rows:,} rows")
    listed = ", ".join(f'{key} "{column.name}"' for key, column in roles.items() if column)
    holds = "exposures" if seen else "links" if source.alias and not source.used else "outcomes"
    through = f", through {source.through}" if source.through else ""
    result.guessed.append(f"{name} holds {holds}: {listed}{through}")
    return keys


def _named_apart(table: Profile, seen: Exposures) -> list[str]:
    """Files that each have several arms, and whose names differ by more than a number."""
    files = table.column("_file")
    if not files or varying(seen.arm.values, files.values) < 1:
        return []
    stems = files.values.unique().sort()
    return list(stems[:5]) if 1 < stems.str.replace_all(r"\d", "").n_unique() <= 5 else []


def _cursor(table: Profile) -> Column | None:
    """Of files, it only tells which row of an event is the latest."""
    hints = names.WRITTEN if "database" in table.origin else names.REVISED
    return best((c for c in table.columns if is_time(c) and is_full(c)), hints)


def _why_id_repeats(table: Profile, id: Column, unit: Column | None, read: set[str]) -> str | None:
    """Where adding such rows up would count one event several times."""
    if says(table.name, names.BAD) or id.distinct == id.filled:
        return None
    changing = [c for c in table.columns if varying(c.texts.fill_null(""), id.ids)]
    changing = [column for column in changing if column not in table.path_columns]
    amounts = [c for c in table.columns if c.key in read and c.kind in ("whole", "decimal")]
    if unit in changing or any((amount.numbers < 0).any() for amount in amounts):
        return None  # the id is not of one order, or its refunds share it
    is_versioned = any(says(column.name, names.REVISED, names.STATUS) for column in changing)
    if is_versioned and not any(
        says(c.name, "product item sku line quantity qty") for c in changing
    ):
        return "are its versions"
    is_total = (
        amounts and id.filled - id.distinct >= 20 and not any(c.key in read for c in changing)
    )
    return f'repeat its "{amounts[0].name}"' if is_total else None


def _rows_meaning(
    table: Profile, unit: Column, time: Column | None, seen: Exposures | None
) -> str | None:
    """Where a run would refuse a file until `rows` says what a unit's return in it means."""
    if not table.path_columns or (time and not (seen and seen.experiment)):
        return None
    files = table.path_columns[1].texts.fill_null("") + "/" + table.path_columns[0].texts
    if not varying(files, unit.ids):
        return None
    is_per_unit = not frame(file=files, unit=unit.ids).is_duplicated().any()
    is_state = is_per_unit and not (seen and seen.experiment) and varying(files, unit.ids) > 0.4
    return "snapshots" if is_state else "events"


def _cumulative(seen: Exposures, count: Column, notes: list[str]) -> bool | Offered:
    found = totals.is_cumulative(seen.table, count, seen.arm, seen.experiment, seen.time)
    of = f'of "{count.name}"'
    if found is None:
        notes.append(
            f"the totals {of} have only grown; no decision comes until you set `cumulative`"
        )
        return Offered(True)
    kind = "running totals" if found else "totals per period"
    notes.append(f"{seen.table.name} holds {kind} {of}; else change `cumulative`")
    return found
