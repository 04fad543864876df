"""A plan as tables for people and as JSON for scripts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from liftwatch.analysis import wording
from liftwatch.analysis.design import Rule
from liftwatch.analysis.simulation.detection import Detection
from liftwatch.analysis.simulation.draws import Setting
from liftwatch.analysis.simulation.plan import Measured, Outcome, Plan
from liftwatch.terminal import plain, table

RULES = {
    "shrunk": "your rule",
    "tuned": "tuned rule",
    "flat_prior": "flat prior",
    "z_test": "peeking z-test",
}
LEGEND = """\
± is one Monte Carlo standard error. Losses and overstatement are shares of the baseline.
The flat prior has your thresholds, but shrinks nothing and needs no Bayes factor. The z-test
stops at the first two-sided p < 0.05. Both keep your rule's minimums and its max_duration."""


def as_record(plan: Plan) -> dict[str, Any]:
    setting, design, tuned = plan.setting, plan.setting.design, plan.tuned
    return {
        "setting": {
            "metric": design.primary,
            **asdict(design.models[design.primary]),
            "baselines": {name: asdict(each) for name, each in setting.baselines.items()},
            "guardrails": dict(design.guardrails),
            "shares": design.shares,
            "rule": _rule_table(design.rule),
            "looks": setting.looks,
            "look_every": setting.look_every,
            "units_a_day": setting.units_a_day,
            "lift": plan.lift,
            "runs": setting.runs,
            "seed": plan.seed,
        },
        "tuned_rule": tuned and _rule_table(tuned),
        "scenarios": {
            scenario: {
                rule: {name: each._asdict() for name, each in vars(outcome).items()}
                for rule, outcome in outcomes.items()
            }
            for scenario, outcomes in plan.scenarios.items()
        },
        "notes": setting.notes,
    }


def as_text(plan: Plan) -> str:
    several = len(plan.setting.design.arms) > 2
    titles = {
        "aa": "No true difference (A/A)",
        "lift": f"True lift of {wording.lift(plan.lift)}{' in one arm' if several else ''}",
        "prior": "Lifts drawn from the prior",
    }
    tables = [_table(plan.setting, titles[name], each) for name, each in plan.scenarios.items()]
    return "\n\n".join(filter(None, (_heading(plan.setting), *tables, LEGEND, _advice(plan))))


def detection(setting: Setting, found: Detection) -> str:
    design, pace = setting.design, setting.units_a_day
    lines = [f"With a true lift of {wording.lift(found.lift)} in {design.primary}, from the start:"]
    for share, units in found.units.items():
        if units is None:
            lines.append(f"  under {share:.0%} of tests ever ship it; `--lift` shows how they end.")
            continue
        line = f"  {share:.0%} of tests ship it by about {float(f'{units:.2g}'):,.0f} units"
        if pace:
            late = units / pace > design.rule.time_limit / timedelta(days=1)
            line += f", or {wording.days(units / pace)}{', past max_duration' * late}"
        lines.append(f"{line}.")
    return "\n".join(map(plain, lines))


def _heading(setting: Setting) -> str:
    design, rule = setting.design, setting.design.rule
    baseline, units = setting.baselines[design.primary], setting.looks * setting.look_every
    values = f", values vary by {baseline.variation:.2g}× their mean"
    pace = setting.units_a_day
    calendar = f" ({wording.days(units / pace)} at {wording.count(pace)} a day)" if pace else ""
    minimum = f", min_duration {wording.days(rule.min_duration / timedelta(days=1))}"
    guardrails = f"Guardrails, with no true effect: {wording.listed(list(design.guardrails))}."
    lines = (
        f"{setting.runs:,} simulated experiments a scenario, with {len(design.arms)} arms.",
        f"Baseline of {design.primary}: {wording.percent(baseline.rate)} convert"
        f"{values if baseline.variation else ''}.",
        f"Up to {units:,} units{calendar}, with a look every {setting.look_every:,}.",
        f"Rule: max_risk {wording.threshold(rule.max_risk)}, min_chance "
        f"{wording.threshold(rule.min_chance)}{minimum if pace else ''}.",
        *([guardrails] if design.guardrails else []),
        *setting.notes,
    )
    return "\n".join(map(plain, lines))


def _table(setting: Setting, title: str, outcomes: Mapping[str, Outcome]) -> str:
    rows: dict[str, Callable[[Outcome], str]] = {
        "ship": lambda outcome: _percent(outcome.ship, 1),
        "  of an arm that is no better": lambda outcome: _percent(outcome.false_ship, 1),
        "keep control": lambda outcome: _percent(outcome.keep_control, 1),
        "tie": lambda outcome: _percent(outcome.tie, 1),
        "invalid": lambda outcome: _percent(outcome.invalid, 1),
        "undecided": lambda outcome: _percent(outcome.undecided, 1),
        "mean loss of shipped arms": lambda outcome: _percent(outcome.loss, 3),
        "their lift is overstated by": lambda outcome: _percent(outcome.overstatement, 1),
        "mean shortfall from the best": lambda outcome: _percent(outcome.shortfall, 2),
        "mean units to a decision": lambda outcome: _with_error(outcome.units, 0),
    }
    if setting.units_a_day:
        rows["mean days to a decision"] = lambda outcome: _with_error(outcome.days, 1)
    return table(
        [title, *(RULES[name] for name in outcomes)],
        [[label, *map(cell, outcomes.values())] for label, cell in rows.items()],
    )


def _advice(plan: Plan) -> str | None:
    tuned, own = plan.tuned, plan.setting.design.rule
    if tuned is None:
        return None
    goal = f"under {wording.threshold(plan.false_ships)} of A/A tests ship within this horizon"
    lead = f"With this rule {goal}:"
    if tuned.min_chance <= own.min_chance:
        lead = f"Your rule is strict enough. This is the most lenient one with which {goal}:"
    return f"{lead}\n  max_risk = {tuned.max_risk:g}\n  min_chance = {tuned.min_chance:g}"


def _rule_table(rule: Rule) -> dict[str, Any]:
    return {
        key: f"{value / timedelta(days=1):.10g}d" if isinstance(value, timedelta) else value
        for key, value in asdict(rule).items()
    }


def _percent(measured: Measured, decimals: int) -> str:
    return _with_error(measured, decimals, 100, "%")


def _with_error(measured: Measured, decimals: int, scale: float = 1, unit: str = "") -> str:
    if measured.value is None:
        return wording.MISSING
    value = f"{scale * measured.value:z,.{decimals}f}{unit}"
    if measured.error is None:
        return value
    # Rounded up, so that an error never shows as smaller than it is.
    error = math.ceil(scale * measured.error * 10**decimals - 1e-9) / 10**decimals
    return f"{value} ±{error:,.{decimals}f}"
