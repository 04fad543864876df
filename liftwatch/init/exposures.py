"""Finds the table that says who saw which arm, and the id on which the arms were assigned."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from liftwatch.analysis import wording
from liftwatch.analysis.errors import UsageError
from liftwatch.init import arms, names, totals
from liftwatch.init.arms import SEVERAL_ARMS, arms_of
from liftwatch.init.columns import (
    MOST_LABELS,
    Chosen,
    among,
    best,
    event_of,
    frame,
    is_full,
    is_id,
    is_label,
    is_named_id,
    is_person,
    is_time,
    share,
    tally,
    time_of,
    varying,
)
from liftwatch.init.links import certainty
from liftwatch.init.names import says, strength
from liftwatch.init.personal import is_personal
from liftwatch.storage.inspection.assignment import assigned_among
from liftwatch.storage.inspection.profiling import Column, Profile

_LEAST_GROUPS = 20


@dataclass(frozen=True)
class Exposures:
    table: Profile
    """With all its rows; the columns below are of these."""
    rows: pl.Series
    """Which of them enrol a unit."""
    arm: Column
    time: Column | None
    experiment: Column | None
    experiments: dict[str, pl.Series]
    """The rows of each, by its value in that column; without the column, under ""."""
    where: dict[str, str]
    unit: Column | None = None
    count: Column | None = None


def find_exposures(tables: Sequence[Profile], chosen: Chosen, notes: list[str]) -> Exposures:
    table, arm = _table_and_arm(tables, chosen, notes)
    if arm.distinct > MOST_LABELS or arm in among(table, chosen.units):
        raise UsageError(
            f'"{arm.name}" has {arm.distinct:,} values. The arm is a column of a few, and the unit '
            "another one of many."
        )
    rows, where = _enrolling(table, arm, notes)
    seen = table.filter(rows)
    ids = [column for column in seen.columns if is_id(column) and column.key != arm.key]
    found = arms.experiment_of(seen, _in(seen, arm), ids)
    experiment = found and _in(table, found)
    time = time_of(table, chosen)
    parts = _parts(rows, arm, experiment) if experiment else {"": rows}
    if not parts:
        raise UsageError(f'no experiment of {table.name} has two arms in "{arm.name}".')
    if not among(table, chosen.units) and (count := totals.count_of(table, arm, experiment)):
        return Exposures(table, rows, arm, time, experiment, parts, where, count=count)
    if not among(table, chosen.units) and totals.is_summary(table, arm, experiment):
        raise UsageError(
            f"{table.name} holds totals, but no count of the units in each row. Add that beside "
            "the count of converters, or give a file with a row for each exposed unit."
        )
    others = [other for other in tables if other is not table]
    given = among(seen, chosen.units)
    unit = given[0] if given else _likeliest_unit(seen, _in(seen, arm), found, others, notes)
    unit = unit and _in(table, unit)
    groups = {name: _assigned_on(table.filter(part), arm, unit) for name, part in parts.items()}
    [(commonest, _)] = Counter(groups.values()).most_common(1)
    if given:
        notes += [
            f'the arms were evidently assigned by "{group}", not by "{given[0].name}", so noise '
            "will look like a lift; `liftwatch check` objects to that"
            for group in set(filter(None, groups.values()))
        ]
    else:
        for name in [name for name, group in groups.items() if group != commonest]:
            notes.append(f"{name} is left out: it has another unit, so it needs its own source")
            del parts[name]
        unit = _group(table, rows, commonest, unit, notes) if commonest else unit
    return Exposures(table, rows, arm, time, experiment, parts, where, unit)


def _in(table: Profile, column: Column) -> Column:
    return table.column(column.name) or column


def _table_and_arm(
    tables: Sequence[Profile], chosen: Chosen, notes: list[str]
) -> tuple[Profile, Column]:
    if chosen.arms:
        named = {table: among(table, chosen.arms) for table in tables}
        found = {t: [arms.Candidate(arms.SURE, own[0], False)] for t, own in named.items() if own}
    else:
        found = {table: arms.candidates(table) for table in tables}
    sure = {table: own for table, own in found.items() if own and own[0].score >= arms.SURE}
    if not sure:
        even = [(t, column) for t, own in found.items() if (column := arms.only_even(t, own))]
        if len(even) != 1:
            raise UsageError(_no_arm(found))
        [(table, column)] = even
        notes.append(f'"{column.name}" is the arm: only its even split says so; else give --arm')
        sure = {table: [arms.Candidate(arms.SURE, column, True)]}
    whole = [table for table in sure if not _holds_only_buyers(table, sure[table][0].column)]
    if not whole:
        raise UsageError(
            f"{next(iter(sure)).name} holds only buyers, so both arms would convert at 100%. "
            "Include the file of everyone who was in the experiment, with their arm."
        )

    def rank(table: Profile) -> tuple[bool, bool, int, int]:
        people = max((c.distinct for c in table.columns if is_person(c)), default=table.rows)
        if count := totals.count_of(table, sure[table][0].column):
            people = int(count.numbers.sum())
        is_likely = sure[table][0].score >= max(sure[other][0].score for other in whole) - 2
        return is_likely, says(table.name, names.EXPOSURE), people, -table.rows

    table = max(whole, key=rank)
    arm = arms.likeliest(table, sure[table])
    controls = [label for label in tally(arm.values) if says(label, names.SURE_CONTROL)]
    if arm in table.path_columns and controls[1:]:
        raise UsageError(
            f"the arm is in the names of several files each, such as {controls[0]}. Put the "
            "files of each arm into a folder with that arm's name."
        )
    return table, arm


def _no_arm(found: dict[Profile, list[arms.Candidate]]) -> str:
    for table in found:
        if alone := best((c for c in table.columns if c.distinct == 1), names.ARM):
            return f'"{alone.name}" of {table.name} has one value. Include the rows of every arm.'
    columns = [each.column.name for own in found.values() for each in own[:5]]
    labels = [f'"{name}"' for name in columns if not says(name, names.BUY, names.FIXED)]
    could = f" (it could be {', '.join(dict.fromkeys(labels))})" if labels else ""
    return (
        "no column looks like the arm that each unit saw. Include the file that has it, or name "
        f"the column with --arm{could}. For a file of each arm, give --arm _file."
    )


def _holds_only_buyers(table: Profile, arm: Column) -> bool:
    """Whether every row that has an arm is a purchase."""
    rows = table.filter(arms_of(arm).is_not_null())
    if event := event_of(table):
        kinds = tally(_in(rows, event).values)
        bought = f"{names.BUY} refund* return* cancel* chargeback*"
        return all(says(kind, bought) and not says(kind, names.NEGATION) for kind in kinds)
    numbers = [column for column in rows.columns if column.numbers.count() and not is_id(column)]
    outcomes = [c for c in numbers if says(c.name, names.BUY, names.GOAL, names.ACTION)]
    partial = [column.name for column in outcomes if share(column.numbers > 0) < 0.99]
    if any(says(name, names.CONVERTED) for name in partial):
        return False
    orders = [c for c in rows.columns if is_named_id(c) and says(c.name, names.BUY)]
    if orders or says(table.name, names.EXPOSURE):
        return any(is_full(column) and is_id(column) and not is_person(column) for column in orders)
    amounts = [c for c in numbers if says(c.name, names.MONEY)]
    amounts = [c for c in amounts if not says(c.name, names.STANDING, names.NO_MONEY)]
    has_zeros = any(share(column.numbers != 0) < 0.9 for column in amounts)
    if partial or has_zeros or totals.is_summary(rows, _in(rows, arm)):
        return False
    # A price may only have been shown.
    paid = [c for c in amounts if not says(c.name, "price")]
    is_named = says(table.name, names.BUY, "clicks") and not says(table.name, names.TREATED)
    return bool(paid) or (is_named and not any(c.kind == "flag" for c in numbers))


def _enrolling(table: Profile, arm: Column, notes: list[str]) -> tuple[pl.Series, dict[str, str]]:
    """The rows that are exposures, and the `where` that picks them."""
    rows = arms_of(arm).is_not_null()
    if not (event := event_of(table)) or event is arm:
        return rows, {}
    kinds = list(tally(event.values.filter(rows)))
    kind = max(kinds, key=lambda kind: strength(kind, names.EXPOSURE), default=None)
    if kind and (says(kind, names.EXPOSURE) or len(kinds) == 1):
        notes.append(f'the rows whose {event.name} is "{kind}" are the exposures')
        return rows & event.values.eq_missing(kind), {event.name: kind}
    notes.append(f"a unit enrols at its first row with an arm, whatever its {event.name}")
    return rows, {}


def _parts(rows: pl.Series, arm: Column, experiment: Column) -> dict[str, pl.Series]:
    """The rows of each experiment that has several arms, the largest first."""
    pairs = frame(name=experiment.values.filter(rows), arm=arms_of(arm).filter(rows)).unique()
    counts = tally(pairs["name"])
    found = (name for name in tally(experiment.values.filter(rows)) if counts.get(name, 0) > 1)
    return {name: rows & experiment.values.eq_missing(name) for name in found}


def _likeliest_unit(
    seen: Profile,
    arm: Column,
    experiment: Column | None,
    others: Sequence[Profile],
    notes: list[str],
) -> Column | None:
    """Of the ids that keep their arm, one that every exposure has; a person's, if possible."""
    ids = [c for c in seen.columns if is_id(c) and c is not arm and c is not experiment]
    ids = [c for c in ids if not _counts_rows_of_each_arm(c, arm, seen)]
    torn = {c: varying(arms_of(arm), c.ids, experiment.values if experiment else None) for c in ids}
    steadiest = min((torn[c] for c in ids if is_person(c) and is_full(c)), default=1.0)
    steady = [c for c in ids if torn[c] <= min(SEVERAL_ARMS, max(0.01, 5 * steadiest))]

    def is_shared(column: Column) -> bool:
        return any(certainty(c, t, column, seen) for t in others for c in t.columns)

    def rank(c: Column) -> tuple[bool | int, ...]:
        lasts = not says(c.name, names.OCCASION, names.SESSION)
        named = strength(c.name, f"{names.PERSON} {names.GROUP} {names.SESSION} {names.ID}")
        nearly_full = c.filled >= 0.98 * max(each.filled for each in steady)
        return nearly_full, is_person(c), lasts, is_shared(c), not is_personal(c), named, c.distinct

    unit = max(steady, key=rank, default=None)
    people = [c for c in ids if c not in steady and (is_person(c) or is_shared(c))]
    if people and not (unit and is_person(unit)):
        said = f'{torn[people[0]]:.0%} of "{people[0].name}" are in several arms'
        files = seen.column("_file")
        if files and varying(arms_of(arm), people[0].ids, files.values) < SEVERAL_ARMS / 10:
            raise UsageError(
                f"{said} of {seen.name}, but never within one file. If each file is an experiment, "
                "draft from one and copy its tables; or add a column `experiment`."
            )
        if not (unit and (unit.distinct < unit.filled or is_shared(unit))):
            raise UsageError(
                f"{said} of {seen.name}, so the arms were not assigned by it. Name the id that "
                "they were assigned by with --unit."
            )
        notes.append(f'the unit is "{unit.name}", as {said}')
    if unit and not (is_named_id(unit) or unit.kind == "text" or is_shared(unit)):
        # Any number of many values keeps its arm on most rows. Repeats show that it is an id.
        is_repeated = unit.distinct < 0.7 * unit.filled
        return unit if is_repeated or unit.distinct == unit.filled else None
    return unit


