"""How many units the rule needs to ship a true lift of a given size."""

import math
from dataclasses import dataclass, replace
from datetime import timedelta

import numpy as np

from liftwatch.analysis.decision.verdicts import Verdict
from liftwatch.analysis.estimates.naive import direction
from liftwatch.analysis.simulation.draws import Setting, draw_looks, means_with_lift
from liftwatch.analysis.simulation.stopping import run_until_decided, shrunk_rules

SHARES = (0.5, 0.8)
_LOOKS, _MOST_RUNS = 100, 1000
_ERRORS = 6
"""The horizon is where the lift has this many standard errors."""


@dataclass(frozen=True)
class Detection:
    lift: float
    units: dict[float, int | None]
    """By when each of `SHARES` of the runs has shipped it; None if fewer ever do."""


def detect(setting: Setting, size: float, seed: int) -> Detection:
    """`size` is for the better. `max_duration` is ignored, so as to tell how far off it is."""
    design = setting.design
    lift, baseline = (
        direction(design.models[design.primary]) * size,
        setting.baselines[design.primary],
    )
    spread = baseline.variance_left * ((1 + baseline.variation**2) / baseline.rate - 1)
    rule, per_unit = design.rule, 1 / design.shares[0] + 1 / design.shares[1]
    horizon = max(
        spread * per_unit * (_ERRORS / size) ** 2,
        2 * (setting.units_a_day or 0) * (rule.min_duration / timedelta(days=1)),
        2 * rule.min_converters / baseline.rate,
        2 * max(rule.min_units, _LOOKS) / min(design.shares),
    )
    design = replace(design, rule=replace(rule, max_duration=timedelta.max))
    step, runs = math.ceil(horizon / _LOOKS), min(setting.runs, _MOST_RUNS)
    setting = replace(setting, design=design, looks=_LOOKS, look_every=step, runs=runs)
    blocks = draw_looks(setting, means_with_lift(setting, lift), np.random.default_rng(seed))
    [endings] = run_until_decided(
        setting, blocks, [shrunk_rules(design, {"": design.rule})]
    ).values()
    shipped = np.sort(endings.look[(endings.verdict == Verdict.SHIP) & (endings.arm == 1)]) * step
    enough = {share: math.ceil(share * runs) for share in SHARES}
    return Detection(
        lift, {s: int(shipped[n - 1]) if n <= len(shipped) else None for s, n in enough.items()}
    )
