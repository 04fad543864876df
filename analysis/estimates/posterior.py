"""The three estimates of every look. docs/models.md defines them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from liftwatch.analysis.design import Kind, Model
from liftwatch.analysis.engine.posterior import Question, Summary, evidence, summarise
from liftwatch.analysis.estimates.naive import Z_95, Naive, direction, estimate_naive
from liftwatch.analysis.metrics.links import Linked
from liftwatch.analysis.totals import Floats, Totals

_CELLS_AT_ONCE = 40_000  # looks × arms: bounds the memory beside the result


@dataclass(frozen=True)
class Posterior:
    """A Bayesian estimate. NaN means undefined.

    `prob_best` and `regret` are shaped (looks, arms), and the rest (looks, arms - 1).
    """

    lift: Floats
    low: Floats
    high: Floats
    diff: Floats
    diff_low: Floats
    diff_high: Floats
    prob: Floats
    risk: Floats
    prob_best: Floats
    regret: Floats


@dataclass(frozen=True)
class Estimates:
    naive: Naive
    conjugate: Posterior
    shrunk: Posterior

    def trajectory_columns(self) -> dict[str, Floats]:
        """The estimate columns of `trajectory`, each shaped (looks, arms - 1)."""
        sizes = ("lift", "low", "high", "diff", "diff_low", "diff_high")
        columns = {
            f"{method.name}_{name}": getattr(getattr(self, method.name), name)
            for method in fields(self)
            for name in sizes
        }
        return columns | {
            "p_value": self.naive.p_value,
            "conjugate_prob": self.conjugate.prob,
            "conjugate_risk": self.conjugate.risk,
            "shrunk_prob": self.shrunk.prob,
            "shrunk_risk": self.shrunk.risk,
        }

    def arm_columns(self) -> dict[str, Floats]:
        """The estimate columns of `arms`, each shaped (looks, arms)."""
        return {
            "prob_best": self.shrunk.prob_best,
            "regret": self.shrunk.regret,
            "conjugate_prob_best": self.conjugate.prob_best,
            "conjugate_regret": self.conjugate.regret,
        }


def estimate_all(totals: Totals, model: Model, adjusted: Totals | None = None) -> Estimates:
    return Estimates(
        estimate_naive(totals, model),
        estimate_conjugate(totals, model),
        estimate_shrunk(adjusted or totals, model),
    )


def estimate_conjugate(totals: Totals, model: Model, *, intervals: bool = True) -> Posterior:
    """Independent arms. Without `intervals` their four fields are NaN, and it is faster."""
    return _posterior(totals, model, Question(None, direction(model), intervals))


def estimate_shrunk(totals: Totals, model: Model, *, intervals: bool = True) -> Posterior:
    """Arms tied by the prior. Without `intervals` their four fields are NaN, and it is faster."""
    return _posterior(totals, model, Question(model.prior, direction(model), intervals))


def chance_within(totals: Totals, model: Model, margin: float, *, shrunk: bool = True) -> Floats:
    """The chance that each treatment is at most `margin` (0.05 is 5%) worse than the control."""
    question = Question(model.prior if shrunk else None, direction(model), margin=margin)
    return _posterior(totals, model, question).prob


def log_evidence(totals: Totals, kind: Kind, sd: Sequence[float]) -> Floats:
    """The log marginal likelihood of all arms under each scale, up to a constant for each look."""
    result = np.empty((len(totals.n), len(sd)))
    for linked in kind.link(totals):
        result[linked.looks] = evidence(linked.arms, np.asarray(sd, np.float64)).T
    return result


def _posterior(totals: Totals, model: Model, question: Question) -> Posterior:
    looks, arms = totals.n.shape
    columns = {
        field.name: np.empty((looks, arms if field.name in ("prob_best", "regret") else arms - 1))
        for field in fields(Posterior)
    }
    for start in range(0, looks, _CELLS_AT_ONCE // arms):
        block = slice(start, start + _CELLS_AT_ONCE // arms)
        for linked in model.kind.link(totals[block], model.conjugate_prior):
            part = _in_metric_units(linked, question)
            for name, column in columns.items():
                column[block][linked.looks] = getattr(part, name)
    return Posterior(**columns)


def _in_metric_units(linked: Linked, question: Question) -> Posterior:
    arms = linked.arms if question.prior else linked.conjugate
    summary = Summary(*summarise(arms, linked.origin, question))
    control = np.abs(summary.mean[0] + linked.origin)
    has_lift = control > Z_95 * summary.deviation[0]
    base, shown = np.where(has_lift, control, 1), np.where(has_lift, 1, np.nan)
    return Posterior(
        lift=(summary.diff / base * shown)[1:].T,
        low=(summary.low * shown)[1:].T,
        high=(summary.high * shown)[1:].T,
        diff=(summary.diff * linked.unit)[1:].T,
        diff_low=(summary.diff_low * linked.unit)[1:].T,
        diff_high=(summary.diff_high * linked.unit)[1:].T,
        prob=summary.prob[1:].T,
        risk=(summary.loss / base)[1:].T,
        prob_best=summary.prob_best.T,
        regret=(np.maximum(summary.regret, 0) / base).T,
    )
