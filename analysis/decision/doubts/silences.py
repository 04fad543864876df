"""Finds the hours in which rows stopped arriving, judged by their own rate."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from liftwatch.analysis.decision.doubts.weighing import log_ratio
from liftwatch.analysis.totals import Floats

Flags = NDArray[np.bool_]

DAY, WEEK = 24, 168
_LAG = 2 * DAY
"""A feed may run this far behind, and further by a night."""
_NIGHT = 18
_TRICKLE = 0.05
"""A day with under this share of the usual rows is silent."""
_BY_CHANCE = 1e-5


def silences(rows: Floats, activity: Floats, hours: range) -> Iterator[slice]:
    """Spells of a day or more without `rows`, although `activity` went on. Both are by hour.

    A spell is ordinary if it comes every week, if it is the first weekend, or if it is the
    last two days.
    """
    if not rows.any():
        return
    spells = [spell for spell in _runs(_silent(rows)) if rows[: spell.start].any()]
    if not spells:
        return
    spelled, idle = np.zeros(len(rows), int), _silent(activity)
    for number, spell in enumerate(spells, start=1):
        spelled[spell] = number
    weekend = (np.arange(hours.start, hours.stop) // DAY + 3) % 7 >= 5  # 1970 began on a Thursday
    first_weekend = weekend & ~_in_next_weeks(spelled == 0)
    for number, spell in enumerate(spells, start=1):
        earlier = np.flatnonzero(rows[: spell.start])
        if len(earlier) < 2:
            continue
        step, is_last = np.median(np.diff(earlier)), spell.stop == len(rows)
        usual = idle | _in_next_weeks((spelled > 0) & (spelled != number))
        unusual = (~(usual if is_last else usual | first_weekend))[spell].sum()
        needed = _LAG + _NIGHT + step if is_last else max(DAY, 2 * step - 1)
        judged = slice(spell.start, spell.stop - _LAG * is_last)
        # The rate may have changed for good, so the weeks on either side must agree.
        beside = [
            slice(max(earlier[0], spell.start - back), spell.start) for back in (WEEK, len(rows))
        ]
        beside += [] if is_last else [slice(spell.stop, min(spell.stop + WEEK, len(rows)))]
        if unusual >= needed and all(_falls_short(rows, activity, each, judged) for each in beside):
            yield spell


def drop_in_one_arm(own: Floats, others: Floats, share: float, to: float) -> slice | None:
    """The hours in which an arm's rows fell, beside the other arms', `to` a part of the usual.

    `share` is the arm's share of the units. An arm's rows come and go with the others' whatever
    the traffic does, so a few hours can be enough to tell.
    """
    guess = 10 * np.array([share, 1 - share])  # stands in where the arm never had a row
    counts = np.stack([own, others], axis=1)
    clock = np.arange(len(own)) % DAY
    by_clock = np.transpose([np.bincount(clock, own), np.bincount(clock, others)])
    usual = by_clock.sum(0) + guess
    fallen = usual * [to / 2, 1]
    gains = np.append(0, (counts @ np.log(fallen / fallen.sum() * usual.sum() / usual)).cumsum())
    stop = int((gains - np.minimum.accumulate(gains)).argmax())
    start = int(gains[: stop + 1].argmin())
    # Among the many spans within a series, some look odd by chance; few reach its end.
    for span, needed in (
        (slice(start, stop), 5.5 + np.log(usual.sum())),
        (slice(int(gains[:-1].argmin()), len(own)), 7.5),
    ):
        inside = counts[span].sum(0)
        # The arms may differ in the time of day at which their outcomes come.
        outside = by_clock[clock[span][:DAY]].sum(0) + guess - inside
        due = inside[1] * outside[0] / outside[1]
        is_large = due - inside[0] >= np.sqrt(usual[0])
        if inside[0] <= to * due and is_large and log_ratio(inside, outside) >= needed:
            return span
    return None


def _silent(rows: Floats) -> Flags:
    """The hours of every 24 in a row that hold no more than a trickle."""
    if len(rows) < DAY:
        return np.zeros(len(rows), bool)
    so_far = np.append(0, rows.cumsum())
    days = so_far[DAY:] - so_far[:-DAY]
    ranked = np.sort(days)
    usual = ranked[np.searchsorted(ranked.cumsum(), ranked.sum() / 2)]  # the median row's day
    if ranked[0] > _TRICKLE * usual:
        return np.zeros(len(rows), bool)
    return np.convolve(days <= _TRICKLE * usual, np.ones(DAY)) > 0


def _runs(flags: Flags) -> list[slice]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return [slice(int(start), int(stop)) for start, stop in edges.reshape(-1, 2)]


def _in_next_weeks(flags: Flags) -> Flags:
    """Whether the same hour is flagged a week earlier or later."""
    padded = np.pad(flags, WEEK)
    return padded[: -2 * WEEK] | padded[2 * WEEK :]


def _falls_short(rows: Floats, activity: Floats, usual: slice, spell: slice) -> bool:
    """Of the rows due by the clock, and of those due by the activity, whichever are fewer."""
    by_clock = (spell.stop - spell.start) / (usual.stop - usual.start)
    ratio = min(by_clock, activity[spell].sum() / max(activity[usual].sum(), 1))
    had, has = rows[usual].sum(), rows[spell].sum()
    return bool(has <= 0.2 * ratio * had and betainc(had, has + 1, 1 / (1 + ratio)) < _BY_CHANCE)
