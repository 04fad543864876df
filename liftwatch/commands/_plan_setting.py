"""What `liftwatch plan` simulates: defaults or a running experiment, then the options on top."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import liftwatch
from liftwatch.analysis import wording
from liftwatch.analysis.decision.outlook import check_rule
from liftwatch.analysis.decision.verdicts import deciding_metrics
from liftwatch.analysis.design import MAX_ARMS, Design, Model, Rule
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.metrics.kind import Better
from liftwatch.analysis.priors.families import Prior
from liftwatch.analysis.simulation.draws import MIN_CONVERTERS, SECONDS_A_DAY, Baseline, Setting

DEFAULT_LOOKS, DEFAULT_LOOK_EVERY = 100, 1000
MOST_LOOKS_UNASKED = 250
DEFAULT_LIFT = 0.10

Part = TypeVar("Part", Baseline, Model, Rule)


@dataclass(frozen=True)
class Options:
    """None where the user gave nothing."""

    baseline: float | None
    order_variation: float | None
    better: Better | None
    arms: int | None
    split: str | None
    traffic: float | None
    units: int | None
    days: float | None
    look_every: int | None
    prior: Prior | None
    max_risk: float | None
    min_chance: float | None
    min_units: int | None
    min_converters: int | None
    min_duration: str | None
    max_duration: str | None
    runs: int


def before_launch(options: Options) -> tuple[Setting, list[str]]:
    """The setting, and notes on where it departs from the real experiment."""
    if options.baseline is None:
        raise UsageError(
            "Name a running experiment, or give the share of units that convert, as in "
            "`liftwatch plan --baseline 5%`."
        )
    metric = "conversion" if options.order_variation is None else "revenue"
    design = Design(("0", "1"), (0.5, 0.5), {metric: Model()}, metric, {})
    return _setting(design, {}, options, DEFAULT_LOOK_EVERY, units_so_far=0, traffic=None)


def of_experiment(folder: Path, name: str, options: Options) -> tuple[Setting, list[str]]:
    """Runs start afresh, with the baseline, traffic and spacing of looks seen so far."""
    project = liftwatch.Project(folder)
    design = project.design(name)
    enrolment, totals = project.stored_looks(name)
    baselines = {
        metric: baseline
        for metric in deciding_metrics(design)
        if (baseline := Baseline.of_control(totals[metric], design.models[metric].kind))
    }
    if design.primary not in baselines and options.baseline is None:
        raise UsageError(
            f"{name} gives no baseline for {design.primary}: that takes {MIN_CONVERTERS} "
            "converters in the control and, for a mean, no negative values. Give --baseline."
        )
    units = enrolment.units.sum(axis=1)
    steps = np.diff(units[:-1], prepend=0)
    look_every = max(1, round(np.median(steps))) if len(steps) else DEFAULT_LOOK_EVERY
    elapsed = 0 if enrolment.elapsed is None else enrolment.elapsed[-1]
    traffic = float(units[-1] * SECONDS_A_DAY / elapsed) if elapsed > 0 else None
    return _setting(design, baselines, options, look_every, int(units[-1]), traffic)


def default_lift(setting: Setting) -> float:
    design = setting.design
    model, rate = design.models[design.primary], setting.baselines[design.primary].rate
    if model.better == "lower":
        return -DEFAULT_LIFT
    return min(DEFAULT_LIFT, (model.kind.ceiling / rate - 1) / 2)


def _setting(
    design: Design,
    baselines: Mapping[str, Baseline],
    options: Options,
    look_every: int,
    units_so_far: int,
    traffic: float | None,
) -> tuple[Setting, list[str]]:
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
    return Setting(design, baselines, looks, look_every, traffic, options.runs), notes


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
    return replace(
        design,
        arms=design.arms
        if len(shares) == len(design.arms)
        else tuple(map(str, range(len(shares)))),
        shares=shares,
        models={**design.models, design.primary: model},
        guardrails={name: most for name, most in design.guardrails.items() if name in baselines},
        rule=_rule(design.rule, options),
    )


def _rule(rule: Rule, options: Options) -> Rule:
    given = {field.name: getattr(options, field.name) for field in fields(Rule)}
    for key in ("min_duration", "max_duration"):
        if given[key] is not None:
            given[key] = _duration(given[key], option=f"--{key.replace('_', '-')}")
    return _overridden(rule, **given)


def _duration(text: str, option: str) -> timedelta:
    from pydantic import TypeAdapter, ValidationError

    from liftwatch.analysis.keys import Duration

    try:
        return TypeAdapter(Duration).validate_python(text)
    except ValidationError:
        raise UsageError(f"{option} takes a duration such as 12h, 7d or 2w.") from None


def _shares(options: Options) -> tuple[float, ...] | None:
    if options.split is None:
        return None if options.arms is None else (1 / options.arms,) * options.arms
    try:
        parts = [float(part) for part in options.split.split(",")]
    except ValueError:
        parts = []
    if not 2 <= len(parts) <= MAX_ARMS or not all(1e-9 < part < 1e12 for part in parts):
        raise UsageError(f"--split takes 2 to {MAX_ARMS} numbers above 0, such as 90,10.")
    if options.arms not in (None, len(parts)):
        raise UsageError(f"--split has {len(parts)} parts, but --arms is {options.arms}.")
    return tuple(part / sum(parts) for part in parts)


def _overridden(settings: Part, **given: Any) -> Part:
    return replace(settings, **{key: value for key, value in given.items() if value is not None})
