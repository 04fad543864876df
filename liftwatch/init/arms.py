"""Which column holds the arms, which one the experiments, and which arm is the control."""

from typing import NamedTuple

import polars as pl

from liftwatch.analysis import wording
from liftwatch.analysis.design import MAX_ARMS
from liftwatch.analysis.errors import UsageError
from liftwatch.init import names
from liftwatch.init.columns import (
    MOST_LABELS,
    frame,
    is_id,
    is_label,
    is_person,
    is_time,
    tally,
    varying,
)
from liftwatch.init.names import says, says_only, strength, words
from liftwatch.storage.inspection.profiling import Column, Profile

SURE = 3
"""The score that makes a column the arm: a plain name, a value like "control", or two hints."""
SEVERAL_ARMS = 0.1
_PAIRS = ({"a", "b"}, {"old", "new"}, {"on", "off"})


class Candidate(NamedTuple):
    score: int
    column: Column
    is_even: bool


def candidates(table: Profile) -> list[Candidate]:
    """The columns that could be the arm, the likeliest first."""
    ids = [column for column in table.columns if is_id(column)]
    ids = [column for column in ids if is_person(column)] or ids
    found = [
        _judged(table, column, ids)
        for column in table.columns
        if is_label(column) and arms_of(column).drop_nulls().n_unique() > 1 and column not in ids
    ]
    if not any(each.score >= SURE for each in found):
        paths = [_judged(table, column, []) for column in table.path_columns if column.distinct > 1]
        found += [each for each in paths if each.score >= SURE]
    return sorted(found, key=lambda each: (-each.score, each.column.kind != "text"))


def _judged(table: Profile, column: Column, ids: list[Column]) -> Candidate:
    name, arms = column.name, arms_of(column)
    labels = list(tally(arms))
    endings = {word for label in labels for word in words(label)[-1:]}
    is_control = any(says(label, names.SURE_CONTROL) for label in labels[:MAX_ARMS])
    score = 3 * is_control + is_control * any(says(label, names.TREATED) for label in labels)
    if not is_control and len(labels) < 10:
        is_treated = any(says_only(label, names.TREATED) for label in labels)
        score = 2 * (is_treated or any(pair <= endings for pair in _PAIRS))
    if says(name, names.NO_ARM, names.FIXED) and not says(name, names.EXPERIMENT):
        score -= 2
    elif says(name, names.ARM):
        score += 3
    elif says(name, names.MAYBE_ARM):
        score += 1 + says_only(name, names.MAYBE_ARM, names.PERSON, "id name")
    per_unit = frame(arm=arms, id=ids[0].ids).unique()["arm"] if ids else arms
    is_even = _is_even(list(tally(per_unit).values()))
    if score > 0 and ids:
        part = experiment_of(table, column, ids)
        several = [varying(arms, each.ids, part.values if part else None) for each in ids]
        score -= 2 * (min(several) > SEVERAL_ARMS and not is_control)
    return Candidate(score + is_even, column, is_even)


def _is_even(counts: list[int]) -> bool:
    mean = sum(counts) / max(len(counts), 1)
    return 1 < len(counts) < 10 and all(abs(n - mean) <= 3 * mean**0.5 for n in counts)


def likeliest(table: Profile, found: list[Candidate]) -> Column:
    """The best of `found`, unless another one is about as good and splits the rows otherwise."""
    first = found[0].column
    rivals = [each.column for each in found[1:] if each.score >= max(SURE, found[0].score - 1)]
    ids = [column for column in table.columns if is_id(column)]
    experiment = experiment_of(table, first, ids)
    rivals = [c for c in rivals if c is not experiment and not _restates(c, first, experiment)]
    if rivals:
        listed = wording.listed([f'"{column.name}"' for column in (first, *rivals)])
        raise UsageError(f"{listed} of {table.name} all look like the arm. Name it with --arm.")
    return first


def only_even(table: Profile, found: list[Candidate]) -> Column | None:
    """With no hint at all: the one column of words that splits many rows evenly."""

    def is_other(column: Column) -> bool:
        lists = (names.FIXED, names.CHANGING, names.LATER, names.EVENT, names.NO_ARM)
        labels = [label.lower() for label in tally(column.values)]
        is_sex = set(labels) <= {"m", "f", "w"}
        return says(column.name, *lists) or says(" ".join(labels), names.FIXED_VALUES) or is_sex

    even = [each.column for each in found if each.is_even and not is_other(each.column)]
    return even[0] if len(even) == 1 and even[0].kind == "text" and table.rows >= 200 else None


