"""How a rule behaves, measured on simulated experiments: false ships, loss and time to decide."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import betaincinv

from liftwatch.analysis import wording
from liftwatch.analysis.decision.verdicts import DECISIONS, Flags, Verdict
from liftwatch.analysis.design import Rule
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.estimates.naive import direction
from liftwatch.analysis.simulation.draws import (
    Block,
    Setting,
    draw_looks,
    means_from_prior,
    means_with_lift,
)
from liftwatch.analysis.simulation.stopping import (
    Endings,
    Judge,
    flat_prior_rule,
    peeking_z_test,
    run_until_decided,
    shrunk_rules,
)
from liftwatch.analysis.totals import Floats

Report = Callable[[float], None]
"""Told the share of the work that is done."""

CHANCES = (0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.96, 0.97, 0.98, 0.99, 0.995, 0.999, 0.9999)
CONFIDENCE = 0.95
DEFAULT_LIFT = 0.10


class Measured(NamedTuple):
    """A mean over runs and its Monte Carlo standard error; None where too few runs have one."""

    value: float | None
    error: float | None


@dataclass(frozen=True)
class Outcome:
    """One rule over many runs. Losses and overstatement are shares of the control's true mean."""

    ship: Measured
    keep_control: Measured
    tie: Measured
    invalid: Measured
    undecided: Measured
    false_ship: Measured
    """Runs that shipped an arm which is no better than control."""
    loss: Measured
    """Against control, among shipped arms."""
    overstatement: Measured
    """Estimated gain less true gain, among shipped arms."""
    shortfall: Measured
    """Against the best arm, over all runs; those that shipped nothing keep control."""
    units: Measured
    """To the decision, among the runs that reached one. Likewise `days`."""
    days: Measured


@dataclass(frozen=True)
class Plan:
    setting: Setting
    lift: float
    false_ships: float | None
    seed: int
    scenarios: dict[str, dict[str, Outcome]]
    """By scenario (`aa`, `lift`, `prior`), then by rule."""
    tuned: Rule | None


def make_plan(
    setting: Setting,
    lift: float | None = None,
    false_ships: float | None = None,
    seed: int = 0,
    report: Report = lambda share: None,
) -> Plan:
    """With `false_ships`, a rule is tuned to that rate, then measured on fresh draws."""
    design = setting.design
    lift = _default_lift(setting) if lift is None else lift
    *streams, for_truth, for_tuning = np.random.default_rng(seed).spawn(5)
    truths = {
        "aa": means_with_lift(setting, 0),
        "lift": means_with_lift(setting, lift),
        "prior": means_from_prior(setting, design.models[design.primary].prior, for_truth),
    }
    passes = len(truths) + (false_ships is not None)
    reports = (_part(report, done, passes) for done in range(passes))
    rules = {"shrunk": design.rule}
    if false_ships is not None:
        rules["tuned"] = tune(setting, false_ships, for_tuning, next(reports))
    judges = [
        shrunk_rules(design, rules),
        flat_prior_rule(design, "flat_prior"),
        peeking_z_test(design, "z_test"),
    ]
    scenarios = {
        name: measure(setting, means, judges, random, next(reports))
        for (name, means), random in zip(truths.items(), streams, strict=True)
    }
    return Plan(setting, lift, false_ships, seed, scenarios, rules.get("tuned"))


def measure(
    setting: Setting,
    means: Floats,
    judges: Sequence[Judge],
    random: Generator,
    report: Report = lambda share: None,
) -> dict[str, Outcome]:
    """Each rule's outcome where the true means, shaped (runs, arms), are `means`."""
    endings = run_until_decided(setting, _reported(setting, means, random, report), judges)
    return {name: _outcome(setting, means, each) for name, each in endings.items()}


def tune(setting: Setting, false_ships: float, random: Generator, report: Report) -> Rule:
    """The rule with the lowest `min_chance` at and above which A/A ships stay under the rate.

    "Under" holds with 95% confidence, so more runs allow a more lenient rule.
    """
    needed = math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-false_ships))
    goal = f"false ships under {wording.threshold(false_ships)}"
    if setting.runs < needed:
        raise UsageError(f"Showing {goal} takes at least {needed:,} runs. Use more runs.")
    rules = {str(chance): replace(setting.design.rule, min_chance=chance) for chance in CHANCES}
    blocks = _reported(setting, means_with_lift(setting, 0), random, report)
    endings = run_until_decided(setting, blocks, [shrunk_rules(setting.design, rules)])
    ships = np.array([(endings[name].verdict == Verdict.SHIP).sum() for name in rules])
    holds = betaincinv(ships + 1, setting.runs - ships, CONFIDENCE) <= false_ships
    if not holds[-1]:
        raise UsageError(
            f"Even min_chance = {CHANCES[-1]} did not show {goal}. Use more runs, or a higher rate."
        )
    return list(rules.values())[-int(np.logical_and.accumulate(holds[::-1]).sum())]


def _default_lift(setting: Setting) -> float:
    """For the better, and at most halfway to the highest possible mean."""
    model = setting.design.models[setting.design.primary]
    room = model.kind.ceiling / setting.baselines[setting.design.primary].rate - 1
    return -DEFAULT_LIFT if model.better == "lower" else min(DEFAULT_LIFT, room / 2)


def _part(report: Report, done: int, parts: int) -> Report:
    return lambda share: report((done + share) / parts)


def _reported(
    setting: Setting, means: Floats, random: Generator, report: Report
) -> Iterator[Block]:
    for block in draw_looks(setting, means, random):
        report(block.looks[-1] / setting.looks)
        yield block


def _outcome(setting: Setting, means: Floats, endings: Endings) -> Outcome:
    design = setting.design
    sign = direction(design.models[design.primary])
    gains = sign * (means / means[:, :1] - 1)
    shipped = endings.verdict == Verdict.SHIP
    gain = gains[np.arange(setting.runs), np.where(shipped, endings.arm, 0)]
    estimated = sign * endings.diff / means[:, 0]
    units = endings.look[np.isin(endings.verdict, DECISIONS)] * float(setting.look_every)
    return Outcome(
        ship=_share(shipped),
        keep_control=_share(endings.verdict == Verdict.KEEP_CONTROL),
        tie=_share(endings.verdict == Verdict.TIE),
        invalid=_share(endings.verdict == Verdict.INVALID),
        undecided=_share(endings.running | (endings.verdict == Verdict.INCONCLUSIVE)),
        false_ship=_share(shipped & (gain <= 0)),
        loss=_mean(np.maximum(-gain, 0)[shipped]),
        overstatement=_mean((estimated - gain)[shipped]),
        shortfall=_mean(gains.max(axis=1) - gain),
        units=_mean(units),
        days=_mean(units / setting.units_a_day) if setting.units_a_day else Measured(None, None),
    )


def _share(flags: Flags) -> Measured:
    """The error counts one more run of each kind, so that a share of zero is not called exact."""
    runs, hits = len(flags), int(flags.sum())
    padded = (hits + 1) / (runs + 2)
    return Measured(hits / runs, math.sqrt(padded * (1 - padded) / runs))


def _mean(values: NDArray[np.floating]) -> Measured:
    runs = len(values)
    return Measured(
        float(values.mean()) if runs else None,
        float(values.std(ddof=1)) / math.sqrt(runs) if runs > 1 else None,
    )
