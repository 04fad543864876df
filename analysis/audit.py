"""Checks one look's stored shrunk estimate against NUTS."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftwatch.analysis.design import Model
from liftwatch.analysis.estimates.naive import Z_95, direction
from liftwatch.analysis.totals import Floats, Totals

MAX_R_HAT = 1.05
_BATCHES = 40
_STANDARD_ERRORS = 5.5  # a right value is this far off once in 400,000 comparisons
_UNSEEN = 20  # a tail that should get this many draws may get few, and so seem exact


@dataclass(frozen=True)
class Check:
    """One stored value. NaN stands for NULL."""

    column: str
    arm: int
    """From 0, the control."""
    stored: float
    sampled: float
    error: float
    """How far apart the two may be: Monte Carlo error plus the engine's stated accuracy."""
    agrees: bool


@dataclass(frozen=True)
class Audit:
    checks: tuple[Check, ...]
    r_hat: float
    """The worst over parameters and scales, as is `effective_draws`."""
    effective_draws: float
    divergences: int

    @property
    def converged(self) -> bool:
        return self.r_hat < MAX_R_HAT

    @property
    def agrees(self) -> bool:
        return self.converged and all(check.agrees for check in self.checks)


def audit_look(
    totals: Totals, model: Model, stored: Mapping[str, Floats], *, seed: int, draws: int = 10_000
) -> Audit:
    """Compares the `shrunk_*`, `prob_best` and `regret` columns that `stored` holds with NUTS.

    `draws` are taken under each scale of the prior.
    """
    from liftwatch.analysis.numpyro_model import run_chains  # JAX is slow to import

    size = -(-draws // _BATCHES)
    chains = run_chains(totals, model, seed=seed, draws=size * _BATCHES)
    values = {name: np.ravel(np.asarray(each, np.float64)) for name, each in stored.items()}
    batches = np.array([chains.weights(slice(i * size, (i + 1) * size)) for i in range(_BATCHES)])
    sampled = _sampled(totals, model, _Draws(chains.means, chains.weights(), batches), values)
    arms = totals.n.shape[-1]
    checks = (
        _check(name, arm, value, *found)
        for name, columns in sampled.items()
        if name in values
        for arm, value, found in zip(
            range(arms - len(values[name]), arms), values[name], columns.T, strict=True
        )
    )
    return Audit(tuple(checks), chains.r_hat, chains.effective_draws, chains.divergences)


@dataclass(frozen=True)
class _Draws:
    means: Floats
    """Shaped (scales, draws, arms)."""
    weights: Floats
    batch_weights: Floats

    def expect(self, values: NDArray[Any]) -> Floats:
        """The posterior mean from all draws, then from each batch of them."""
        means = values.reshape(len(values), _BATCHES, -1, values.shape[-1]).mean(2)
        batches = np.einsum("bs,sba->ba", self.batch_weights, means)
        return np.vstack([self.weights @ means.mean(1), batches])

    def deviation(self, values: Floats) -> Floats:
        deviation: Floats = np.sqrt(self.expect((values - self.expect(values)[0]) ** 2)[0])
        return deviation


def _sampled(
    totals: Totals, model: Model, draws: _Draws, stored: Mapping[str, Floats]
) -> dict[str, Floats]:
    """Each column's sampled values, then their allowed errors."""
    has_lift = _has_lift(totals, model, draws, stored.get("shrunk_lift"))
    base = None if has_lift else totals.absolute.sum() / max(totals.n.sum(), 1) or 1.0
    sampled = _averages(draws, direction(model), base) | _interval_ends(draws, stored)
    is_unbounded = model.kind.ceiling == np.inf and not model.kind.is_signed
    if is_unbounded and not totals.n.any():  # the prior alone has no finite mean
        for name in ("shrunk_lift", "shrunk_diff", "shrunk_risk", "regret"):
            del sampled[name]
    if not has_lift:
        for name in ("shrunk_lift", "shrunk_low", "shrunk_high"):
            sampled[name] = sampled[name] * np.nan
    return sampled


def _noise(estimates: Floats) -> Floats:
    noise: Floats = _STANDARD_ERRORS * estimates[1:].std(0, ddof=1) / np.sqrt(_BATCHES)
    return noise


def _has_lift(totals: Totals, model: Model, draws: _Draws, stored: Floats | None) -> bool:
    """Whether the control's mean is clear of zero. If NUTS cannot tell, the store does."""
    control = draws.means[..., :1]
    if not model.kind.is_signed and (control > 0).all():
        return True
    clearance = abs(draws.expect(control)[0, 0]) / draws.deviation(control)[0]
    if stored is not None and abs(clearance - Z_95) < 0.2:
        return not np.isnan(stored[0])
    return bool(clearance > Z_95)


def _averages(draws: _Draws, sign: float, base: float | None) -> dict[str, Floats]:
    """The columns that are expectations. `base` replaces the control's mean as their divisor."""
    means = draws.means
    diff = means[..., 1:] - means[..., :1]
    behind = (sign * means).max(2, keepdims=True) - sign * means
    control = np.abs(draws.expect(means[..., :1]))
    divisor = control if base is None else np.full_like(control, base)
    unseen, size = _UNSEEN / means.shape[1], draws.deviation(diff).max()

    def chance(events: NDArray[np.bool_]) -> Floats:
        estimates = draws.expect(events)
        return np.stack([estimates[0], _noise(estimates) + unseen + 1e-3])

    def amount(values: Floats, unit: Floats) -> Floats:
        estimates = draws.expect(values) / unit
        stated = 0.01 * np.abs(estimates[0]) + 1e-5 * divisor[0] / unit[0]
        return np.stack([estimates[0], _noise(estimates) + unseen * size / unit[0] + stated])

    return {
        "shrunk_lift": amount(diff, divisor),
        "shrunk_diff": amount(diff, np.ones(1)),
        "shrunk_prob": chance(sign * diff > 0),
        "shrunk_risk": amount(np.maximum(-sign * diff, 0), divisor),
        "prob_best": chance(behind == 0),
        "regret": amount(behind, divisor),
    }


def _interval_ends(draws: _Draws, stored: Mapping[str, Floats]) -> dict[str, Floats]:
    """A quantile's error is that of its level, so it is wide where draws are sparse."""
    diff = draws.means[..., 1:] - draws.means[..., :1]
    weights = np.repeat(draws.weights, diff.shape[1]) / diff.shape[1]
    ends = {}
    for prefix, values in (
        ("shrunk_", diff / np.abs(draws.means[..., :1])),
        ("shrunk_diff_", diff),
    ):
        flat = values.reshape(len(weights), -1)
        order = np.argsort(flat, axis=0)
        rising, levels = np.take_along_axis(flat, order, 0).T, weights[order].cumsum(0).T

        def quantiles(level: Floats, rising: Floats = rising, levels: Floats = levels) -> Floats:
            return np.array(list(map(np.interp, np.resize(level, len(rising)), levels, rising)))

        low, high = quantiles(np.array(0.025)), quantiles(np.array(0.975))
        for name, level, end in ((prefix + "low", 0.025, low), (prefix + "high", 0.975, high)):
            side = np.where(stored.get(name, end) < end, -1, 1)
            farthest = quantiles(level + side * _noise(draws.expect(values < end)))
            ends[name] = np.stack([end, np.abs(farthest - end) + 0.01 * (high - low)])
    return ends


def _check(column: str, arm: int, stored: float, sampled: float, error: float) -> Check:
    agrees = abs(stored - sampled) <= error or (np.isnan(stored) and np.isnan(sampled))
    return Check(column, arm, float(stored), float(sampled), float(error), bool(agrees))