def _counts_rows_of_each_arm(column: Column, arm: Column, seen: Profile) -> bool:
    """As where each arm was exported on its own, and numbered from one."""
    if column.kind != "whole" or (is_person(column) and not seen.path_columns):
        return False
    rows = frame(number=column.numbers, arm=arms_of(arm))
    spans = rows.group_by("arm").agg(fits=pl.col("number").max() <= pl.len())
    return rows.n_unique() == len(rows) and spans["fits"].all()


def _assigned_on(rows: Profile, arm: Column, unit: Column | None) -> str | None:
    """The name of a column, coarser than `unit`, within whose values the arm never varies."""
    labels = arms_of(_in(rows, arm))
    units = _in(rows, unit).ids if unit else pl.int_range(rows.rows, eager=True)
    columns = [c for c in rows.columns if c.key not in (arm.key, unit and unit.key)]
    columns = [c for c in columns if c.kind in ("text", "whole") and not is_time(c)]
    columns = [c for c in columns if not is_personal(c) and varying(labels, c.ids) < SEVERAL_ARMS]
    many = {c.key: c for c in columns if _LEAST_GROUPS <= c.distinct < units.n_unique()}
    if key := assigned_among(units, labels, {key: c.texts for key, c in many.items()}):
        return many[key].name
    # So few groups could be layouts of each arm, so here the name must tell.
    few = [
        column.name
        for column in columns
        if is_label(column)
        and 2 * labels.n_unique() <= column.distinct < min(_LEAST_GROUPS, units.n_unique() / 5)
        and says(column.name, names.GROUP, names.PLACE)
    ]
    return few[0] if few else None


def _group(
    table: Profile, rows: pl.Series, name: str, member: Column | None, notes: list[str]
) -> Column | None:
    [group] = among(table, [name])
    finer = f'"{member.name}"' if member else "each row"
    if (blank := share(group.values.filter(rows).is_null())) > 0.1:
        raise UsageError(
            f'the arms were assigned by "{name}" where there is one, but {wording.percent(blank)} '
            f"of the exposures have none. Export a column with it or else {finer}, and name "
            "that with --unit."
        )
    notes.append(
        f'the unit is "{name}", not {finer}: the arm never varies within one, so arms were '
        "assigned by it"
    )
    return group
