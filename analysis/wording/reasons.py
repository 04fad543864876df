"""Why each look got its verdict, in a sentence or two, built for all looks at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from liftwatch.analysis import wording
from liftwatch.analysis.decision.validity import SEVERAL_ARMS_SHARE
from liftwatch.analysis.decision.verdicts import (
    Checks,
    Evidence,
    Flags,
    Indices,
    Readiness,
    Verdict,
    Verdicts,
    check,
    least,
)
from liftwatch.analysis.design import Design
from liftwatch.analysis.estimates.bayes_factor import needed_factor
from liftwatch.analysis.estimates.posterior import Posterior
from liftwatch.analysis.totals import Enrolment, Floats
from liftwatch.analysis.wording.columns import (
    Phrases,
    chances,
    counts,
    differences,
    either,
    join,
    lifts,
    names,
    odds,
    percents,
    risks,
    say,
    when,
)


def reasons(
    design: Design,
    enrolment: Enrolment,
    ready: Readiness,
    evidence: Evidence,
    verdicts: Verdicts,
) -> NDArray[np.object_]:
    reason = np.empty(len(verdicts.verdict), object)
    checks = check(design, ready, evidence)
    for verdict in np.unique(verdicts.verdict):
        rows = np.flatnonzero(verdicts.verdict == verdict)
        looks = _Looks(design, enrolment, ready[rows], evidence, checks, verdicts, rows)
        reason[rows] = _SENTENCES[verdict](looks).text
    return reason


@dataclass(frozen=True)
class _Looks:
    """The looks at `rows`, which share a verdict. Only `ready` is already cut down to them."""

    design: Design
    enrolment: Enrolment
    ready: Readiness
    evidence: Evidence
    checks: Checks
    verdicts: Verdicts
    rows: Indices

    @property
    def primary(self) -> Posterior:
        return self.evidence.primary

    @property
    def control(self) -> str:
        return self.design.arms[0]

    @cached_property
    def regret(self) -> Floats:
        """The treatments' alone."""
        return self.primary.regret[self.rows, 1:]

    @property
    def best(self) -> Indices:
        """The treatment of least regret, as `OpenLook.leader` is where the verdict names none."""
        return least(self.regret, among=np.ones(self.regret.shape, bool))

    @cached_property
    def convincing(self) -> Flags:
        """Low in risk and likely better on the primary metric."""
        return (self.checks.low_risk & self.checks.likely_better)[self.rows]

    def arm(self, index: Indices) -> Phrases:
        return names(self.design.arms, index)

    def treatment(self, column: Indices) -> Phrases:
        return self.arm(column + 1)


def _invalid(looks: _Looks) -> Phrases:
    ready = looks.ready
    units, shares = ready.tested_units, ready.planned_shares
    seen = units / np.maximum(units.sum(axis=1, keepdims=True), 1)
    short = ((seen - shares) / np.sqrt(shares)).argmin(axis=1)
    mismatch = say(
        "The split is off by more than chance explains: {} has {} of the units{}, where {} was "
        "planned. Check assignment and logging. Change {} only if it misstates what was planned.",
        looks.arm(short),
        percents(seen[np.arange(len(short)), short]),
        " of one phase" if looks.design.phases else "",
        percents(shares[np.arange(len(short)), short]),
        "`phases`" if looks.design.phases else "`split`",
    )
    several = say(
        "{} of the units were seen in several arms, over the {} allowed. Check that a unit "
        "keeps its arm.",
        percents(ready.several_arms_share),
        wording.threshold(SEVERAL_ARMS_SHARE),
    )
    return join(" ", when(ready.mismatch, mismatch), when(ready.in_several_arms, several))


def _collecting(looks: _Looks) -> Phrases:
    enrolled = looks.enrolment.units[looks.rows].sum(axis=1) > 0
    return when(
        enrolled, say("Too early to say: {}.", _too_few(looks)), "No unit has enrolled yet."
    )


def _too_few(looks: _Looks) -> Phrases:
    rule, metric = looks.design.rule, looks.design.primary
    totals = looks.evidence.totals[looks.rows]
    converters = totals.converters.sum(axis=1)
    few_units = say(
        "{} has {} of the {} units needed",
        looks.arm(totals.n.argmin(axis=1)),
        counts(totals.n.min(axis=1)),
        wording.count(max(rule.min_units, 1)),
    )
    few_converters = say(
        "{} has {} of the {} {} needed",
        metric,
        counts(converters),
        wording.count(rule.min_converters),
        looks.design.models[metric].kind.converters_name,
    )
    nobody = say("nobody has converted on {} yet (if that is odd, check its tracking)", metric)
    is_dead = (converters == 0) & totals.n.any(axis=1)  # not while every window is still open
    return join(
        "; ",
        when(looks.ready.few_units, few_units),
        when(looks.ready.few_converters, when(is_dead, nobody, few_converters)),
    )


