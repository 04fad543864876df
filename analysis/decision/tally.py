"""Counts by label, hour and arm. They are sums over units, so they can be added and taken away."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from liftwatch.analysis.totals import Floats

Integers = NDArray[np.int64]
Topic = tuple[str, str | None, str]
"""What is counted, for which metric, and in which source."""

NO_HOUR = -(1 << 27)
_CELL_BITS, _HOUR_BITS = 12, 28
_LABEL_AT = _CELL_BITS + _HOUR_BITS


@dataclass(frozen=True)
class Counts:
    """One entry for each label, hour and cell that has rows. A cell is stratum × arms + arm."""

    labels: Sequence[str]
    """In order."""
    keys: Integers
    sums: Floats
    """Shaped (sums, entries): the rows, and then the units or whatever else was added up."""

    @classmethod
    def of(
        cls,
        *weights: Any,
        labels: Sequence[str] = ("",),
        label: Any = 0,
        hour: Any = NO_HOUR,
        cell: Any = 0,
    ) -> Self:
        """From arrays with a value for each row, or one for all."""
        size = np.broadcast(label, hour, cell, *weights).size
        if not size:
            return cls([], np.zeros(0, np.int64), np.zeros((len(weights), 0)))
        # Numbered without gaps, so that a plain array can mostly count them.
        first = int(np.min(hour))
        hours, cells = int(np.max(hour)) - first + 1, int(np.max(cell)) + 1
        codes = np.subtract(hour, first, dtype=np.int64)
        codes = codes + np.multiply(label, hours, dtype=np.int64) if len(labels) > 1 else codes
        codes = codes * cells + cell if cells > 1 else codes
        codes, sums = _add_up(np.broadcast_to(codes, size), weights, len(labels) * hours * cells)
        codes, cell = np.divmod(codes, cells)
        label, hour = np.divmod(codes, hours)
        keys = (hour + (first - NO_HOUR)) << _CELL_BITS | cell
        used = np.flatnonzero(np.bincount(label))
        names = [labels[index] for index in used.tolist()]
        return cls(names, keys | np.searchsorted(used, label) << _LABEL_AT, sums)

    @classmethod
    def by_name(cls, labels: Sequence[str], rows: Any) -> Self:
        """One entry for each label."""
        keys = np.arange(len(labels)) << _LABEL_AT
        return cls(labels, keys, np.array([rows, np.zeros(len(labels))]))

    @classmethod
    def total(cls, parts: Sequence["Counts"]) -> "Counts":
        """Entries that are left with no rows go, and so do their labels."""
        labels = sorted({label for part in parts for label in part.labels})
        keys = np.concatenate([part._keys_among(labels) for part in parts])
        order = keys.argsort(kind="stable")
        keys, sums = keys[order], np.concatenate([part.sums for part in parts], 1).take(order, 1)
        starts = np.flatnonzero(keys[1:] != keys[:-1]) + 1
        if len(starts) + 1 < len(keys):
            starts = np.append(0, starts)
            keys, sums = keys[starts], np.add.reduceat(sums, starts, axis=1)
        found = cls(labels, keys, sums)
        if sums[0].all():
            return found
        found = found[sums[0] != 0]
        used = [labels[index] for index in np.flatnonzero(np.bincount(found.label)).tolist()]
        return cls(used, found._keys_among(used), found.sums)

    def __getitem__(self, chosen: NDArray[np.bool_]) -> "Counts":
        return Counts(self.labels, self.keys[chosen], self.sums[:, chosen])

    def __neg__(self) -> "Counts":
        return Counts(self.labels, self.keys, -self.sums)

    def __reduce__(self) -> tuple[Any, ...]:
        return Counts, (self.labels, self.keys, self.sums)  # without what is cached

    @cached_property
    def label(self) -> Integers:
        return self.keys >> _LABEL_AT

    @cached_property
    def hour(self) -> Integers:
        """Since 1970."""
        return (self.keys >> _CELL_BITS & (1 << _HOUR_BITS) - 1) + NO_HOUR

    @cached_property
    def cell(self) -> Integers:
        return self.keys & (1 << _CELL_BITS) - 1

    def by_label(self, which: int = 0) -> dict[str, int]:
        sums = np.bincount(self.label, self.sums[which], len(self.labels))
        return {label: round(sum) for label, sum in zip(self.labels, sums.tolist(), strict=True)}

    def _keys_among(self, labels: Sequence[str]) -> Integers:
        if labels == self.labels or not len(self.keys):
            return self.keys
        position = {label: index for index, label in enumerate(labels)}
        moved = np.array([position.get(label, 0) for label in self.labels]) << _LABEL_AT
        return np.asarray(moved[self.label] | self.keys & (1 << _LABEL_AT) - 1)


Tally = Mapping[Topic, Counts]
NO_COUNTS = Counts([], np.zeros(0, np.int64), np.zeros((2, 0)))
Entries = Iterable[tuple[Topic, Counts]]


def tally_of(*entries: Entries) -> Tally:
    """Adds up those of one topic."""
    parts: dict[Topic, list[Counts]] = {}
    for topic, counts in (entry for own in entries for entry in own):
        if len(counts.keys):
            parts.setdefault(topic, []).append(counts)
    summed = {topic: Counts.total(own) for topic, own in parts.items()}
    return {topic: counts for topic, counts in summed.items() if len(counts.keys)}


def with_added(tally: Tally, entries: Entries) -> Tally:
    added = list(entries)
    topics = {topic for topic, _ in added}
    others = {topic: counts for topic, counts in tally.items() if topic not in topics}
    return {**others, **tally_of(((t, tally[t]) for t in tally if t in topics), added)}


def taken_away(entries: Entries) -> Entries:
    return ((topic, -counts) for topic, counts in entries)


def _add_up(codes: Integers, weights: Sequence[Any], possible: int) -> tuple[Integers, Floats]:
    distinct = None
    if possible > 4 * len(codes) + 2000:
        distinct, codes = np.unique(codes, return_inverse=True)
    rows = np.bincount(codes)
    found = np.flatnonzero(rows)
    sums = np.empty((len(weights), len(found)))
    for own, weight in zip(sums, weights, strict=True):
        is_each = isinstance(weight, np.ndarray)
        own[:] = np.bincount(codes, weight)[found] if is_each else rows[found] * weight
    return found if distinct is None else distinct, sums
