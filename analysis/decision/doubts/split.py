"""The split has changed over time. The arms then hold units of different days, and any trend in
the metric passes for an effect."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtri

from liftwatch.analysis import wording
from liftwatch.analysis.decision.doubts.facts import Facts, Finding
from liftwatch.analysis.decision.doubts.weighing import log_ratio
from liftwatch.analysis.totals import Floats

_BY_CHANCE = 2e-5
"""For one hour; every hour is tried."""
_MOST_CHANGES = 10


def changed_split(facts: Facts) -> Iterator[Finding]:
    if changes := changes_of_split(facts):
        enrolled, last = facts.enrolled_by_hour, changes[-1]
        before, after = (
            "/".join(map(str, _planned(units.sum(0))))
            for units in (enrolled[[0, *changes][-2] : last], enrolled[last:])
        )
        yield Finding(
            f"The split changed from {before} to {after} around "
            f"{wording.moment(facts.time_of(last))}, so a trend over time can pass for a lift.",
            f"To count from then on, set start = {facts.time_of(last):%Y-%m-%dT%H:%M:%SZ} and "
            f"split = [{after.replace('/', ', ')}].",
        )


def changes_of_split(facts: Facts) -> list[int]:
    """Indices into `facts.hours`, in order. Empty if they are too small to bias the lift."""
    enrolled = facts.enrolled_by_hour
    spans, changes = [slice(0, len(enrolled))], list[int]()
    while spans and len(changes) < _MOST_CHANGES:
        span = spans.pop()
        if cut := _clearest_change(enrolled[span]):
            changes.append(cut := span.start + cut)
            spans += [slice(span.start, cut), slice(cut, span.stop)]
    return sorted(changes) if changes and _could_bias(facts) else []


def _clearest_change(enrolled: Floats) -> int | None:
    before = enrolled.cumsum(0)[:-1]
    statistics = 2 * log_ratio(before, enrolled.sum(0) - before)
    if len(before) and statistics.max() > chdtri(enrolled.shape[1] - 1, _BY_CHANCE):
        return len(before) - int(statistics[::-1].argmax())  # the last of equals has new units
    return None


def _could_bias(facts: Facts) -> bool:
    """If the metric doubled over time, the lift would be off by up to the arms' `lead`."""
    enrolled = facts.enrolled_by_hour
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


CHECKS = [changed_split]
