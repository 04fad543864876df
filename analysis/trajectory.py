"""From an experiment's totals to its three tables: looks, arms and trajectory."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from liftwatch.analysis.decision.verdicts import (
    NO_ARM,
    Evidence,
    Indices,
    Verdict,
    decide,
    readiness,
    weigh,
)
from liftwatch.analysis.design import Design, Model
from liftwatch.analysis.estimates.naive import Naive, estimate_naive
from liftwatch.analysis.estimates.posterior import (
    Estimates,
    Posterior,
    estimate_conjugate,
    estimate_shrunk,
)
from liftwatch.analysis.estimates.sequence import confidence_sequence
from liftwatch.analysis.estimates.stacking import ask
from liftwatch.analysis.tables import Columns, by_arm, stacked, texts
from liftwatch.analysis.together import Ask, Shared, Work
from liftwatch.analysis.totals import Enrolment, Floats, Totals
from liftwatch.analysis.wording.reasons import reasons

_LABELS = texts([verdict.label for verdict in Verdict])


@dataclass(frozen=True)
class Tables:
    looks: Columns
    arms: Columns
    trajectory: Columns


@Shared
def analyse(
    design: Design,
    enrolment: Enrolment,
    totals: Mapping[str, Totals],
    first_look: int = 1,
    raw: Mapping[str, Totals] | None = None,
) -> Work[Tables]:
    """Every row depends on its own look's totals alone. What is undefined is NaN.

    `raw` are the totals before adjustment, for the naive and the conjugate estimate.
    """
    looks, raw = np.arange(first_look, first_look + len(enrolment.units)), raw or totals
    asks = {name: _asks(totals[name], raw[name], model) for name, model in design.models.items()}
    answers = iter((yield [each for own in asks.values() for each in own]))
    arms, trajectory, shrunk, conjugate = [], [], {}, {}
    for metric, own in asks.items():
        naive, unshrunk, shrunk[metric], sequence, *adjusted = (next(answers) for _ in own)
        estimates = Estimates(naive, unshrunk, shrunk[metric])
        adjusted_naive, conjugate[metric] = adjusted or (naive, unshrunk)
        by_treatment = (
            estimates.trajectory_columns()
            | sequence.columns()
            | _adjusted_columns(naive, adjusted_naive, conjugate[metric])
        )
        keys = {"metric": metric, "look": looks}
        arms.append(by_arm(design.arms, keys, _observed(raw[metric]) | estimates.arm_columns()))
        trajectory.append(by_arm(design.arms[1:], keys, by_treatment))
    evidence = yield from weigh.work(design, totals, shrunk, conjugate)
    verdicts = _verdict_table(design, enrolment, totals, evidence, looks)
    return Tables(verdicts, stacked(arms), stacked(trajectory))


def _asks(adjusted: Totals, raw: Totals, model: Model) -> list[Ask]:
    asks = [
        ask(estimate_naive, raw, model),
        ask(estimate_conjugate, raw, model),
        ask(estimate_shrunk, adjusted, model),
        ask(confidence_sequence, adjusted, model.kind),
    ]
    if not (np.array_equal(adjusted.m2, raw.m2) and np.array_equal(adjusted.total, raw.total)):
        asks.append(ask(estimate_naive, adjusted, model))
        asks.append(ask(estimate_conjugate, adjusted, model, intervals=False))
    return asks


def _adjusted_columns(raw: Naive, adjusted: Naive, posterior: Posterior) -> dict[str, Floats]:
    before, after = (each.diff_high - each.diff_low for each in (raw, adjusted))
    return {
        **{f"adjusted_{name}": getattr(adjusted, name) for name in ("lift", "low", "high", "diff")},
        "adjusted_prob": posterior.prob,
        "adjusted_risk": posterior.risk,
        "variance_left": np.divide(after, before, np.ones_like(after), where=before > 0) ** 2,
    }


def _observed(totals: Totals) -> Columns:
    return {
        "n": totals.n.round().astype(np.int64),
        "converters": totals.converters.round().astype(np.int64),
        "total": totals.total,
        "mean": totals.total / np.where(totals.n > 0, totals.n, np.nan),
    }


def _verdict_table(
    design: Design,
    enrolment: Enrolment,
    totals: Mapping[str, Totals],
    evidence: Evidence,
    looks: Indices,
) -> Columns:
    ready = readiness(design, enrolment, totals)
    verdicts = decide(design, ready, evidence)
    return {
        "look": looks,
        "units": enrolment.units.sum(axis=1).round().astype(np.int64),
        "verdict": _LABELS[verdicts.verdict],
        "verdict_arm": texts([None, *design.arms])[verdicts.arm - NO_ARM],
        "reason": reasons(design, enrolment, ready, evidence, verdicts),
        "srm_p": ready.srm_p,
    }
