"""Roughly how long a verdict will take: the rule, applied to totals grown into the future."""

from collections.abc import Mapping
from datetime import timedelta

import numpy as np

from liftwatch.analysis.design import Design, Model
from liftwatch.analysis.estimates import Posterior
from liftwatch.analysis.totals import Enrolment, Floats, Totals
from liftwatch.analysis.verdicts import DECISIONS, decide, readiness, shrunk_posteriors

GROWTH = np.geomspace(0.03, 3000, 24)
"""The further units that are tried, as multiples of those so far."""
LEANING = 0.8
"""Past this chance that some treatment is better, a tie is no likely ending."""


def time_to_verdict(
    design: Design,
    enrolment: Enrolment,
    totals: Mapping[str, Totals],
    posteriors: Mapping[str, Posterior],
) -> tuple[int | None, float | None]:
    """Further units and days from one look, at the pace so far. It aims at the median wait."""
    if not totals[design.primary].converters.any():
        return None, None
    elapsed = 0.0 if enrolment.elapsed is None else float(np.nan_to_num(enrolment.elapsed[0]))
    growth = GROWTH
    if 0 < elapsed < (minimum := design.rule.min_duration.total_seconds()):
        growth = np.append(growth, (minimum + 1e-3) / elapsed - 1)
    endings = _likely_differences(design, totals[design.primary], posteriors[design.primary])
    diffs = {metric: posterior.diff for metric, posterior in posteriors.items()}
    diffs[design.primary] = endings.repeat(len(growth), axis=0)
    growth = np.tile(growth, len(endings))

    added = np.outer(growth * enrolment.units.sum(), design.shares)
    grown = {name: _grown(totals[name], design.models[name], diffs[name], added) for name in diffs}
    # Only the future units, which follow the plan, are put to the sample-ratio test.
    future = Enrolment(added, np.zeros_like(growth), elapsed * (1 + growth) if elapsed else None)
    ready = readiness(design, future, grown)
    decided = np.isin(decide(design, ready, shrunk_posteriors(design, grown)).verdict, DECISIONS)
    if not decided.any():
        return None, None
    soonest = float(growth[decided].min())
    units = max(1, round(float(f"{soonest * enrolment.units.sum():.2g}")))
    return units, soonest * (timedelta(seconds=elapsed) / timedelta(days=1)) if elapsed else None


def _likely_differences(design: Design, totals: Totals, posterior: Posterior) -> Floats:
    """A row of E|mⱼ − m₀| with the estimate's sign and, while a tie is likely, a row of zeros.

    The estimate itself would not do: near zero it says "never", though the truth is rarely zero.
    """
    diff = posterior.diff
    gain = diff if design.models[design.primary].better == "higher" else -diff
    pooled = np.where(np.isnan(posterior.lift), totals.absolute.sum(), totals.total.sum())
    loss = posterior.risk * np.abs(pooled) / totals.n.sum()
    expected: Floats = np.copysign(np.maximum(gain + 2 * loss, np.abs(diff)), diff)
    may_tie = 1 - LEANING < posterior.prob.max() < LEANING
    return np.vstack([expected, np.zeros_like(diff)]) if may_tie else expected


def _grown(totals: Totals, model: Model, diffs: Floats, added: Floats) -> Totals:
    """The totals after `added` more units, shaped (futures, arms), that differ by `diffs`."""
    units = max(totals.n.sum(), 1)
    offset = np.pad(np.nan_to_num(diffs), ((0, 0), (1, 0)))
    mean = (totals.total.sum() - offset @ totals.n.T) / units + offset
    if model.type == "conversion":
        return Totals.from_counts(totals.n + added, totals.total + added * mean.clip(0, 1))
    return Totals(
        n=totals.n + added,
        converters=totals.converters + added * totals.converters.sum() / units,
        total=totals.total + added * mean,
        m2=totals.m2 + added * totals.m2.sum() / units,
        absolute=totals.absolute + added * np.maximum(totals.absolute.sum() / units, abs(mean)),
    )
