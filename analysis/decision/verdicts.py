"""The rule: one verdict for each look. Runs and simulations both decide here."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from liftwatch.analysis.decision.validity import MISMATCH_P, SEVERAL_ARMS_SHARE
from liftwatch.analysis.design import Design
from liftwatch.analysis.estimates.bayes_factor import bayes_factor, needed_factor
from liftwatch.analysis.estimates.posterior import Posterior, estimate_conjugate, estimate_shrunk
from liftwatch.analysis.estimates.sample_ratio import sample_ratio_p
from liftwatch.analysis.estimates.stacking import ask
from liftwatch.analysis.together import Shared, Work
from liftwatch.analysis.totals import Enrolment, Floats, Totals

Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

NO_ARM = -1


class Verdict(IntEnum):
    """In order of precedence: the first that holds wins."""

    INVALID = 0
    KEEP_CONTROL = 1
    SHIP = 2
    TIE = 3
    INCONCLUSIVE = 4
    COLLECTING = 5
    CONTINUE = 6

    @property
    def label(self) -> str:
        return self.name.lower()


DECISIONS = (Verdict.KEEP_CONTROL, Verdict.SHIP, Verdict.TIE)


@dataclass(frozen=True)
class Readiness:
    """What the rule asks of the counts and the calendar, before any estimate. Shaped (looks,)."""

    srm_p: Floats
    tested_units: Floats
    """Shaped (looks, arms), as is the next: those of the phase whose split fits least."""
    planned_shares: Floats
    several_arms_share: Floats
    mismatch: Flags
    in_several_arms: Flags
    few_units: Flags
    few_converters: Flags
    too_soon: Flags
    ended: Flags
    too_long: Flags
    unmeasured: Flags
    """Shaped (looks, guardrails): some arm has too few units, as while windows are still open."""

    @property
    def invalid(self) -> Flags:
        return self.mismatch | self.in_several_arms

    @property
    def collecting(self) -> Flags:
        return self.few_units | self.few_converters

    @property
    def time_is_up(self) -> Flags:
        return self.ended | self.too_long

    def __getitem__(self, looks: Indices) -> "Readiness":
        return Readiness(*(values[looks] for values in vars(self).values()))


@dataclass(frozen=True)
class Evidence:
    """What the rule sees of the metrics."""

    totals: Totals
    """The primary metric's, as are the next two."""
    primary: Posterior
    bayes_factor: Floats
    """Zero at looks where no treatment has `min_chance`, since nothing there depends on it."""
    guardrail_risks: Mapping[str, Floats]
    """NaN while no unit has a value, since a loss is then a share of nothing."""


@dataclass(frozen=True)
class Checks:
    """What the rule asks of the evidence. Shaped (looks, treatments) unless noted."""

    low_risk: Flags
    likely_better: Flags
    likely_worse: Flags
    beyond_luck: Flags
    guardrails: Mapping[str, Flags]
    shippable: Flags
    """Low in risk, likely better, beyond luck, and within every guardrail."""
    control_low_risk: Flags
    """Shaped (looks,), as is `equivalent`."""
    equivalent: Flags


@dataclass(frozen=True)
class Verdicts:
    """`arm` is the one to use, or `NO_ARM`.

    That is the winner for `ship`, 0 for `keep_control`, and the safest arm for `inconclusive`.
    """

    verdict: Indices
    arm: Indices


@Shared
def judge(design: Design, enrolment: Enrolment, totals: Mapping[str, Totals]) -> Work[Verdicts]:
    """The whole rule, from totals. Only those of `design.deciding` are read."""
    evidence = yield from weigh.work(design, totals)
    return decide(design, readiness(design, enrolment, totals), evidence)


def posteriors(
    estimate: Callable[..., Posterior],
    design: Design,
    totals: Mapping[str, Totals],
    metrics: Collection[str],
) -> Work[Mapping[str, Posterior]]:
    """Without intervals, which the rule does not need."""
    asks = [ask(estimate, totals[name], design.models[name], intervals=False) for name in metrics]
    return dict(zip(metrics, (yield asks), strict=True))


@Shared
def weigh(
    design: Design,
    totals: Mapping[str, Totals],
    shrunk: Mapping[str, Posterior] | None = None,
    conjugate: Mapping[str, Posterior] | None = None,
) -> Work[Evidence]:
    """A caller that has the posteriors already passes them in.

    A guardrail's risk is the larger of two: on thin data the shrunk one is only the prior's.
    """
    if shrunk is None:
        shrunk = yield from posteriors(estimate_shrunk, design, totals, design.deciding)
    if conjugate is None:
        conjugate = yield from posteriors(estimate_conjugate, design, totals, design.guardrails)
    risks = {
        name: np.where(
            totals[name].absolute.any(axis=1, keepdims=True),
            np.maximum(shrunk[name].risk, conjugate[name].risk),
            np.nan,
        )
        for name in design.guardrails
    }
    counted, primary = totals[design.primary], shrunk[design.primary]
    factor = np.zeros_like(primary.prob)
    ahead = (primary.prob >= design.rule.min_chance).any(axis=1)
    [factor[ahead]] = yield [ask(bayes_factor, counted[ahead], design.models[design.primary])]
    return Evidence(counted, primary, factor, risks)


