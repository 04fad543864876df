"""What the open look says of the future, and how much its verdict leans on the prior."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from liftwatch.analysis import wording
from liftwatch.analysis.design import Design, Model
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.estimates import Posterior, estimate_shrunk, log_evidence
from liftwatch.analysis.totals import Enrolment, Floats, Totals
from liftwatch.analysis.verdicts import (
    DECISIONS,
    Verdict,
    decide,
    deciding_metrics,
    readiness,
)

PRIOR_FACTOR = 3
GROWTH = np.geomspace(0.02, 2000, 29)
"""The further units that are tried, as multiples of those so far."""
RIVAL_SCALES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)
CONFLICT_ODDS = 100
SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class Outlook:
    units_to_verdict: int | None
    """Further units, roughly: 0 when decided, None when it cannot be told."""
    days_to_verdict: float | None
    verdict_wider: str
    verdict_narrower: str
    survives_prior: bool
    prior_conflict: str | None


def outlook(design: Design, enrolment: Enrolment, totals: Mapping[str, Totals]) -> Outlook:
    """The inputs hold one look."""
    ready = readiness(design, enrolment, totals[design.primary])
    posteriors = _posteriors(design, totals)
    now = decide(design, ready, posteriors)
    wider, narrower = (
        decide(design, ready, _posteriors(design, totals, factor))
        for factor in (PRIOR_FACTOR, 1 / PRIOR_FACTOR)
    )
    verdict = Verdict(now.verdict[0])
    units, days = None, None
    if verdict in DECISIONS:
        units, days = 0, 0.0
    elif verdict != Verdict.INVALID:
        units, days = _time_to_verdict(design, enrolment, totals, posteriors)
    return Outlook(
        units_to_verdict=units,
        days_to_verdict=days,
        verdict_wider=Verdict(wider.verdict[0]).label,
        verdict_narrower=Verdict(narrower.verdict[0]).label,
        survives_prior=all(
            (other.verdict[0], other.arm[0]) == (verdict, now.arm[0]) for other in (wider, narrower)
        ),
        prior_conflict=None
        if verdict in (Verdict.INVALID, Verdict.COLLECTING)
        else _prior_conflict(design, totals[design.primary]),
    )


def check_rule(design: Design) -> None:
    """Refuses a `max_risk` that would be met before any data had arrived."""
    model = design.models[design.primary]
    risk = risk_without_data(model)
    if risk <= design.rule.max_risk:
        raise UsageError(
            f"rule.max_risk = {design.rule.max_risk:g} is met with no data at all: the prior of "
            f"{design.primary} alone puts the risk at {wording.risk(risk)}. "
            f"Set max_risk = {suited_max_risk(model):g}, or widen the prior."
        )


def risk_without_data(model: Model) -> float:
    """The prior's own `risk`. An empty metric has no unit, so a conversion stands in for it."""
    nothing = Totals.from_counts([[0, 0]], [[0, 0]])
    posterior = estimate_shrunk(nothing, replace(model, type="conversion"), intervals=False)
    return float(posterior.risk[0, 0])


def suited_max_risk(model: Model) -> float:
    """A quarter of the prior's own risk, as the default `max_risk` is of the default prior's."""
    return float(f"{risk_without_data(model) / 4:.2g}")


def _posteriors(
    design: Design, totals: Mapping[str, Totals], factor: float = 1
) -> dict[str, Posterior]:
    models = {metric: design.models[metric] for metric in deciding_metrics(design)}
    return {
        metric: estimate_shrunk(
            totals[metric], replace(model, prior=model.prior.scaled(factor)), intervals=False
        )
        for metric, model in models.items()
    }


def _time_to_verdict(
    design: Design,
    enrolment: Enrolment,
    totals: Mapping[str, Totals],
    posteriors: Mapping[str, Posterior],
) -> tuple[int | None, float | None]:
    """Until the rule decides, if units keep their pace and the shrunk differences are true."""
    if not totals[design.primary].converters.any():
        return None, None
    elapsed = 0.0 if enrolment.elapsed is None else float(np.nan_to_num(enrolment.elapsed[0]))
    growth = GROWTH
    if 0 < elapsed < (minimum := design.rule.min_duration.total_seconds()):
        growth = np.sort(np.append(growth, (minimum + 1e-3) / elapsed - 1))
    added = np.outer(growth * enrolment.units.sum(), design.shares)
    # The future units follow the plan, so only they are put to the sample-ratio test.
    future = Enrolment(added, np.zeros_like(growth), elapsed * (1 + growth) if elapsed else None)
    grown = {
        metric: _grown(totals[metric], design.models[metric], posterior, added)
        for metric, posterior in posteriors.items()
    }
    ready = readiness(design, future, grown[design.primary])
    decided = np.isin(decide(design, ready, _posteriors(design, grown)).verdict, DECISIONS)
    if not decided.any():
        return None, None
    first = decided.argmax()
    units = max(1, round(float(f"{added[first].sum():.2g}")))
    return units, float(growth[first] * elapsed / SECONDS_A_DAY) if elapsed else None


def _grown(totals: Totals, model: Model, posterior: Posterior, added: Floats) -> Totals:
    """The totals after `added` more units, shaped (futures, arms), at the shrunk means."""
    units = max(totals.n.sum(), 1)
    diff = np.append(0, np.nan_to_num(posterior.diff[0]))
    mean = (totals.total.sum() - totals.n[0] @ diff) / units + diff
    if model.type == "conversion":
        return Totals.from_counts(totals.n + added, totals.total + added * mean.clip(0, 1))
    return Totals(
        n=totals.n + added,
        converters=totals.converters + added * totals.converters.sum() / units,
        total=totals.total + added * mean,
        m2=totals.m2 + added * totals.m2.sum() / units,
        absolute=totals.absolute + added * np.maximum(totals.absolute.sum() / units, abs(mean)),
    )


def _prior_conflict(design: Design, primary: Totals) -> str | None:
    """Compares the prior with an even mixture of `RIVAL_SCALES`.

    Where the prior is right, the odds ever pass `CONFLICT_ODDS` in at most 1% of experiments.
    """
    model = design.models[design.primary]
    [evidence] = log_evidence(primary, model.type, (*RIVAL_SCALES, *model.prior.sd))
    rival, own = np.split(evidence, [len(RIVAL_SCALES)])
    log_odds = logsumexp(rival, b=1 / len(rival)) - logsumexp(own, b=model.prior.weights)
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
