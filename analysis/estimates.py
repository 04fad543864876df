"""The three estimates of every look (normal approximations)."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from scipy.special import ndtr, softmax

from liftwatch.analysis.design import MetricType, Model
from liftwatch.analysis.totals import Floats, Totals


@dataclass(frozen=True)
class Posterior:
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
class Naive:
    lift: Floats
    low: Floats
    high: Floats
    diff: Floats
    diff_low: Floats
    diff_high: Floats
    p_value: Floats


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


def estimate_all(totals: Totals, model: Model) -> Estimates:
    return Estimates(
        estimate_naive(totals, model),
        estimate_conjugate(totals, model),
        estimate_shrunk(totals, model),
    )


def estimate_naive(totals: Totals, model: Model) -> Naive:
    with np.errstate(all="ignore"):
        mean = totals.total / totals.n
        var = totals.m2 / totals.n / (totals.n - (model.type != "conversion"))
        diff, se = mean[:, 1:] - mean[:, :1], np.sqrt(var[:, 1:] + var[:, :1])
        base = np.abs(mean[:, :1])
        lift = diff / base
        lse = np.sqrt(var[:, 1:] + var[:, :1] * (mean[:, 1:] / base) ** 2) / base
        p = ndtr(diff / se * (-1 if model.better == "higher" else 1))
        z = 1.959963984540054
        out = (lift, lift - z * lse, lift + z * lse, diff, diff - z * se, diff + z * se, p)
    return Naive(*(np.where(np.isfinite(each), each, np.nan) for each in out))


def _scales(totals, type, sd):
    n = totals.n + 1
    unit = (totals.absolute.sum(1, keepdims=True) + 1e-9) / (
        totals.converters.sum(1, keepdims=True) + 1e-9
    )
    mean = (np.abs(totals.total) + unit / 2) / n
    y, v = np.log(mean), (totals.m2 + unit**2 / 2) / (n * mean) ** 2
    t = np.asarray(sd)[:, None, None] ** 2 / 2
    w = 1 / (v + t)
    centre = (w * y).sum(-1, keepdims=True) / w.sum(-1, keepdims=True)
    evidence = (np.log(w) - w * (y - centre) ** 2).sum(-1) / 2 - np.log(w.sum(-1)) / 2
    return centre + t * w * (y - centre), t * w * v, evidence


def _posterior(totals, model, sd, weights, margin=0.0):
    mu, var, evidence = _scales(totals, model.type, sd)
    w = softmax(evidence + np.log(weights)[:, None], axis=0)[..., None]
    sign = 1 if model.better == "higher" else -1
    d, s = mu[..., 1:] - mu[..., :1], np.sqrt(var[..., 1:] + var[..., :1])
    z = sign * (d - np.log1p(-sign * margin)) / s
    prob = (w * ndtr(z)).sum(0)
    risk = (w * s * (np.exp(-z * z / 2) / 2.5066282746 - z * ndtr(-z))).sum(0)
    centre = (w * d).sum(0)
    spread = 1.96 * np.sqrt((w * (s**2 + (d - centre) ** 2)).sum(0))
    lift, low, high = np.expm1(centre), np.expm1(centre - spread), np.expm1(centre + spread)
    base = (w * np.exp(mu[..., :1])).sum(0)
    best = np.hstack([(1 - prob).min(1, keepdims=True), prob])
    gain = np.maximum((sign * lift + risk).max(1, keepdims=True), 0)
    regret = np.hstack([gain, np.maximum(gain - sign * lift, 0)])
    best /= best.sum(1, keepdims=True)
    return Posterior(
        lift, low, high, lift * base, low * base, high * base, prob, risk, best, regret
    )


def estimate_conjugate(totals: Totals, model: Model, *, intervals: bool = True) -> Posterior:
    return _posterior(totals, model, [30.0], [1.0])


def estimate_shrunk(totals: Totals, model: Model, *, intervals: bool = True) -> Posterior:
    return _posterior(totals, model, model.prior.sd, model.prior.weights)


def chance_within(totals: Totals, model: Model, margin: float, *, shrunk: bool = True) -> Floats:
    scales = (model.prior.sd, model.prior.weights) if shrunk else ([30.0], [1.0])
    return _posterior(totals, model, *scales, margin).prob


def log_evidence(totals: Totals, type: MetricType, sd: Sequence[float]) -> Floats:
    return _scales(totals, type, sd)[2].T
