"""Simulated experiments, each stopped at the first look where its rule ends it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from liftwatch.analysis.decision.verdicts import (
    NO_ARM,
    Evidence,
    Flags,
    Indices,
    Readiness,
    Verdict,
    Verdicts,
    decide,
    first_that_holds,
    readiness,
    weigh,
)
from liftwatch.analysis.design import Design, Rule
from liftwatch.analysis.estimates.naive import estimate_naive
from liftwatch.analysis.estimates.posterior import Posterior, estimate_conjugate
from liftwatch.analysis.simulation.draws import Block, Setting
from liftwatch.analysis.totals import Floats, Totals

SIGNIFICANT = 0.025
"""Each side of a two-sided 5% test."""

Judge = Callable[[Readiness, Mapping[str, Totals]], tuple[Floats, Mapping[str, Verdicts]]]
"""Gives the primary metric's estimated differences, and the verdicts of one or more named rules."""


@dataclass(frozen=True)
class Endings:
    """How each run ended under one rule. A run that never did has the verdict `CONTINUE`."""

    verdict: Indices
    arm: Indices
    look: Indices
    diff: Floats
    """The estimated difference of a shipped arm, at the look that shipped it."""

    @classmethod
    def none_yet(cls, runs: int) -> "Endings":
        verdict, arm = np.full(runs, Verdict.CONTINUE), np.full(runs, NO_ARM)
        return cls(verdict, arm, np.zeros(runs, np.intp), np.zeros(runs))

    @property
    def running(self) -> Flags:
        return np.equal(self.verdict, Verdict.CONTINUE)

    def record(self, run: Indices, look: Indices, verdicts: Verdicts, diff: Floats) -> None:
        """Takes rows that are ordered by run, then look."""
        ending = np.flatnonzero((verdicts.verdict != Verdict.CONTINUE) & self.running[run])
        ended, position = np.unique(run[ending], return_index=True)
        first = ending[position]
        self.verdict[ended], self.arm[ended] = verdicts.verdict[first], verdicts.arm[first]
        self.look[ended] = look[first]
        self.diff[ended] = diff[first, np.maximum(verdicts.arm[first] - 1, 0)]


def shrunk_rules(design: Design, rules: Mapping[str, Rule]) -> Judge:
    """The product's own rule. The rules may differ in `max_risk` and `min_chance`."""
    lenient = replace(design, rule=min(rules.values(), key=lambda rule: rule.min_chance))

    def judge(
        ready: Readiness, totals: Mapping[str, Totals]
    ) -> tuple[Floats, Mapping[str, Verdicts]]:
        evidence = weigh(lenient, totals)
        return evidence.primary.diff, {
            name: decide(replace(design, rule=rule), ready, evidence)
            for name, rule in rules.items()
        }

    return judge


def thresholds_alone(design: Design, name: str, estimate: Callable[..., Posterior]) -> Judge:
    """The rule's thresholds on any estimate, with no Bayes factor."""

    def judge(
        ready: Readiness, totals: Mapping[str, Totals]
    ) -> tuple[Floats, Mapping[str, Verdicts]]:
        posteriors = {
            metric: estimate(each, design.models[metric], intervals=False)
            for metric, each in totals.items()
        }
        primary = posteriors[design.primary]
        risks = {metric: posteriors[metric].risk for metric in design.guardrails}
        unbounded = np.full_like(primary.prob, np.inf)
        evidence = Evidence(totals[design.primary], primary, unbounded, risks)
        return primary.diff, {name: decide(design, ready, evidence)}

    return judge


def flat_prior_rule(design: Design, name: str) -> Judge:
    """The same thresholds on the conjugate estimate, which shrinks nothing."""
    models = {key: replace(m, conjugate_prior=(1.0, 1.0)) for key, m in design.models.items()}
    return thresholds_alone(replace(design, models=models), name, estimate_conjugate)


def peeking_z_test(design: Design, name: str) -> Judge:
    """Stops at the first significant look, after the rule's own minimums. It has no guardrails."""

    def judge(
        ready: Readiness, totals: Mapping[str, Totals]
    ) -> tuple[Floats, Mapping[str, Verdicts]]:
        naive = estimate_naive(totals[design.primary], design.models[design.primary])
        verdicts = first_that_holds(
            ready,
            keep_control=np.all(naive.p_value > 1 - SIGNIFICANT, axis=1),
            shippable=naive.p_value < SIGNIFICANT,
            equivalent=np.zeros_like(ready.too_soon),
            cost=naive.p_value,
        )
        return naive.diff, {name: verdicts}

    return judge


def run_until_decided(
    setting: Setting, blocks: Iterable[Block], judges: Sequence[Judge]
) -> dict[str, Endings]:
    """Every rule sees the same draws. A judge is spared the runs that all its rules have ended."""
    design = setting.design
    endings: dict[str, Endings] = {}
    running = np.ones((len(judges), setting.runs), bool)
    for block in blocks:
        ready = readiness(design, block.enrolment, block.totals)
        can_end = (ready.invalid | ~ready.collecting | ready.time_is_up).reshape(setting.runs, -1)
        for judge, its_runs in zip(judges, running, strict=True):
            rows = np.flatnonzero(can_end & its_runs[:, None])
            totals = {metric: each[rows] for metric, each in block.totals.items()}
            diff, verdicts = judge(ready[rows], totals)
            run, offset = np.divmod(rows, len(block.looks))
            for name, each in verdicts.items():
                ending = endings.setdefault(name, Endings.none_yet(setting.runs))
                ending.record(run, block.looks.start + offset, each, diff)
            its_runs[:] = np.any([endings[name].running for name in verdicts], axis=0)
        if not running.any():
            break
    return endings
