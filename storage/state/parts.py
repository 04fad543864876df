"""The sums of the open look in parts, as the statistics take them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from liftwatch.analysis.breakdown import SUMS, Breakdown, Parts
from liftwatch.analysis.decision.open_look import WEEK
from liftwatch.analysis.decision.tally import NO_COUNTS, Counts
from liftwatch.analysis.totals import Floats
from liftwatch.storage.counting.arrays import Integers, look_up
from liftwatch.storage.counting.clock import DAY, FAR, HOUR, as_microseconds
from liftwatch.storage.counting.counted import Counted
from liftwatch.storage.counting.sums.parts import ENROLLED, MOST_DAYS, SINCE, UNITS, VALUES
from liftwatch.storage.settings.definition import Definition

MOST_SHOWN = 30

_OF_SUMS = [1, 2, 3, 4, 6, 7, 8, 9, 11]
"""Where a tally of values has those of `SUMS` after the first."""


def breakdown_of(definition: Definition, counted: Counted) -> Breakdown:
    experiment, first_hour = definition.experiment, counted.clock.first_hour
    names = [name for name, own in definition.values.items() if not own[0].up_to_quantile]
    enrolled = counted.tally.get(("enrolled", None, experiment.source))
    if definition.exposures.count or not enrolled:
        return Breakdown({}, {}, {})
    segments, days, since = {}, {}, {}
    if first_hour is not None:
        day = np.maximum(enrolled.hour - first_hour // HOUR, 0) // 24
        numbers, weeks = np.unique(day), np.unique(day // 7)
        units = _gathered(definition, len(numbers), numbers.searchsorted(day), enrolled)
        of_days, of_weeks = _dates(first_hour, numbers), _dates(first_hour, weeks * 7)
        for name in names:
            sums = _sums(
                definition, counted, name, ENROLLED, units, lambda c: numbers.searchsorted(c.hour)
            )
            days[name] = Parts(experiment.metrics[name], of_days, sums)
            segments[name, WEEK] = days[name].merged(of_weeks, weeks[:, None] == numbers // 7)
        since = dict(_since_exposure(definition, counted, enrolled, names))
    for number, column in enumerate(experiment.segments):
        own = counted.tally[topic := f"segment:{number}", None, experiment.source]
        shown, part_of = _largest_values(own)

        def position(counts: Counts, part_of: dict[str, int] = part_of) -> Integers:
            return np.array([part_of[label] for label in counts.labels], int)[counts.label]

        units = _gathered(definition, len(shown), position(own), own)
        for name in names:
            sums = _sums(definition, counted, name, topic, units, position)
            segments[name, column] = Parts(experiment.metrics[name], shown, sums)
    by_metric = sorted(segments, key=lambda key: key[0])
    return Breakdown({key: segments[key] for key in by_metric}, days, since)


def _dates(first_hour: int, days: Integers) -> list[str]:
    dates = (first_hour + days * DAY).astype("datetime64[us]").astype("datetime64[D]")
    return list(dates.astype(str).tolist())


def _largest_values(enrolled: Counts) -> tuple[list[str], dict[str, int]]:
    """The parts of a segment, and each value's among them. The rare ones are pooled."""
    units = enrolled.by_label()
    ranked = sorted(units, key=lambda value: -units[value])
    names = [
        v if rank < MOST_SHOWN or v == "(blank)" else "(other)" for rank, v in enumerate(ranked)
    ]
    shown = list(dict.fromkeys(names))
    return shown, dict(zip(ranked, map(shown.index, names), strict=True))


def _gathered(
    definition: Definition, parts: int, part: Integers, counts: Counts, which: Sequence[int] = (0,)
) -> Floats:
    """Shaped (parts, phases, arms, which). Sums that the tally lacks are zero."""
    cells = definition.shape[0] * definition.shape[1]
    at, found = part * cells + counts.cell, np.zeros((len(which), parts * cells))
    for own, index in zip(found, which, strict=True):
        if index < len(counts.sums):
            own[:] = np.bincount(at, counts.sums[index], len(own))
    return found.T.reshape(parts, *definition.shape, len(which))


def _sums(
    definition: Definition, counted: Counted, metric: str, segment: str, units: Floats, part: Any
) -> Floats:
    """Of the units whose windows have closed. `part` gives the position of each entry."""
    sums = np.zeros((*units.shape[:-1], len(SUMS)))
    sums[..., :1] = 0 if definition.waits[metric] else units
    for fact, into, which in ((VALUES, slice(1, None), _OF_SUMS), (UNITS, slice(1), [0])):
        if counts := counted.parts.get((fact, metric, segment)):
            sums[..., into] += _gathered(definition, len(sums), part(counts), counts, which)
    return _without_rounding(sums)


def _without_rounding(sums: Floats) -> Floats:
    """Where all the units with a value have been taken out again, nothing is left."""
    has_y, has_x = sums[..., 1:2] > 0, sums[..., 5:6] > 0
    sums[..., 2:5] *= has_y
    sums[..., 6:9] *= has_x
    sums[..., 9:] *= has_y & has_x
    return sums + 0.0


def _since_exposure(
    definition: Definition, counted: Counted, enrolled: Counts, names: Sequence[str]
) -> Iterator[tuple[str, Parts]]:
    """A cohort counts on a day once its last unit has completed it, as far as the rows reach."""
    experiment, (_, end), clock = definition.experiment, definition.span, counted.clock
    enrolled = enrolled[enrolled.hour >= (clock.first_hour or 0) // HOUR]
    cohorts = np.unique(enrolled.hour // 24)
    units = _gathered(definition, len(cohorts), cohorts.searchsorted(enrolled.hour // 24), enrolled)
    so_far = np.concatenate([0 * units[:1], units.cumsum(0)])
    for name in sorted(names):
        read = [
            experiment.metrics[t.metric] for value in definition.values[name] for t in value.terms
        ]
        reached = [clock.reached.get(experiment.source_of(metric), -FAR) for metric in read]
        if end and not all(metric.window for metric in read):
            reached.append(as_microseconds(end))
        yesterday = (min(reached) + 1) // DAY - 1
        days = min(definition.waits[name] // DAY or MOST_DAYS, MOST_DAYS, yesterday - cohorts[0])
        if days > 0:
            counts = counted.parts.get((VALUES, name, SINCE), NO_COUNTS)
            cohort, day = np.divmod(counts.hour, MOST_DAYS)
            is_whole = np.zeros(len(day), bool)
            is_whole[look_up(cohorts, cohort)[0]] = True
            is_whole &= day < np.minimum(yesterday - cohort, days)
            values = _gathered(definition, days, day[is_whole], counts[is_whole], _OF_SUMS)
            n = so_far[cohorts.searchsorted(yesterday - np.arange(days))]
            sums = _without_rounding(np.concatenate([n, values], -1))
            yield name, Parts(experiment.metrics[name], list(map(str, range(days))), sums)
