"""The rule: one verdict for each look. Runs and simulations both decide here."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from liftwatch.analysis.design import Design
from liftwatch.analysis.estimates import Posterior, estimate_shrunk
from liftwatch.analysis.sample_ratio import sample_ratio_p
from liftwatch.analysis.totals import Enrolment, Floats, Totals
from liftwatch.analysis.validity import MISMATCH_P, SEVERAL_ARMS_SHARE

Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

NO_ARM = -1


class Verdict(IntEnum):
    """In order of precedence: the first that holds wins."""

    INVALID = 0
    COLLECTING = 1
    KEEP_CONTROL = 2
    SHIP = 3
    TIE = 4
    CONTINUE = 5

    @property
    def label(self) -> str:
        return self.name.lower()


DECISIONS = (Verdict.KEEP_CONTROL, Verdict.SHIP, Verdict.TIE)


@dataclass(frozen=True)
class Readiness:
    """What the rule asks of the counts and the calendar, before any estimate. Shaped (looks,)."""

    srm_p: Floats
    several_arms_share: Floats
    mismatch: Flags
    in_several_arms: Flags
    few_units: Flags
    few_converters: Flags
    too_soon: Flags
    unmeasured: Flags
    """Shaped (looks, guardrails): some arm has too few units, as while windows are still open."""

    @property
    def invalid(self) -> Flags:
        return self.mismatch | self.in_several_arms

    @property
    def collecting(self) -> Flags:
        return self.few_units | self.few_converters

    def __getitem__(self, looks: Indices) -> "Readiness":
        return Readiness(*(values[looks] for values in vars(self).values()))


@dataclass(frozen=True)
class Checks:
    """What the rule asks of the posteriors. Shaped (looks, treatments) unless noted."""

    low_risk: Flags
    likely_better: Flags
    likely_worse: Flags
    guardrails: Mapping[str, Flags]
    shippable: Flags
    """Low in risk, likely better, and within every guardrail."""
    control_low_risk: Flags
    """Shaped (looks,), as is `equivalent`."""
    equivalent: Flags


@dataclass(frozen=True)
class Verdicts:
    """`arm` is the one to use: the winner for `ship`, 0 for `keep_control`, else `NO_ARM`."""

    verdict: Indices
    arm: Indices


def deciding_metrics(design: Design) -> list[str]:
    """The metrics whose posteriors `decide` needs."""
    return list(dict.fromkeys((design.primary, *design.guardrails)))


def shrunk_posteriors(design: Design, totals: Mapping[str, Totals]) -> dict[str, Posterior]:
    """No more than `decide` needs."""
    return {
        metric: estimate_shrunk(totals[metric], design.models[metric], intervals=False)
        for metric in deciding_metrics(design)
    }


def readiness(design: Design, enrolment: Enrolment, totals: Mapping[str, Totals]) -> Readiness:
    rule, primary = design.rule, totals[design.primary]
    srm_p = sample_ratio_p(enrolment.units, design.shares)
    share = enrolment.in_several_arms / np.maximum(enrolment.units.sum(axis=1), 1)
    elapsed = np.full(len(share), np.inf) if enrolment.elapsed is None else enrolment.elapsed
    # An empty arm must not win, or pass a guardrail, on the prior alone.
    fewest = np.stack([totals[name].n.min(axis=1) for name in (design.primary, *design.guardrails)])
    few_units = fewest < max(rule.min_units, 1)
    return Readiness(
        srm_p=srm_p,
        several_arms_share=share,
        mismatch=srm_p < MISMATCH_P,
        in_several_arms=share > SEVERAL_ARMS_SHARE,
        few_units=few_units[0],
        few_converters=primary.converters.sum(axis=1) < rule.min_converters,
        too_soon=~(elapsed >= rule.min_duration.total_seconds()),
        unmeasured=few_units[1:].T,
    )


def check(design: Design, ready: Readiness, posteriors: Mapping[str, Posterior]) -> Checks:
    """An undefined estimate passes no check."""
    rule, primary = design.rule, posteriors[design.primary]
    low_risk = primary.risk <= rule.max_risk
    likely_better = primary.prob >= rule.min_chance
    guardrails = {
        name: (posteriors[name].risk <= most) & ~unmeasured[:, None]
        for (name, most), unmeasured in zip(
            design.guardrails.items(), ready.unmeasured.T, strict=True
        )
    }
    control_regret, least_regret = primary.regret[:, 0], primary.regret[:, 1:].min(axis=1)
    return Checks(
        low_risk=low_risk,
        likely_better=likely_better,
        likely_worse=primary.prob <= 1 - rule.min_chance,
        guardrails=guardrails,
        shippable=np.logical_and.reduce([low_risk, likely_better, *guardrails.values()]),
        control_low_risk=control_regret <= rule.max_risk,
        equivalent=np.maximum(control_regret, least_regret) <= rule.max_risk / 2,
    )


def decide(design: Design, ready: Readiness, posteriors: Mapping[str, Posterior]) -> Verdicts:
    checks = check(design, ready, posteriors)
    return first_that_holds(
        ready,
        keep_control=checks.control_low_risk & checks.likely_worse.all(axis=1),
        shippable=checks.shippable,
        equivalent=checks.equivalent,
        cost=posteriors[design.primary].regret[:, 1:],
    )


def first_that_holds(
    ready: Readiness, *, keep_control: Flags, shippable: Flags, equivalent: Flags, cost: Floats
) -> Verdicts:
    """Of several shippable treatments, the one of least `cost` wins."""
    conditions = {
        Verdict.INVALID: ready.invalid,
        Verdict.COLLECTING: ready.collecting,
        Verdict.KEEP_CONTROL: keep_control,
        Verdict.SHIP: shippable.any(axis=1) & ~ready.too_soon,
        Verdict.TIE: equivalent & ~ready.too_soon,
    }
    verdict = np.select(list(conditions.values()), list(conditions), Verdict.CONTINUE)
    arm = np.select(
        [verdict == Verdict.SHIP, verdict == Verdict.KEEP_CONTROL],
        [least(cost, among=shippable) + 1, 0],
        NO_ARM,
    )
    return Verdicts(verdict, arm)


def least(cost: Floats, among: Flags) -> Indices:
    """Each look's column of least cost. Rounding never picks between equals: the first wins."""
    cost = np.where(among, cost, np.inf)
    lowest = cost.min(axis=1, keepdims=True)
    column: Indices = (cost <= lowest + 1e-8 * np.abs(lowest)).argmax(axis=1)
    return column
