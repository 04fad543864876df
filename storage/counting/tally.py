"""Counts beside the sums: what became of every row, and what the clock and the doubts need.

The facts are those of `doubts/facts.py`, and also "reason" and "unknown_arm" for `health`,
"contested" for the aliases of several units, and "segment:" followed by each segment's number.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from liftwatch.analysis.decision.tally import NO_HOUR, Counts, Entries
from liftwatch.analysis.errors import UsageError
from liftwatch.storage.counting.arrays import Integers, is_first, look_up
from liftwatch.storage.counting.by_unit.outcomes import Outcomes, Owned, owned_by
from liftwatch.storage.counting.by_unit.reasons import NAMES, Reason
from liftwatch.storage.counting.by_unit.units import Exposures, Units
from liftwatch.storage.counting.clock import DAY, HOUR
from liftwatch.storage.counting.reading import columns
from liftwatch.storage.counting.reading.events import Events, Labels
from liftwatch.storage.settings.definition import Definition

_Facts = Iterator[tuple[str, Counts]]
_LONG_ID = 12
MAX_UNNAMED_ARMS, MAX_SEGMENT_VALUES = 1000, 100_000


def tally_entries(
    definition: Definition,
    events: Mapping[str, Events],
    units: Units,
    exposures: Exposures,
    outcomes: Mapping[str, Outcomes],
) -> Entries:
    experiment, seen = definition.experiment, events[definition.experiment.source]
    kinds = seen.once("kinds", partial(_kinds_of_id, seen)).take(exposures.first)
    for name, rows in events.items():
        yield ("rows", None, name), rows.once("hours", partial(_by_hour, rows))
    for fact, counts in _of_exposures(definition, events[experiment.source], units, exposures):
        yield (fact, None, experiment.source), counts
    yield ("id_kind", None, experiment.source), _labelled(kinds, units.cell)
    for name, own in outcomes.items():
        currency = columns.currency(experiment.metrics[name], own.events.rows)
        of_all = own.events.once(
            (own.candidates.kind, currency),
            lambda own=own, currency=currency: list(_of_candidates(own, currency)),  # type: ignore[misc]
        )
        for fact, counts in (
            *of_all,
            *_of_owned(own, units, kinds),
            *_lost(definition, own, units),
        ):
            yield (fact, name, own.events.rows.name), counts


def check_labels(definition: Definition, entries: Entries) -> None:
    """Refuses a column of ids in the place of the arm or of a segment."""
    experiment = definition.experiment
    for (fact, _, source), counts in entries:
        if fact == "unknown_arm" and len(counts.labels) > MAX_UNNAMED_ARMS:
            raise UsageError(
                f'the column "{definition.sources[source].arm}" holds over {MAX_UNNAMED_ARMS:,} '
                f"different values. Set `arm` under [sources.{source}] to the column that names "
                "the arm."
            )
        if fact.startswith("segment:") and len(counts.labels) > MAX_SEGMENT_VALUES:
            raise UsageError(
                f'the segment "{experiment.segments[int(fact[8:])]}" has over '
                f"{MAX_SEGMENT_VALUES:,} different values. Name a column that groups the units."
            )


def _of_exposures(
    definition: Definition, events: Events, units: Units, exposures: Exposures
) -> _Facts:
    yield "reason", _reasons(exposures.reason, UNRELATED=len(events) - len(exposures.rows))
    unknown = exposures.rows[exposures.reason == Reason.UNKNOWN_ARM]
    yield "unknown_arm", _labelled(events.labels(definition.exposures.arm or "").take(unknown))
    hour = units.place // HOUR if definition.exposures.time else NO_HOUR
    yield "enrolled", Counts.of(1, 1, hour=hour, cell=units.cell)
    for number, labels in enumerate(units.segments):
        yield f"segment:{number}", _labelled(labels, units.cell)


def _of_candidates(outcomes: Outcomes, currency: str | None) -> _Facts:
    """Whatever could count is taken for an orphan, until `_of_owned` finds its unit."""
    events, (rows, reason, _) = outcomes.events, outcomes.candidates
    could_count = rows[reason == Reason.COUNTED]
    unrelated = len(events) - len(rows)
    yield "reason", _reasons(reason[reason > 0], UNRELATED=unrelated, ORPHAN=len(could_count))
    yield "orphan", _by_hour(events, could_count)
    is_related = np.isin(reason, (Reason.COUNTED, Reason.NO_VALUE))
    yield "related", _by_hour(events, rows[is_related])
    if currency:
        marks = events.columns[currency].take(could_count)
        is_mark = np.array([mark not in ("", "tru", "yes") for mark in marks.values])
        yield "currency", _labelled(marks.take(is_mark[marks.codes]))


def _of_owned(outcomes: Outcomes, units: Units, kinds: Labels) -> _Facts:
    events, owned = outcomes.events, outcomes.owned
    if outcomes.owners.contested:
        yield "contested", Counts.of(outcomes.owners.contested, 0)
    if not len(owned.rows):
        return
    adopted = np.flatnonzero(outcomes.candidates.reason[owned.among] == Reason.COUNTED)
    rows, reason, unit = owned.rows[adopted], outcomes.reason[adopted], owned.unit[adopted]
    counted = reason == Reason.COUNTED
    twins = int((counted & (events.repeat[rows] == Reason.TWIN)).sum())
    yield "reason", _reasons(reason, ORPHAN=-len(rows), TWIN=twins, COUNTED=-twins)
    yield "orphan", -_by_hour(events, rows)

    exposed = reason != Reason.BEFORE_EXPOSURE
    hour = events.place[rows[exposed]] // HOUR if events.rows.source.time else 0 * unit[exposed]
    firsts, cell = is_first(unit[exposed], hour), units.cell[unit[exposed]]
    yield (
        "matched",
        Counts.of(1, firsts, hour=hour if events.rows.source.time else NO_HOUR, cell=cell),
    )
    unit = unit[counted]
    yield "id_kind", _labelled(kinds.take(unit), units.cell[unit], is_first(unit))


def _lost(definition: Definition, outcomes: Outcomes, units: Units) -> _Facts:
    """The outcomes of a unit that might have counted."""

    def by_arm(own: Owned, chosen: Any, label: str = "") -> Counts:
        unit = own.unit[chosen]
        return Counts.of(1, is_first(unit), labels=[label], cell=units.cell[unit])

    owned, reason = outcomes.owned, outcomes.reason
    if reason.any():
        is_before, is_after = reason == Reason.BEFORE_EXPOSURE, owned.latest >= owned.place
        yield "before_exposure", by_arm(owned, is_before, "ever")
        yield (
            "before_exposure",
            by_arm(owned, is_before & (owned.latest >= owned.place - DAY), "day"),
        )
        yield "unreadable", by_arm(owned, is_after & (reason == Reason.UNREADABLE_VALUE))
        yield "blank_value", by_arm(owned, is_after & (reason == Reason.BLANK_VALUE))
    if near := _near_matches(definition, outcomes, units):
        yield "near_match", by_arm(near, near.latest >= near.place)


def _near_matches(definition: Definition, outcomes: Outcomes, units: Units) -> Owned | None:
    """Orphans that would have a unit if letter case and leading zeros were ignored."""
    events, candidates = outcomes.events, outcomes.candidates

    def suspects() -> Integers:
        found, _ = look_up(events.lookalikes, events.ids.key[candidates.rows])
        kept = (Reason.COUNTED, Reason.UNREADABLE_VALUE, Reason.BLANK_VALUE)
        return found[np.isin(candidates.reason[found], kept)]

    if not len(among := events.once(("alike", candidates.kind), suspects)):
        return None
    among = among[~np.isin(among, outcomes.owned.among)]
    found, unit = outcomes.owners.find_alike(events.ids.key[candidates.rows[among]], units)
    order = unit.argsort()
    return owned_by(definition, events, candidates, among[found][order], unit[order], units)


def _by_hour(events: Events, rows: Any = slice(None)) -> Counts:
    place = events.place[rows]
    return (
        Counts.of(1, 0, hour=place // HOUR) if events.rows.source.time else Counts.of(len(place), 0)
    )


def _reasons(codes: Any, **others: int) -> Counts:
    rows = np.bincount(codes, minlength=len(Reason))
    for name, count in others.items():
        rows[Reason[name]] += count
    found = np.flatnonzero(rows)
    return Counts.by_name([NAMES[code] for code in found.tolist()], rows[found])


def _labelled(labels: Labels, cell: Any = 0, units: Any = 1) -> Counts:
    return Counts.of(1, units, labels=labels.values, label=labels.codes, cell=cell)


def _kinds_of_id(events: Events) -> Labels:
    """How each row's id begins, and whether it is long."""
    if not (events.rows.source.unit and len(events)):
        return Labels(np.zeros(len(events), np.uint8), ["…"])
    kinds, names, found = np.full(1 << 17, -1, np.int16), dict[str, int](), []
    for texts in events.own_names.chunks:
        _, offsets, letters = texts.buffers()
        ends = np.frombuffer(offsets, np.int64)[texts.offset :][: len(texts) + 1]
        letters, length = np.frombuffer(letters or b"-", np.uint8), np.diff(ends)
        codes = (length >= _LONG_ID).astype(np.int32) << 16
        codes |= letters.take(ends[:-1], mode="clip").astype(np.int32) << 8
        codes |= letters.take(ends[:-1] + 1, mode="clip") * (length > 1)
        for code in np.unique(codes[kinds[codes] < 0]).tolist():
            kinds[code] = names.setdefault(_kind(code), len(names))
        found.append(kinds[codes])
    return Labels(np.concatenate(found), list(names))


@cache
def _kind(code: int) -> str:
    """Long ids are mostly random hexadecimal, whose letters say no more than its digits."""
    is_long, *start = code.to_bytes(3)
    text = bytes(start).rstrip(b"\0").decode(errors="replace")
    return (
        re.sub("[0-9a-fA-F]", "#", text) + "… (long)" if is_long else re.sub(r"\d", "#", text) + "…"
    )
