"""What `liftwatch plan` simulates: defaults or a running experiment, then the options on top."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from typing import Any, TypeVar

import numpy as np

from liftwatch.analysis import wording
from liftwatch.analysis.decision.outlook import check_rule
from liftwatch.analysis.design import MAX_ARMS, Design, Model, Rule
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.metrics.scales import Better
from liftwatch.analysis.priors.prior import Prior
from liftwatch.analysis.simulation.draws import MIN_CONVERTERS, SECONDS_A_DAY, Baseline, Setting
from liftwatch.analysis.totals import Enrolment, Totals

DEFAULT_LOOKS, DEFAULT_LOOK_EVERY = 100, 1000
MOST_LOOKS_UNASKED = 250

Part = TypeVar("Part", Baseline, Model, Rule)


@dataclass(frozen=True)
class Options:
    """None where the user gave nothing."""

    baseline: float | None
    order_variation: float | None
    better: Better | None
    arms: int | None
    split: list[float] | None
    traffic: float | None
    units: int | None
    days: float | None
    look_every: int | None
    prior: Prior | None
    max_risk: float | None
    min_chance: float | None
    min_units: int | None
    min_converters: int | None
    min_duration: timedelta | None
    max_duration: timedelta | None
    runs: int


def before_launch(options: Options) -> Setting:
    if options.baseline is None:
        raise UsageError(
            "Name a running experiment, or give the share of units that convert, as in "
            "`liftwatch plan --baseline 5%`."
        )
    metric = "conversion" if options.order_variation is None else "revenue"
    design = Design(("0", "1"), (0.5, 0.5), {metric: Model()}, metric, {})
    return _setting(design, {}, options, DEFAULT_LOOK_EVERY, units_so_far=0, traffic=None)


def of_experiment(
    design: Design, enrolment: Enrolment, totals: Mapping[str, Totals], options: Options
) -> Setting:
    """Runs start afresh, with the baseline, traffic and spacing of looks seen so far."""
    baselines = {
        metric: baseline
        for metric in design.deciding
        if (baseline := Baseline.of_control(totals[metric], design.models[metric].kind))
    }
    if design.primary not in baselines and options.baseline is None:
        raise UsageError(
            f"The experiment gives no baseline for {design.primary}: that takes {MIN_CONVERTERS} "
            "converters in the control and, for a mean, no negative values. Give --baseline."
        )
    units = enrolment.units.sum(axis=1)
    steps = np.diff(units[:-1], prepend=0)
    look_every = max(1, round(np.median(steps))) if len(steps) else DEFAULT_LOOK_EVERY
    elapsed = 0 if enrolment.elapsed is None else enrolment.elapsed[-1]
    traffic = float(units[-1] * SECONDS_A_DAY / elapsed) if elapsed > 0 else None
    return _setting(design, baselines, options, look_every, int(units[-1]), traffic)


def _setting(
    design: Design,
    baselines: Mapping[str, Baseline],
    options: Options,
    look_every: int,
    units_so_far: int,
    traffic: float | None,
) -> Setting:
    seen = baselines.get(design.primary, Baseline(rate=0))
    primary = _overridden(seen, rate=options.baseline, variation=options.order_variation)
    baselines = {**baselines, design.primary: primary}
    notes = [
        f"The guardrail {metric} is left out: its data gives no baseline to simulate."
        for metric in design.guardrails
        if metric not in baselines
    ]
    design = _design(design, options, baselines)
    check_rule(design)

    traffic, look_every = options.traffic or traffic, options.look_every or look_every
    if traffic is None and design.rule.min_duration:
        notes.append(
            "With no --traffic there is no calendar, so min_duration and max_duration do not apply."
        )
    units = _horizon(options, traffic)
    if units is None:
        minimum = (traffic or 0) * design.rule.min_duration.total_seconds() / SECONDS_A_DAY
        units = max(DEFAULT_LOOKS * look_every, 2 * units_so_far, 2 * minimum)
    days_allowed = design.rule.time_limit / timedelta(days=1)
    if traffic and units > (units_in_time := math.ceil(traffic * days_allowed)):
        notes.append(
            f"A horizon of {wording.days(units / traffic)} is beyond max_duration, so experiments "
            f"end undecided after {wording.days(days_allowed)}. --max-duration allows longer."
        )
        units = units_in_time
    if options.look_every is None and units > MOST_LOOKS_UNASKED * look_every:
        notes.append(
            f"To save time this looks less often than every {look_every:,} units, which slightly "
            f"lowers the error rates. --look-every {look_every} simulates every look."
        )
        look_every *= math.ceil(units / look_every / MOST_LOOKS_UNASKED)
    look_every = min(look_every, math.ceil(units))
    looks = math.ceil(units / look_every)
    return Setting(design, baselines, looks, look_every, traffic, options.runs, notes)


def _horizon(options: Options, traffic: float | None) -> float | None:
    if options.days is None:
        return options.units
    if options.units is not None:
        raise UsageError("--units and --days both set the horizon. Give one of them.")
    if traffic is None:
        raise UsageError("--days needs --traffic, the units that enrol in a day.")
    return max(1, round(options.days * traffic))


def _design(design: Design, options: Options, baselines: Mapping[str, Baseline]) -> Design:
    model = _overridden(
        design.models[design.primary],
        type=None if options.order_variation is None else "revenue",
        better=options.better,
        prior=options.prior,
    )
    shares = _shares(options) or design.shares
    arms = design.arms if len(shares) == len(design.arms) else tuple(map(str, range(len(shares))))
    rule = {field.name: getattr(options, field.name) for field in fields(Rule)}
    return replace(
        design,
        arms=arms,
        shares=shares,
        models={**design.models, design.primary: model},
        guardrails={name: most for name, most in design.guardrails.items() if name in baselines},
        rule=_overridden(design.rule, **rule),
    )


def _shares(options: Options) -> tuple[float, ...] | None:
    split, arms = options.split, options.arms or len(options.split or ())
    if not arms:
        return None
    if not 2 <= arms <= MAX_ARMS:
        raise UsageError(f"--arms and --split take 2 to {MAX_ARMS} arms, not {arms:,}.")
    if split and len(split) != arms:
        raise UsageError(f"--split has {len(split)} parts, but --arms is {arms}.")
    return tuple(part / sum(split) for part in split) if split else (1 / arms,) * arms


def _overridden(settings: Part, **given: Any) -> Part:
    return replace(settings, **{key: value for key, value in given.items() if value is not None})
