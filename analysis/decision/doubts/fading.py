"""The lift came from the units that enrolled early, and the later ones do not show it."""

from collections.abc import Iterator

import numpy as np

from liftwatch.analysis import wording
from liftwatch.analysis.breakdown import Parts
from liftwatch.analysis.decision.doubts.facts import Facts, Finding
from liftwatch.analysis.decision.doubts.split import changes_of_split
from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.naive import direction, estimate_naive
from liftwatch.analysis.estimates.segments import effects_of

_LATE_SHARES = (0.75, 0.5, 0.33, 0.2)
_CLEAR, _FAVOURS = 3.4, 1.645
"""In standard errors."""


def later_units(facts: Facts) -> Iterator[Finding]:
    metric, leader = facts.design.primary, facts.look.leader
    days, model = facts.breakdown.enrolled_days.get(metric), facts.design.models[metric]
    treatment = facts.design.arms.index(leader.arm) - 1
    halves = days and leader.shrunk_prob > 0.5 and faded(days, model, treatment)
    if halves and not changes_of_split(facts):  # which is in doubt already, and explains this
        early, late = estimate_naive(halves.totals, model).lift[:, treatment]
        yield Finding(
            f"The lift of {leader.arm} in {metric} is fading: {wording.lift(early)} among the "
            f"units that enrolled before {halves.names[1]}, and {wording.lift(late)} since.",
            "It may have been novelty. To judge by the later units alone, set `start`.",
            metric,
        )


def faded(days: Parts, model: Model, treatment: int) -> Parts | None:
    """The early and the late units, if the late show under half the lift, and not clearly any."""
    units = days.units.sum((1, 2))
    later = units[::-1].cumsum()[::-1] / max(units.sum(), 1)
    clearest, found = _CLEAR, None
    splits = [
        days.merged([days.names[0], days.names[cut]], [~is_late, is_late])
        for cut in sorted({int(np.abs(later - share).argmin()) for share in _LATE_SHARES} - {0})
        for is_late in [np.arange(len(units)) >= cut]
    ]
    effects = effects_of([halves.totals for halves in splits], model) if splits else []
    for halves, both in zip(splits, effects, strict=True):
        effect, variance = (each[:, treatment] for each in both)
        early, late = direction(model) * effect
        drop = (early - late) / np.sqrt(variance.sum())
        if drop > clearest and late < min(early / 2, _FAVOURS * np.sqrt(variance[1])):
            clearest, found = drop, halves
    return found


CHECKS = [later_units]