def _keep_control(looks: _Looks) -> Phrases:
    prob = looks.primary.prob[looks.rows]
    alone = len(looks.design.arms) == 2
    return say(
        "Keep {}: {} has a chance of {} to beat it on {}, and the expected loss of keeping it "
        "is {}.",
        looks.control,
        say("{}" if alone else "even the closest, {},", looks.treatment(prob.argmax(axis=1))),
        chances(prob.max(axis=1)),
        looks.design.primary,
        risks(looks.primary.regret[looks.rows, 0]),
    )


def _ship(looks: _Looks) -> Phrases:
    winner = looks.verdicts.arm[looks.rows] - 1
    sentence = say(
        "Ship {}: it has a chance of {} to beat {} on {}, and the expected loss of shipping it "
        "is {}.",
        looks.treatment(winner),
        chances(looks.primary.prob[looks.rows, winner]),
        looks.control,
        looks.design.primary,
        risks(looks.primary.risk[looks.rows, winner]),
    )
    return sentence if len(looks.design.arms) == 2 else join(" ", sentence, _rival(looks, winner))


def _rival(looks: _Looks, winner: Indices) -> Phrases:
    """The runner-up, while it may yet be the best arm."""
    rival = least(looks.regret, among=np.arange(looks.regret.shape[1]) != winner[:, None])
    prob_best = looks.primary.prob_best[looks.rows, rival + 1]
    own_prob_best = looks.primary.prob_best[looks.rows, winner + 1]
    name, chance = looks.treatment(rival), chances(prob_best)
    blocked = say(
        "{} has a chance of {} to be the best arm, but {}.",
        name,
        chance,
        _failed_guardrails(looks, rival),
    )
    close = say(
        "It is not yet told apart from {}, which has a chance of {} to be the best arm.",
        name,
        chance,
    )
    # A lenient `min_chance` makes shipping easier; it does not make two arms differ.
    ruled_out = 1 - max(looks.design.rule.min_chance, 0.95)
    in_the_race = prob_best > ruled_out * (prob_best + own_prob_best)
    return when(in_the_race, either(blocked, close))


def _tie(looks: _Looks) -> Phrases:
    best = looks.best
    sentence = say(
        "{} and {} are as good as equal on {}: the expected loss of choosing either is at most {}.",
        looks.control,
        looks.treatment(best),
        looks.design.primary,
        risks(np.maximum(looks.primary.regret[looks.rows, 0], looks.regret.min(axis=1))),
    )
    caveat = say(
        "{} is the safer choice, since for {} {}.",
        looks.control,
        looks.treatment(best),
        _failed_guardrails(looks, best),
    )
    return join(" ", sentence, caveat)


def _continue(looks: _Looks) -> Phrases:
    convincing = looks.convincing.any(axis=1)
    level = say(
        "The arms look as good as equal on {}, but {}.", looks.design.primary, _too_soon(looks)
    )
    control_leads = np.all(looks.primary.prob[looks.rows] < 0.5, axis=1)
    return when(
        looks.checks.equivalent[looks.rows] & ~convincing,
        level,
        when(control_leads, _missing_to_keep(looks), _missing_to_ship(looks)),
    )


def _missing_to_ship(looks: _Looks) -> Phrases:
    """Speaks of the treatment that is nearest to shipping."""
    rule, checks = looks.design.rule, looks.checks
    progress = (
        looks.convincing * (1 + checks.beyond_luck[looks.rows]) + checks.shippable[looks.rows]
    )
    leader = least(looks.regret, among=progress == progress.max(axis=1, keepdims=True))
    at = looks.rows, leader
    unlikely = say(
        "its chance to beat {} on {} is {}, short of {}",
        looks.control,
        looks.design.primary,
        chances(looks.primary.prob[at]),
        wording.threshold(rule.min_chance),
    )
    missing = join(
        "; ",
        when(~checks.likely_better[at], unlikely),
        _maybe_luck(looks, leader),
        when(~checks.low_risk[at], _too_risky(looks, "shipping it", looks.primary.risk[at])),
        _failed_guardrails(looks, leader),
        _too_soon(looks),
    )
    state = when(
        checks.likely_better[at], "is ahead, but not ready to ship", "is not ready to ship"
    )
    return say("{} {}: {}.", looks.treatment(leader), state, missing)


