"""Roughly how long a verdict will take: the rule, applied to totals grown into the future."""

from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from liftwatch.analysis.decision.verdicts import DECISIONS, Flags, judge, posteriors
from liftwatch.analysis.design import MAX_UNITS, Design, Model
from liftwatch.analysis.estimates.posterior import Posterior, estimate_shrunk
from liftwatch.analysis.together import Work
from liftwatch.analysis.totals import Enrolment, Floats, Totals

GROWTH = np.geomspace(0.03, 3000, 24)
"""The further units that are tried, as multiples of those so far."""
LEANING = 0.8
"""Past this chance that some treatment is better, a tie is no likely ending."""
_DAY = timedelta(days=1)
_MOMENT = 1e-6
"""In days: keeps rounding from leaving a future just short of the limit that it stands for."""


class Wait(NamedTuple):
    """None where it cannot be told."""

    units: int | None = None
    days: float | None = None
    in_time: bool | None = None


def time_to_verdict(
    design: Design,
    enrolment: Enrolment,
    totals: Mapping[str, Totals],
    units_a_day: float | None,
    days_to_end: float | None,
) -> Work[Wait]:
    """From one undecided look. It aims at the median wait, which may run past the time left."""
    if not totals[design.primary].converters.any():
        return Wait()
    so_far = float(enrolment.units.sum())
    age = 0.0 if enrolment.elapsed is None else float(enrolment.elapsed[0]) / _DAY.total_seconds()
    pace = so_far / age if units_a_day is None and age > 0 else units_a_day
    units = GROWTH * so_far
    if enrolment.elapsed is None or pace is None:
        decided = yield from _decided(design, totals, units, None)
        return Wait(_roughly(units[decided].min())) if decided.any() else Wait()

    days_left = design.rule.time_limit / _DAY - age + _MOMENT
    last_units = pace * days_left
    if days_to_end is not None and days_to_end < days_left:
        # After `end`, the units whose windows are still open come to count as well.
        days_left = max(days_to_end, 0)
        last_units = pace * days_left + max(so_far - totals[design.primary].n.sum(), 0)
    if (too_soon := design.rule.min_duration / _DAY - age) > 0 and pace > 0:
        units = np.append(units, pace * (too_soon + _MOMENT))
    days = np.append(units / pace if pace > 0 else np.full(len(units), np.inf), days_left)
    units = np.append(units, min(last_units, MAX_UNITS))
    decided = yield from _decided(design, totals, units, age + days)
    if not decided.any():
        return Wait(in_time=False)
    wait, needed = min(zip(days[decided].tolist(), units[decided].tolist(), strict=True))
    if pace > 0:
        return Wait(_roughly(needed), wait, wait <= days_left)
    return Wait(in_time=True) if decided[-1] else Wait(_roughly(needed), None, False)


def _decided(
    design: Design, totals: Mapping[str, Totals], units: Floats, ages: Floats | None
) -> Work[Flags]:
    """Whether each future, with `units` more and at an age in days, has a likely decision."""
    shrunk = yield from posteriors(estimate_shrunk, design, totals, design.deciding)
    endings = _likely_differences(design, totals[design.primary], shrunk[design.primary])
    diffs = {metric: posterior.diff for metric, posterior in shrunk.items()}
    diffs[design.primary] = endings.repeat(len(units), axis=0)
    added = np.outer(np.tile(units, len(endings)), design.shares)
    grown = {name: _grown(totals[name], design.models[name], diffs[name], added) for name in diffs}
    elapsed = None if ages is None else np.tile(ages, len(endings)) * _DAY.total_seconds()
    # Only the future units, which follow the plan, are put to the sample-ratio test.
    verdicts = yield from judge.work(design, Enrolment(added, np.zeros(len(added)), elapsed), grown)
    return np.asarray(np.isin(verdicts.verdict, DECISIONS).reshape(len(endings), -1).any(axis=0))


def _roughly(units: float) -> int:
    return max(1, round(float(f"{units:.2g}")))


def _likely_differences(design: Design, totals: Totals, posterior: Posterior) -> Floats:
    """A row of E|mⱼ − m₀| with the estimate's sign and, while a tie is likely, a row of zeros.

    The estimate itself would not do: near zero it says "never", though the truth is rarely zero.
    """
    diff = posterior.diff
    gain = diff if design.models[design.primary].better == "higher" else -diff
    pooled = np.where(np.isnan(posterior.lift), totals.absolute.sum(), totals.total.sum())
    loss = posterior.risk * np.abs(pooled) / totals.n.sum()
    expected: Floats = np.copysign(np.maximum(gain + 2 * loss, np.abs(diff)), diff)
    may_tie = 1 - LEANING < posterior.prob.max() < LEANING
    return np.vstack([expected, np.zeros_like(diff)]) if may_tie else expected


def _grown(totals: Totals, model: Model, diffs: Floats, added: Floats) -> Totals:
    """The totals after `added` more units, shaped (futures, arms), that differ by `diffs`."""
    units = max(totals.n.sum(), 1)
    offset = np.pad(np.nan_to_num(diffs), ((0, 0), (1, 0)))
    mean = (totals.total.sum() - offset @ totals.n.T) / units + offset
    grown = Totals(
        n=totals.n + added,
        converters=totals.converters + added * totals.converters.sum() / units,
        total=totals.total + added * mean,
        m2=totals.m2 + added * totals.m2.sum() / units,
        absolute=totals.absolute + added * np.maximum(totals.absolute.sum() / units, abs(mean)),
    )
    return model.kind.made_possible(grown)
