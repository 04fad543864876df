"""From an experiment's totals to its three tables: looks, arms and trajectory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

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
    estimate_all,
    estimate_conjugate,
)
from liftwatch.analysis.estimates.sequence import confidence_sequence
from liftwatch.analysis.totals import Enrolment, Floats, Totals
from liftwatch.analysis.wording.reasons import reasons


@dataclass(frozen=True)
class Tables:
    looks: pl.DataFrame
    arms: pl.DataFrame
    trajectory: pl.DataFrame


def analyse(
    design: Design,
    enrolment: Enrolment,
    totals: Mapping[str, Totals],
    first_look: int = 1,
    raw: Mapping[str, Totals] | None = None,
) -> Tables:
    """Every row depends on its own look's totals alone. What is undefined is null.

    `raw` are the totals before adjustment, for the naive and the conjugate estimate.
    """
    looks = np.arange(first_look, first_look + len(enrolment.units))
    arms, trajectory, shrunk, conjugate = [], [], {}, {}
    for metric, model in design.models.items():
        own, observed = totals[metric], (raw or totals)[metric]
        estimates = estimate_all(observed, model, adjusted=own)
        unshrunk = _unshrunk(own, observed, model, estimates)
        by_arm = _observed(observed) | estimates.arm_columns()
        by_treatment = (
            estimates.trajectory_columns()
            | confidence_sequence(own, model.kind).columns()
            | _adjusted_columns(estimates.naive, *unshrunk)
        )
        arms.append(_long(metric, looks, design.arms, by_arm))
        trajectory.append(_long(metric, looks, design.arms[1:], by_treatment))
        shrunk[metric], conjugate[metric] = estimates.shrunk, unshrunk[1]
    evidence = weigh(design, totals, shrunk, conjugate)
    return Tables(
        looks=_verdict_table(design, enrolment, totals, evidence, looks),
        arms=pl.concat(arms).cast({"n": pl.Int64, "converters": pl.Int64}),
        trajectory=pl.concat(trajectory),
    )


def _unshrunk(
    adjusted: Totals, raw: Totals, model: Model, estimates: Estimates
) -> tuple[Naive, Posterior]:
    if np.array_equal(adjusted.m2, raw.m2) and np.array_equal(adjusted.total, raw.total):
        return estimates.naive, estimates.conjugate
    return estimate_naive(adjusted, model), estimate_conjugate(adjusted, model, intervals=False)


def _adjusted_columns(raw: Naive, adjusted: Naive, posterior: Posterior) -> dict[str, Floats]:
    before, after = (each.diff_high - each.diff_low for each in (raw, adjusted))
    return {
        **{f"adjusted_{name}": getattr(adjusted, name) for name in ("lift", "low", "high", "diff")},
        "adjusted_prob": posterior.prob,
        "adjusted_risk": posterior.risk,
        "variance_left": np.divide(after, before, np.ones_like(after), where=before > 0) ** 2,
    }


def _observed(totals: Totals) -> dict[str, Floats]:
    return {
        "n": totals.n.round(),
        "converters": totals.converters.round(),
        "total": totals.total,
        "mean": totals.total / np.where(totals.n > 0, totals.n, np.nan),
    }


def _long(
    metric: str, looks: Indices, arms: Sequence[str], columns: Mapping[str, Floats]
) -> pl.DataFrame:
    """One row per look and arm, from columns shaped (looks, arms)."""
    return pl.DataFrame(
        {
            "metric": pl.repeat(metric, len(looks) * len(arms), dtype=pl.String, eager=True),
            "look": looks.repeat(len(arms)),
            "arm": pl.Series(arms).gather(np.tile(np.arange(len(arms)), len(looks))),
            **{name: values.ravel() for name, values in columns.items()},
        },
        nan_to_null=True,
    )


def _verdict_table(
    design: Design,
    enrolment: Enrolment,
    totals: Mapping[str, Totals],
    evidence: Evidence,
    looks: Indices,
) -> pl.DataFrame:
    ready = readiness(design, enrolment, totals)
    verdicts = decide(design, ready, evidence)
    return pl.DataFrame(
        {
            "look": looks,
            "units": enrolment.units.sum(axis=1).round().astype(np.int64),
            "verdict": pl.Series([verdict.label for verdict in Verdict]).gather(verdicts.verdict),
            "verdict_arm": pl.Series([None, *design.arms]).gather(verdicts.arm - NO_ARM),
            "reason": reasons(design, enrolment, ready, evidence, verdicts),
            "srm_p": ready.srm_p,
        }
    )
