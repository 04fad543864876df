"""Counts an experiment's events into looks, redoing only the looks that new rows can change."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from liftwatch.analysis.decision.tally import Tally, taken_away, tally_of, with_added
from liftwatch.analysis.together import Ask, Work
from liftwatch.storage.counting.by_unit.steps import Steps, earliest_difference, steps_of
from liftwatch.storage.counting.carried import Carried, worth_keeping
from liftwatch.storage.counting.clock import FAR, Clock, read_clock
from liftwatch.storage.counting.counted import Counted, counted_from
from liftwatch.storage.counting.looks import Cuts, Looks, cut_looks
from liftwatch.storage.counting.periods import count_periods
from liftwatch.storage.counting.reading.reader import Job, Reader
from liftwatch.storage.counting.reading.subsets import mostly_new
from liftwatch.storage.counting.sums.levels import Stretch, still_holds, takes_levels
from liftwatch.storage.counting.sums.parts import (
    Largest,
    is_worn,
    largest_counted,
    newly_closed,
    whole_values,
)
from liftwatch.storage.counting.sums.running import Sums, add_up, stretches_of
from liftwatch.storage.counting.tally import check_labels
from liftwatch.storage.settings.definition import Definition


class Count(NamedTuple):
    counted: Counted
    carried: Carried | None = None


class _Whole(NamedTuple):
    """What is known of all the units together, whatever their looks."""

    clock: Clock
    tally: Tally
    parts: Tally
    largest: Mapping[str, Largest]


def count(reader: Reader, job: Job, earlier: Carried | None = None) -> Work[Count]:
    if job.definition.exposures.count:
        return Count(count_periods(reader.space.con, *job))
    updated = None
    if earlier and not mostly_new(reader.space, job.sources, earlier.batches):
        updated = yield from _update(reader, job, earlier)
    return updated or (yield from _from_the_start(reader, job))


def _from_the_start(reader: Reader, job: Job) -> Work[Count]:
    definition, (strata, arms) = job.definition, job.definition.shape
    shares = (yield [Ask(reader.whole, job)])[0]()
    tally = tally_of(*(steps.tally for steps in shares))
    check_labels(definition, tally.items())
    clock = read_clock(reader.space, definition, tally, job.sources)
    start = Looks.start(strata * arms)
    cuts = cut_looks(reader.space.con, definition, shares, clock, start, None)
    stretches = stretches_of(definition, shares, cuts, clock)
    sums = add_up(definition, shares, cuts, clock, stretches, {})

    last = {name: own[-1] for name, own in stretches.items()}
    entries, largest = zip(
        *(whole_values(definition, each, clock, last) for each in shares), strict=True
    )
    whole = _Whole(clock, tally, tally_of(*entries), _largest(definition, largest))
    return _finish(job, whole, cuts, sums, stretches, None)


def _update(reader: Reader, job: Job, earlier: Carried) -> Work[Count | None]:
    """None where it has to start over after all."""
    definition = job.definition
    [touched] = yield [Ask(reader.touched, (job, earlier.batches))]
    then, now = (steps_of(definition, events) for events in touched)
    whole = _with_changes(reader, job, earlier, then, now)
    clock, marks = whole.clock, earlier.marks
    holds = marks.place < earliest_difference(definition, then, now)
    holds &= marks.place <= clock.same_until(earlier.clock, definition)
    holds &= marks.place >= (-FAR if earlier.since is None else earlier.since)
    if not holds.any() or is_worn(whole.parts) or clock.is_behind(earlier.clock, definition):
        return None
    del touched, then, now
    kept = np.flatnonzero(holds)
    base = marks.take(kept[-1:])

    [events] = yield [Ask(reader.active, (job, int(base.place[0]), clock))]
    shares = [steps_of(definition, events, tally=False)]
    cuts = cut_looks(reader.space.con, definition, shares, clock, base, earlier.since)
    at_base = {name: own.take(kept[-1:], base.look) for name, own in earlier.sums.items()}
    for name, last in earlier.stretches.items():
        units = at_base[name].n.sum() + cuts.entering[name].sum()
        is_due = not still_holds(last, int(base.look[0]), units, cuts.elapsed[-1])
        if is_due and takes_levels(definition.values[name]):
            return None
    stretches = {name: [last] for name, last in earlier.stretches.items()}
    before = {name: _up_to(own, at_base[name], base) for name, own in earlier.sums.items()}
    sums = add_up(definition, shares, cuts, clock, stretches, before)
    closed = newly_closed(definition, shares[0], earlier.clock, clock, earlier.stretches)
    whole = whole._replace(parts=with_added(whole.parts, closed))
    return _finish(job, whole, cuts, sums, stretches, earlier)


def _with_changes(reader: Reader, job: Job, earlier: Carried, then: Steps, now: Steps) -> _Whole:
    """Takes the touched units out as they were, and adds them as they are."""
    definition = job.definition
    tally = with_added(earlier.tally, [*now.tally, *taken_away(then.tally)])
    check_labels(definition, tally.items())
    clock = read_clock(reader.space, definition, tally, job.sources)
    gone, _ = whole_values(definition, then, earlier.clock, earlier.stretches, sign=-1)
    new, largest = whole_values(definition, now, earlier.clock, earlier.stretches)
    others = {
        name: own.take(~np.isin(own.key, then.units.key)) for name, own in earlier.largest.items()
    }
    parts = with_added(earlier.parts, [*new, *gone])
    return _Whole(clock, tally, parts, _largest(definition, [others, largest]))


def _up_to(marked: Sums, at_base: Sums, base: Looks) -> Sums:
    """The base's sums, with a histogram that still tells the earlier marks apart."""
    bins = marked.bins and marked.bins.take(marked.bins.look <= base.look[0])
    return at_base._replace(bins=bins)


def _largest(definition: Definition, each: Sequence[Mapping[str, Largest]]) -> dict[str, Largest]:
    names = {name for own in each for name in own}
    arms = definition.shape[1]
    return {n: Largest.among([own[n] for own in each if n in own], arms) for n in sorted(names)}


def _finish(
    job: Job,
    whole: _Whole,
    cuts: Cuts,
    sums: Mapping[str, Sums],
    stretches: Mapping[str, Sequence[Stretch]],
    earlier: Carried | None,
) -> Count:
    definition, last = job.definition, {name: own[-1] for name, own in stretches.items()}
    counted = counted_from(definition, cuts, sums, stretches, whole.clock)
    largest = list(largest_counted(definition, whole.largest, whole.clock))
    counted = replace(counted, tally=whole.tally, parts=whole.parts, largest=largest)

    looks, older = cuts.looks, 0
    if earlier:
        older = int(earlier.marks.look.searchsorted(looks.look[0]))
        looks = Looks(
            *map(np.concatenate, zip(earlier.marks.take(slice(older)), looks, strict=True))
        )
    chosen = worth_keeping(looks.look[:-1])
    old, new = chosen[chosen < older], chosen[chosen >= older] - older
    marks = looks.take(chosen)
    marked = {name: own.take(new, marks.look) for name, own in sums.items()}
    if earlier:
        marked = {
            name: earlier.sums[name]._replace(bins=None).take(old, marks.look).followed_by(own)
            for name, own in marked.items()
        }
    batches = {name: rows.batch for name, rows in job.sources.items()}
    kept = batches, whole.clock, cuts.since, marks, marked, last
    return Count(counted, Carried(*kept, whole.tally, whole.parts, whole.largest))
