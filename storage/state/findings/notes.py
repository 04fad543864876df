"""What `health` says of an experiment beyond the fates of its rows."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from liftwatch.analysis import wording
from liftwatch.analysis.decision.doubts.facts import Facts
from liftwatch.analysis.decision.open_look import Doubt
from liftwatch.analysis.decision.validity import MISMATCH_P
from liftwatch.analysis.tables import Columns
from liftwatch.storage.counting.counted import Counted
from liftwatch.storage.counting.reading.workspace import Workspace
from liftwatch.storage.database import Row, scalar
from liftwatch.storage.state.stored_looks import StoredLooks

_PERIODS_NAMED = 3


def notes_of(
    looks: StoredLooks, counted: Counted, facts: Facts, fates: list[Row], doubts: Sequence[Doubt]
) -> list[Row]:
    """`doubts` are those about metrics that do not decide."""
    return [
        *_nothing_matches(fates),
        *_units_apart(looks, facts),
        *_contested_aliases(facts),
        *_large_units(counted, facts),
        *(_note(doubt.doubt, doubt.text, metric=doubt.metric) for doubt in doubts),
    ]


def _note(reason: str, detail: str, units: int | None = None, metric: str | None = None) -> Row:
    return {"metric": metric, "reason": reason, "units": units, "detail": detail}


def _nothing_matches(fates: list[Row]) -> Iterator[Row]:
    for (metric, source), own in groupby(fates, lambda fate: (fate["metric"], fate["source"])):
        reasons = {fate["reason"] for fate in own if fate["rows"]}
        if reasons and reasons <= {"unrelated", "other_experiment"}:
            detail = f'No row of source "{source}" matches; check `where`.'
            yield _note("no_match", detail, metric=metric)


def _units_apart(looks: StoredLooks, facts: Facts) -> Iterator[Row]:
    if units := int(facts.enrolment.in_several_arms[0]):
        yield _note("several_arms", "seen in more than one arm, and counted in the first", units)
    for name, units in looks.pending.items():
        if looks.definition.waits[name]:
            yield _note("pending", "not in this metric until their window has closed", units, name)


def _contested_aliases(facts: Facts) -> Iterator[Row]:
    for metric, links in facts.links.items():
        if ids := facts.total("contested", metric):
            detail = (
                f'ids that "{links}" links to several units; each counts for the first to enrol'
            )
            yield _note("shared_alias", detail, ids, metric)


def past_mismatch(space: Workspace, looks: StoredLooks, table: Columns) -> list[Row]:
    """`table` has their rows of `looks`. Without times, looks only mirror how a file was sorted."""
    definition = looks.definition
    if not definition.exposures.time:
        return []
    stored = space.answer(
        f"""select experiment, look, as_of from store.looks
        where closed and srm_p < {MISMATCH_P} order by look"""
    )
    new = np.flatnonzero(table["closed"] & (table["srm_p"] < MISMATCH_P))
    times = {n: at for of, n, at in stored if of == definition.name and n < looks.first_look}
    times |= zip(table["look"][new].tolist(), table["as_of"][new].tolist(), strict=True)
    if not times:
        return []
    firsts, lasts = ([at for n, at in times.items() if n + step not in times] for step in (-1, 1))
    as_days = "select [(t at time zone 'UTC' at time zone ?)::date for t in ?]"
    days = (scalar(space.con, as_days, [definition.exposures.timezone, t]) for t in (firsts, lasts))
    periods = sorted(set(zip(*days, strict=True)))
    named = [f"on {a}" if a == b else f"from {a} to {b}" for a, b in periods[:_PERIODS_NAMED]]
    if len(periods) > _PERIODS_NAMED:
        named.append(f"at other times up to {periods[-1][1]}")
    return [
        _note(
            "sample_ratio_mismatch",
            f"There was a sample ratio mismatch {wording.listed(named)}: the arms' shares of the "
            "units did not fit the plan. Check how units were assigned before trusting the result.",
        )
    ]


def _large_units(counted: Counted, facts: Facts) -> Iterator[Row]:
    """A unit with a tenth of its arm's total, or a hundredth of it and half the variance."""
    for metric, arm, size in counted.largest:
        totals = facts.raw[metric][0, arm]
        share = size / float(totals.absolute) if totals.absolute else 0
        stands_out = size * totals.converters > 5 * totals.absolute
        if stands_out and (share >= 0.1 or (share >= 0.01 and size * size >= totals.m2 / 2)):
            detail = (
                f"One unit, with {wording.amount(size)}, carries {wording.percent(share)} of the "
                f"total in {facts.design.arms[arm]}. "
                'To limit its sway, give the metric cap = "p99.9".'
            )
            yield _note("large_unit", detail, metric=metric)
