"""The split has changed over time, or is off in a segment.

The arms then hold different kinds of units, and what sets those apart passes for an effect.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri

from liftwatch.analysis import wording
from liftwatch.analysis.decision.doubts.facts import Facts, Finding
from liftwatch.analysis.decision.doubts.weighing import log_ratio
from liftwatch.analysis.decision.open_look import WEEK
from liftwatch.analysis.decision.validity import MISMATCH_P
from liftwatch.analysis.estimates.sample_ratio import sample_ratio_p
from liftwatch.analysis.totals import Floats

_BY_CHANCE = 2e-5
"""For one hour; every hour is tried."""
_MOST_CHANGES = 10


def changed_split(facts: Facts) -> Iterator[Finding]:
    if not (changes := changes_of_split(facts)):
        return
    enrolled = facts.enrolled_by_hour
    starts = sorted({*changes, *(phase.start for phase in facts.phases)})
    splits = {
        start: _planned(units)
        for start, units in zip(starts, np.add.reduceat(enrolled, starts), strict=True)
        if units.any()
    }
    last = list(splits).index(changes[-1])
    before, after = (
        "/".join(map(str, each)) for each in list(splits.values())[last - 1 : last + 1]
    )
    lines = ", ".join(
        f"{{ from = {facts.time_of(start):%Y-%m-%dT%H:%M:%SZ}, split = {split} }}"
        for start, split in splits.items()
    )
    yield Finding(
        f"The split changed from {before} to {after} around "
        f"{wording.moment(facts.time_of(changes[-1]))}, so a trend over time can pass for a lift.",
        f"If that was meant, check these times and shares, and in place of `split` set "
        f"phases = [{lines}].",
    )


def split_in_segments(facts: Facts) -> Iterator[Finding]:
    """Losses in one segment can hide in the whole, or cancel those in another."""
    columns = {column: parts for (_, column), parts in facts.breakdown.segments.items()}
    columns.pop(WEEK, None)
    plans = facts.design.phases or [facts.design.shares]
    tests = len(plans) * sum(len(parts.names) for parts in columns.values())
    if facts.look.verdict == "invalid" or (columns and changes_of_split(facts)):
        return
    for column, parts in columns.items():
        for units, shares in zip(parts.units.swapaxes(0, 1), plans, strict=True):
            if all(shares) and tests * (p := sample_ratio_p(units, shares)).min() < MISMATCH_P:
                worst = int(p.argmin())
                counts = zip(facts.design.arms, units[worst], strict=True)
                yield Finding(
                    f'Among the units whose {column} is "{parts.names[worst]}", the split is '
                    "off by more than chance explains: "
                    f"{wording.listed([f'{arm} has {wording.count(n)}' for arm, n in counts])}.",
                    "Check assignment and logging there, and that no arm changes that column.",
                )


def changes_of_split(facts: Facts) -> list[int]:
    """Indices into `facts.hours`, in order, of those within a phase that could bias the lift."""
    enrolled, found = facts.enrolled_by_hour, list[int]()
    for phase in facts.phases:
        spans, changes = [phase], list[int]()
        while spans and len(changes) < _MOST_CHANGES:
            span = spans.pop()
            if cut := _clearest_change(enrolled[span]):
                changes.append(cut := span.start + cut)
                spans += [slice(span.start, cut), slice(cut, span.stop)]
        found += changes if changes and _could_bias(facts, enrolled[phase]) else []
    return sorted(found)


def _clearest_change(enrolled: Floats) -> int | None:
    before = enrolled.cumsum(0)[:-1]
    statistics = 2 * log_ratio(before, enrolled.sum(0) - before)
    if len(before) and statistics.max() > chdtri(enrolled.shape[1] - 1, _BY_CHANCE):
        return len(before) - int(statistics[::-1].argmax())  # the last of equals has new units
    return None


def _could_bias(facts: Facts, enrolled: Floats) -> bool:
    """If the metric doubled over time, the lift would be off by up to the arms' `lead`."""
    so_far = enrolled.cumsum(0) / np.maximum(enrolled.sum(0), 1)
    lead, totals = np.ptp(so_far, axis=1).max(), facts.totals[facts.design.primary]
    error = 2 * np.sqrt(totals.m2.sum()) / max(totals.absolute.sum(), 1e-300)
    return bool(lead > min(error / 4, 0.02))


def _planned(units: Floats) -> list[float]:
    """The roundest percentages that fit."""
    shares = 100 * units / units.sum()
    error = np.sqrt(shares * (100 - shares) / units.sum())
    for step in (100 / len(units), 5, 1, 0.1):
        rounded = step * (shares / step).round()
        if (np.abs(rounded - shares) <= 3 * error).all() and np.isclose(rounded.sum(), 100):
            break
    return [int(x) if x.is_integer() else x for x in rounded.round(1).tolist()]


CHECKS = [changed_split, split_in_segments]
