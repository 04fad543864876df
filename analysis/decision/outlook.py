"""What the open look says of the future, and how much its verdict leans on the prior."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from liftwatch.analysis import wording
from liftwatch.analysis.decision.forecast import Wait, time_to_verdict
from liftwatch.analysis.decision.open_look import Outlook
from liftwatch.analysis.decision.verdicts import DECISIONS, Verdict, judge, readiness
from liftwatch.analysis.design import Design, Model
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.estimates.posterior import estimate_shrunk, log_evidence
from liftwatch.analysis.estimates.stacking import ask
from liftwatch.analysis.together import Shared, Work
from liftwatch.analysis.totals import Enrolment, Totals

PRIOR_FACTOR = 3
RIVAL_SCALES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
CONFLICT_ODDS = 100


@Shared
def outlook(
    design: Design,
    enrolment: Enrolment,
    totals: Mapping[str, Totals],
    *,
    units_a_day: float | None = None,
    days_to_end: float | None = None,
) -> Work[Outlook]:
    """The inputs hold one look. Without `units_a_day`, enrolment keeps its pace so far."""
    now = yield from judge.work(design, enrolment, totals)
    wider = yield from judge.work(_with_priors_scaled(design, PRIOR_FACTOR), enrolment, totals)
    narrower = yield from judge.work(
        _with_priors_scaled(design, 1 / PRIOR_FACTOR), enrolment, totals
    )
    ready, conflict = readiness(design, enrolment, totals), None
    if not (ready.invalid | ready.collecting)[0]:
        conflict = yield from _prior_conflict(design, totals[design.primary])
    verdict = Verdict(now.verdict[0])
    if verdict in DECISIONS:
        wait = Wait(0, 0.0, None if enrolment.elapsed is None else True)
    elif verdict == Verdict.INCONCLUSIVE:
        wait = Wait(in_time=False)
    elif verdict == Verdict.INVALID:
        wait = Wait()
    else:
        wait = yield from time_to_verdict(design, enrolment, totals, units_a_day, days_to_end)
    return Outlook(
        units_to_verdict=wait.units,
        days_to_verdict=wait.days,
        verdict_in_time=wait.in_time,
        verdict_wider=Verdict(wider.verdict[0]).label,
        verdict_narrower=Verdict(narrower.verdict[0]).label,
        # The safer arm of an inconclusive experiment is no part of the verdict.
        survives_prior=all(
            other.verdict[0] == verdict and (verdict != Verdict.SHIP or other.arm[0] == now.arm[0])
            for other in (wider, narrower)
        ),
        prior_conflict=conflict,
    )


def check_rule(design: Design) -> None:
    """Refuses a `max_risk` that would be met before any data had arrived."""
    risk = _risk_without_data(design.models[design.primary])
    if risk <= design.rule.max_risk:
        # A quarter, as the default `max_risk` is of a conversion's risk under the default prior.
        raise UsageError(
            f"rule.max_risk = {design.rule.max_risk:g} is met with no data at all: the prior of "
            f"{design.primary} alone puts the risk at {wording.risk(risk)}. "
            f"Set max_risk = {risk / 4:.2g}, or widen the prior."
        )


@lru_cache
def _risk_without_data(model: Model) -> float:
    nothing = Totals.from_counts([[0, 0]], [[0, 0]])
    return float(estimate_shrunk(nothing, model, intervals=False).risk.item())


def _with_priors_scaled(design: Design, factor: float) -> Design:
    models = design.models.items()
    return replace(
        design, models={name: replace(m, prior=m.prior.scaled(factor)) for name, m in models}
    )


def _prior_conflict(design: Design, primary: Totals) -> Work[str | None]:
    """Compares the prior with an even mixture of `RIVAL_SCALES`.

    Where the prior is right, the odds ever pass `CONFLICT_ODDS` in at most 1% of experiments.
    """
    model = design.models[design.primary]
    [[evidence]] = yield [ask(log_evidence, primary, model.kind, (*RIVAL_SCALES, *model.prior.sd))]
    rival, own = np.split(evidence, [len(RIVAL_SCALES)])
    weighed = rival - np.log(len(rival)), own + np.log(np.maximum(model.prior.weights, 1e-300))
    log_odds = np.subtract(*map(np.logaddexp.reduce, weighed))
    if not log_odds > np.log(CONFLICT_ODDS):
        return None
    if RIVAL_SCALES[rival.argmax()] > np.dot(model.prior.sd, model.prior.weights):
        return (
            f"The arms differ far more in {design.primary} than the prior expects, so the shrunk "
            "lift may understate the effect. Check the tracking; if it is sound, widen the prior."
        )
    return (
        f"The arms differ far less in {design.primary} than the prior expects, so the risk may "
        "be understated. Narrow the prior, or fit one with `liftwatch prior learn`."
    )
