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
from liftwatch.analysis.design import Design
from liftwatch.analysis.estimates.posterior import estimate_all
from liftwatch.analysis.estimates.sequence import confidence_sequence
from liftwatch.analysis.totals import Enrolment, Floats, Totals
from liftwatch.analysis.wording.reasons import reasons


@dataclass(frozen=True)
class Tables:
    looks: pl.DataFrame
    arms: pl.DataFrame
    trajectory: pl.DataFrame


def analyse(
    design: Design, enrolment: Enrolment, totals: Mapping[str, Totals], first_look: int = 1
) -> Tables:
    """Every row depends on its own look's totals alone. What is undefined is null."""
    looks = np.arange(first_look, first_look + len(enrolment.units))
    arms, trajectory, shrunk, conjugate = [], [], {}, {}
    for metric, model in design.models.items():
        estimates = estimate_all(totals[metric], model)
        sequence = confidence_sequence(totals[metric], model.kind)
        by_arm = _observed(totals[metric]) | estimates.arm_columns()
        by_treatment = estimates.trajectory_columns() | sequence.columns()
        arms.append(_long(metric, looks, design.arms, by_arm))
        trajectory.append(_long(metric, looks, design.arms[1:], by_treatment))
        shrunk[metric], conjugate[metric] = estimates.shrunk, estimates.conjugate
    evidence = weigh(design, totals, shrunk, conjugate)
    return Tables(
        looks=_verdict_table(design, enrolment, totals, evidence, looks),
        arms=pl.concat(arms).cast({"n": pl.Int64, "converters": pl.Int64}),
        trajectory=pl.concat(trajectory),
    )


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