def _missing_to_keep(looks: _Looks) -> Phrases:
    prob = looks.primary.prob[looks.rows]
    possible = say(
        "{} still has a chance of {} to be better, over the {} that would rule it out",
        looks.treatment(prob.argmax(axis=1)),
        chances(prob.max(axis=1)),
        wording.threshold(1 - looks.design.rule.min_chance),
    )
    risky = _too_risky(looks, f"keeping {looks.control}", looks.primary.regret[looks.rows, 0])
    missing = join(
        "; ",
        when(~np.all(looks.checks.likely_worse[looks.rows], axis=1), possible),
        when(~looks.checks.control_low_risk[looks.rows], risky),
    )
    return say("{} leads on {}, but not clearly: {}.", looks.control, looks.design.primary, missing)


def _inconclusive(looks: _Looks) -> Phrases:
    limit = wording.days(looks.design.rule.time_limit / timedelta(days=1))
    why = when(looks.ready.ended, "reached its `end`", f"run its maximum of {limit}")
    choice = looks.verdicts.arm[looks.rows]
    best = looks.best
    shown = np.where(choice > 0, choice - 1, best)
    other = np.where(choice > 0, 0, best + 1)
    safer = say(
        "{} is the choice with less risk: its expected loss is {}, against {} for {}.",
        looks.arm(choice),
        risks(looks.primary.regret[looks.rows, choice]),
        risks(looks.primary.regret[looks.rows, other]),
        looks.arm(other),
    )
    guarded = say(
        "{} is the choice with less risk, since for {} {}.",
        looks.arm(choice),
        looks.treatment(best),
        _failed_guardrails(looks, best),
    )
    too_little = say(
        "There is too little data to say ({}), so {} is the choice with less risk.",
        _too_few(looks),
        looks.control,
    )
    found = join(" ", _range(looks, shown), either(guarded, safer))
    return say(
        "Time is up: the experiment has {} without a decision. {}",
        why,
        when(looks.ready.collecting, too_little, found),
    )


def _range(looks: _Looks, column: Indices) -> Phrases:
    """The 95% interval of the lift or, where a baseline near zero leaves none, the difference."""
    primary, at = looks.primary, (looks.rows, column)
    relative = np.isfinite(primary.low[at] + primary.high[at])
    return say(
        "The {} of {} on {} is likely from {} to {}.",
        when(relative, "lift", "effect"),
        looks.treatment(column),
        looks.design.primary,
        when(relative, lifts(primary.low[at]), differences(primary.diff_low[at])),
        when(relative, lifts(primary.high[at]), differences(primary.diff_high[at])),
    )


def _maybe_luck(looks: _Looks, column: Indices) -> Phrases:
    """Nothing unless the treatment has `min_chance` and lacks the Bayes factor."""
    at = looks.rows, column
    sentence = say(
        "its lead could still be luck (the data favour a gain over no effect by {}, short of {})",
        odds(looks.evidence.bayes_factor[at]),
        odds(np.full(len(column), needed_factor(looks.design) + 1e-9)),
    )
    return when(looks.checks.likely_better[at] & ~looks.checks.beyond_luck[at], sentence)


def _too_risky(looks: _Looks, choice: str, loss: Floats) -> Phrases:
    allowed = wording.threshold(looks.design.rule.max_risk)
    return say("the expected loss of {} is {}, over the {} allowed", choice, risks(loss), allowed)


def _too_soon(looks: _Looks) -> Phrases:
    span = wording.days(looks.design.rule.min_duration / timedelta(days=1))
    return when(looks.ready.too_soon, f"the experiment has not yet run its minimum of {span}")


def _failed_guardrails(looks: _Looks, column: Indices) -> Phrases:
    """Nothing where the treatment passes them all."""
    at, failed = (looks.rows, column), []
    for index, (metric, allowed) in enumerate(looks.design.guardrails.items()):
        risk = looks.evidence.guardrail_risks[metric][at]
        over = say("expected loss {}, {} allowed", risks(risk), wording.threshold(allowed))
        over = when(np.isnan(risk), "no unit has a value in it yet", over)
        why = when(looks.ready.unmeasured[:, index], "too few units count toward it yet", over)
        not_met = say("the guardrail {} is not met ({})", metric, why)
        failed.append(when(~looks.checks.guardrails[metric][at], not_met))
    return join("; ", *failed)


_SENTENCES: Mapping[int, Callable[[_Looks], Phrases]] = {
    Verdict.INVALID: _invalid,
    Verdict.COLLECTING: _collecting,
    Verdict.KEEP_CONTROL: _keep_control,
    Verdict.SHIP: _ship,
    Verdict.TIE: _tie,
    Verdict.CONTINUE: _continue,
    Verdict.INCONCLUSIVE: _inconclusive,
}