def readiness(design: Design, enrolment: Enrolment, totals: Mapping[str, Totals]) -> Readiness:
    rule, primary = design.rule, totals[design.primary]
    srm_p, tested_units, planned_shares = _least_fitting_split(design, enrolment)
    units = enrolment.units.sum(axis=1)
    share = enrolment.in_several_arms / np.maximum(units, 1)
    elapsed, never = enrolment.elapsed, np.zeros(len(units), bool)
    # An empty arm must not win, or pass a guardrail, on the prior alone.
    fewest = np.stack([totals[name].n.min(axis=1) for name in (design.primary, *design.guardrails)])
    few_units = fewest < max(rule.min_units, 1)
    return Readiness(
        srm_p=srm_p,
        tested_units=tested_units,
        planned_shares=planned_shares,
        several_arms_share=share,
        mismatch=srm_p < MISMATCH_P,
        in_several_arms=share > SEVERAL_ARMS_SHARE,
        few_units=few_units[0],
        few_converters=primary.converters.sum(axis=1) < rule.min_converters,
        too_soon=never if elapsed is None else ~(elapsed >= rule.min_duration.total_seconds()),
        ended=never if enrolment.ended is None else enrolment.ended & (units > 0),
        too_long=never
        if elapsed is None
        else (elapsed >= rule.time_limit.total_seconds()) & (units > 0),
        unmeasured=few_units[1:].T,
    )


def _least_fitting_split(design: Design, enrolment: Enrolment) -> tuple[Floats, Floats, Floats]:
    """Each phase is tested apart, and its p is multiplied by their number."""
    units, shares = enrolment.units[:, None], np.array([design.shares])
    if enrolment.by_phase is not None:
        counted = np.all(design.phases, axis=1)
        units, shares = enrolment.by_phase[:, counted], np.array(design.phases)[counted]
    p = np.stack(list(map(sample_ratio_p, units.swapaxes(0, 1), shares)), axis=1)
    worst = p.argmin(1)
    return np.minimum(len(shares) * p.min(1), 1), units[np.arange(len(p)), worst], shares[worst]


def check(design: Design, ready: Readiness, evidence: Evidence) -> Checks:
    """An undefined estimate passes no check."""
    rule, primary = design.rule, evidence.primary
    low_risk = primary.risk <= rule.max_risk
    likely_better = primary.prob >= rule.min_chance
    beyond_luck = evidence.bayes_factor >= needed_factor(design)
    guardrails = {
        name: (evidence.guardrail_risks[name] <= most) & ~unmeasured[:, None]
        for (name, most), unmeasured in zip(
            design.guardrails.items(), ready.unmeasured.T, strict=True
        )
    }
    control_regret, least_regret = primary.regret[:, 0], primary.regret[:, 1:].min(axis=1)
    return Checks(
        low_risk=low_risk,
        likely_better=likely_better,
        likely_worse=primary.prob <= 1 - rule.min_chance,
        beyond_luck=beyond_luck,
        guardrails=guardrails,
        shippable=np.logical_and.reduce(
            [low_risk, likely_better, beyond_luck, *guardrails.values()]
        ),
        control_low_risk=control_regret <= rule.max_risk,
        equivalent=np.maximum(control_regret, least_regret) <= rule.max_risk / 2,
    )


def decide(design: Design, ready: Readiness, evidence: Evidence) -> Verdicts:
    checks, regret = check(design, ready, evidence), evidence.primary.regret
    eligible = np.ones(regret.shape, bool)
    for passed in (~ready.collecting[:, None], *checks.guardrails.values()):
        eligible[:, 1:] &= passed
    return first_that_holds(
        ready,
        keep_control=checks.control_low_risk & checks.likely_worse.all(axis=1),
        shippable=checks.shippable,
        equivalent=checks.equivalent,
        cost=regret[:, 1:],
        safest=least(regret, among=eligible),
    )


def first_that_holds(
    ready: Readiness,
    *,
    keep_control: Flags,
    shippable: Flags,
    equivalent: Flags,
    cost: Floats,
    safest: Indices | int = 0,
) -> Verdicts:
    """Of several shippable treatments, the one of least `cost` wins."""
    enough = ~ready.collecting
    conditions = {
        Verdict.INVALID: ready.invalid,
        Verdict.KEEP_CONTROL: enough & keep_control,
        Verdict.SHIP: enough & shippable.any(axis=1) & ~ready.too_soon,
        Verdict.TIE: enough & equivalent & ~ready.too_soon,
        Verdict.INCONCLUSIVE: ready.time_is_up,
        Verdict.COLLECTING: ready.collecting,
    }
    verdict = np.select(list(conditions.values()), list(conditions), Verdict.CONTINUE)
    arms: dict[Verdict, Indices | int] = {
        Verdict.KEEP_CONTROL: 0,
        Verdict.SHIP: least(cost, among=shippable) + 1,
        Verdict.INCONCLUSIVE: safest,
    }
    return Verdicts(verdict, np.select([verdict == v for v in arms], list(arms.values()), NO_ARM))


def least(cost: Floats, among: Flags) -> Indices:
    """Each look's column of least cost. Rounding never picks between equals: the first wins."""
    cost = np.where(among, cost, np.inf)
    lowest = cost.min(axis=1, keepdims=True)
    column: Indices = (cost <= lowest + 1e-8 * np.abs(lowest)).argmax(axis=1)
    return column
