"""All that the looks see of some units: when each enrols, and what adds to its values when."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from liftwatch.analysis.decision.tally import Entries
from liftwatch.analysis.metrics.kind import Value
from liftwatch.analysis.totals import Floats
from liftwatch.storage.counting.arrays import Hashes, Integers, digest, is_first
from liftwatch.storage.counting.by_unit.outcomes import Outcomes, attribute
from liftwatch.storage.counting.by_unit.reasons import Reason
from liftwatch.storage.counting.by_unit.units import Units, enrol
from liftwatch.storage.counting.clock import FAR, MICROSECOND
from liftwatch.storage.counting.reading.events import Events
from liftwatch.storage.counting.sums.decimals import Decimals
from liftwatch.storage.counting.tally import check_labels, tally_entries
from liftwatch.storage.events.columns import number_column
from liftwatch.storage.settings.definition import Definition


class Gains(NamedTuple):
    """The outcomes that add to one metric's values, by unit and time."""

    unit: Integers
    happened: Integers
    amounts: Sequence[Decimals]
    """For each of the values."""
    size: Floats | None = None
    """For a quantile, the outcome's own amount."""

    def take(self, chosen: Integers) -> "Gains":
        size = None if self.size is None else self.size[chosen]
        amounts = [each.take(chosen) for each in self.amounts]
        return Gains(self.unit[chosen], self.happened[chosen], amounts, size)

    def totals(self, *within: Any) -> tuple[Integers, list[Floats]]:
        """Where each unit's outcomes begin, and what they add up to; apart by `within`."""
        starts = np.flatnonzero(is_first(self.unit, *within))
        sums = [each.map(lambda d: np.add.reduceat(d, starts, axis=1)) for each in self.amounts]
        return starts, [each.tidy().floats() for each in sums]


class History(NamedTuple):
    """The units that had a metric's outcomes before their exposure."""

    unit: Integers
    terms: Floats
    """Shaped (values + 1, units): what each value came to, and the log of one plus the rows."""


@dataclass(frozen=True)
class Steps:
    units: Units
    gains: Mapping[str, Gains]
    history: Mapping[str, History]
    tally: Entries
    identity: Any = None
    """For each unit, a number that is the same throughout one reading."""

    def known_at(self, gains: Gains, wait: int) -> Integers:
        return np.maximum(gains.happened, self.units.place[gains.unit] + wait)


def steps_of(definition: Definition, events: Mapping[str, Events], *, tally: bool = True) -> Steps:
    seen = events[definition.experiment.source]
    units, exposures = enrol(definition, seen)
    outcomes = attribute(definition, events, units)
    gains, history = {}, {}
    for name, values in definition.values.items():
        gains[name] = _gains(definition, values, outcomes, {})
        if definition.experiment.adjust and not values[0].up_to_quantile:
            history[name] = _history(definition, values, outcomes)
    entries = list(tally_entries(definition, events, units, exposures, outcomes)) if tally else []
    check_labels(definition, entries)
    identity = units.names.index if seen.rows.source.unit else seen.columns["row"][exposures.first]
    return Steps(units, gains, history, entries, identity)


def earliest_difference(definition: Definition, then: Steps, now: Steps) -> int:
    """The first place at which the looks can tell the two apart. Both are of one reading."""
    if not len(then.units):
        return int(now.units.place.min(initial=FAR))
    hashes, places = zip(*_hashed(definition, then), *_hashed(definition, now), strict=True)
    signs = np.repeat([-1, 1], len(hashes) // 2).repeat(list(map(len, hashes)))
    _, which = np.unique(np.concatenate(hashes), return_inverse=True)
    return int(np.concatenate(places)[np.bincount(which, signs)[which] != 0].min(initial=FAR))


def _hashed(definition: Definition, steps: Steps) -> Iterator[tuple[Hashes, Integers]]:
    units = steps.units
    who = digest(steps.identity, units.cell, units.place)
    yield digest(who, *units.covariates), units.place
    yield digest(who[units.crossing] + np.uint64(1), units.crossed_at), units.crossed_at
    for name, gains in steps.gains.items():
        of_metric, known_at = (
            np.uint64(hash(name) % 2**63),
            steps.known_at(gains, definition.waits[name]),
        )
        amounts: list[Any] = [each.hashes() for each in gains.amounts]
        amounts += [] if gains.size is None else [gains.size]
        yield digest(who[gains.unit] + of_metric, known_at, *amounts), known_at
        if history := steps.history.get(name):
            yield digest(who[history.unit] - of_metric, *history.terms), units.place[history.unit]


def _gains(
    definition: Definition,
    values: Sequence[Value],
    outcomes: Mapping[str, Outcomes],
    chosen: Mapping[str, Integers],
) -> Gains:
    """Of each metric that the values are made of, the `chosen` outcomes, or those that count."""
    parts = []
    for name in dict.fromkeys(term.metric for value in values for term in value.terms):
        own, column = outcomes[name], definition.experiment.metrics[name].value
        index = chosen[name] if chosen else np.flatnonzero(own.counted)
        amount = ones = Decimals.whole(np.ones(len(index), np.int64))
        if column:
            amount = own.events.columns[number_column(column)].values.take(own.owned.rows[index])
        amounts = []
        for value in values:
            adds = [
                (ones if value.is_flag or term.counts_rows else amount).times(term.sign)
                for term in value.terms
                if term.metric == name
            ]
            amounts.append(sum(adds[1:], adds[0]) if adds else ones.times(0))
        size = amount.floats() if values[0].up_to_quantile else None
        parts.append(Gains(own.owned.unit[index], own.known[index], amounts, size))
    if len(parts) == 1:
        return parts[0]
    unit, happened = (np.concatenate([part[field] for part in parts]) for field in (0, 1))
    amounts = [Decimals.joined(each) for each in zip(*(p.amounts for p in parts), strict=True)]
    return Gains(unit, happened, amounts).take(np.lexsort((happened, unit)))


def _history(
    definition: Definition, values: Sequence[Value], outcomes: Mapping[str, Outcomes]
) -> History:
    span, chosen = definition.experiment.history // MICROSECOND, {}
    for name in (term.metric for value in values for term in value.terms):
        owned, is_before = outcomes[name].owned, outcomes[name].reason == Reason.BEFORE_EXPOSURE
        chosen[name] = np.flatnonzero(is_before & (owned.latest >= owned.place - span))
    if not any(map(len, chosen.values())):
        return History(np.zeros(0, np.int64), np.zeros((len(values) + 1, 0)))
    gains = _gains(definition, values, outcomes, chosen)
    starts, sums = gains.totals()
    unit, first = gains.unit[starts], values[0].terms[0].metric
    rows = np.bincount(
        unit.searchsorted(outcomes[first].owned.unit[chosen[first]]), None, len(unit)
    )
    limited = [np.fmin(own, value.fixed_cap) for own, value in zip(sums, values, strict=True)]
    return History(unit, np.stack([*limited, np.log1p(rows)]))