def _restates(column: Column, arm: Column, experiment: Column | None) -> bool:
    """As a variation's name does its number, or nearly, as the page shown does the arm."""
    rows = frame(
        one=column.values, other=arms_of(arm), part=experiment.values if experiment else None
    )
    pairs = rows.group_by(pl.all()).len()

    def agreement(by: str) -> int:
        return int(pairs.group_by(pl.exclude("len", by)).agg(pl.col("len").max())["len"].sum())

    return bool(len(rows)) and min(map(agreement, ("one", "other"))) >= 0.95 * len(rows)


def arms_of(column: Column) -> pl.Series:
    """`NA` is no arm; but `none` is one, as of a discount, if it is spelled as people do."""
    is_none = (column.texts == "none") | ((column.texts == "None") & (column.distinct == 1))
    arms = column.texts.zip_with(is_none.fill_null(False), column.values).str.to_lowercase()
    labels = arms.drop_nulls().unique().head(MOST_LABELS)
    outside = [label for label in labels if says(label, names.UNASSIGNED) or label == "-1"]
    return arms.replace(outside, None) if 0 < len(outside) <= len(labels) - 2 else arms


def experiment_of(table: Profile, arm: Column, ids: list[Column]) -> Column | None:
    """The column that tells experiments apart: by its name, or as the arms are set within it."""
    arms = arms_of(arm)
    columns = [c for c in table.columns if c is not arm and c.kind in ("text", "whole", "flag")]
    columns = [c for c in columns if not is_time(c) and _splits(c, arms)]
    named = [
        column
        for column in columns
        if says_only(column.name, names.EXPERIMENT_NAME)
        and (says(column.name, names.EXPERIMENT) or says(column.name, "flag gate key"))
        and says(column.name, names.EXPERIMENT, "feature flag gate")
        and not (column.kind == "flag" and column.distinct > 1)
    ]
    if says(table.name, names.EXPOSURE):
        named = named or [column for column in columns if column.key == "name"]
    if named:
        return max(named, key=lambda c: (c.kind == "text", says(c.name, "name key"), c.distinct))
    labels = [c for c in columns if c.kind != "flag" and is_label(c) and c.distinct > 1]
    labels = [c for c in labels if not says(c.name, names.FIXED, names.EVENT, names.TIME)]
    torn = [each for each in ids if varying(arms, each.ids) > SEVERAL_ARMS]
    for column in sorted(labels, key=lambda column: column.distinct):
        if _has_own_arms(column, arms) or any(
            varying(arms, each.ids, column.values) < SEVERAL_ARMS / 10 for each in torn
        ):
            return column
    return None


def _splits(column: Column, arms: pl.Series) -> bool:
    """Whether it is set wherever the arm is, and most of its values have several arms."""
    rows = frame(value=column.values, arm=arms)
    return len(rows) >= 0.9 * arms.count() and varying(rows["arm"], rows["value"]) >= 0.5


def _has_own_arms(column: Column, arms: pl.Series) -> bool:
    """Whether one of its values lacks an arm that chance would have given it often."""
    rows = frame(value=column.values, arm=arms)
    pairs, totals = set(rows.unique().rows()), tally(rows["arm"])
    return column.kind == "text" and any(
        (value, arm) not in pairs and size * total > 20 * len(rows)
        for value, size in tally(rows["value"]).items()
        for arm, total in totals.items()
    )


def control_first(arms: list[str], column: Column) -> tuple[list[str], bool]:
    """And whether anything says that the first is the control."""
    ordered = sorted(sorted(arms), key=lambda arm: -strength(arm, names.CONTROL))
    if column.kind != "flag":
        return ordered, says(ordered[0], names.CONTROL)
    is_true = dict(zip(column.texts, column.numbers, strict=True))
    return sorted(
        arms, key=is_true.__getitem__, reverse=says(column.name, names.SURE_CONTROL)
    ), True
