"""A posterior's summaries, on the scale of the likelihood's means."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from liftwatch.analysis.engine.best import best_of
from liftwatch.analysis.engine.centre import Components, baseline_of_pairs, components
from liftwatch.analysis.engine.curves import Curve, Integral
from liftwatch.analysis.engine.intervals import interval_ends, share_above
from liftwatch.analysis.engine.likelihoods import LOGISTIC, Binomial, Likelihood
from liftwatch.analysis.engine.pairs import Pairs, Table, tables
from liftwatch.analysis.engine.plane import BetaPlane, Plane
from liftwatch.analysis.engine.quadrature import Indices, in_blocks, normalised
from liftwatch.analysis.priors.prior import Prior
from liftwatch.analysis.totals import Floats

_FLAT_SD = 1e40  # leaves the arms independent
# From about this many converters in each arm, tails are nearly normal; then lifts nearly linear.
_NEARLY_NORMAL, _NEARLY_LINEAR = 59.7, 299.7
_NEGLIGIBLE = 3e-6


@dataclass(frozen=True)
class Question:
    prior: Prior | None
    """None where the arms are independent, and their priors are part of their likelihoods."""
    sign: float
    """1 if higher is better, −1 if lower is."""
    intervals: bool = False
    margin: float | None = None
    """If given, `prob` is the chance of being no worse than the control by this fraction."""


class Summary(NamedTuple):
    """Each shaped (arms, looks). The control's row compares it with itself."""

    mean: Floats
    deviation: Floats
    """Of the control's θ, in every row."""
    diff: Floats
    prob: Floats
    loss: Floats
    low: Floats
    high: Floats
    diff_low: Floats
    diff_high: Floats
    prob_best: Floats
    regret: Floats


def summarise(arms: Likelihood, origin: Floats, question: Question) -> Floats:
    """The fields of `Summary`, stacked, for `arms` shaped (arms, 1, looks).

    Lifts are relative to the control's mean plus `origin`.
    """
    count = len(arms.x)
    scales = len(question.prior.sd) if question.prior else 1

    def work(skewed: int, looks: Indices) -> Floats:
        solve = _two_arms if count == 2 else _many_arms
        return np.stack(solve(arms.rows(looks), origin[looks], question, bool(skewed)))

    cells = count * scales * (3 if count > 2 and question.prior else 1)
    return in_blocks(work, _least_precision(arms, origin) < _NEARLY_NORMAL, lambda _: 2 * cells)


def evidence(arms: Likelihood, sd: Floats) -> Floats:
    """The log marginal likelihood under each scale, shaped (scales, looks)."""

    def work(skewed: int, looks: Indices) -> Floats:
        return _components(arms.rows(looks), sd[:, None], bool(skewed)).log_evidence

    kinds = _least_precision(arms, np.ones(1)) < _NEARLY_NORMAL
    return in_blocks(work, kinds, lambda _: 5 * len(arms.x) * len(sd))


def _least_precision(arms: Likelihood, origin: Floats) -> Floats:
    """One over the largest relative variance of an arm: for rare conversion, its converters."""
    precision: Floats = arms.at(arms.peak).curvature[:, 0].min(0)
    if not arms.BENDS:
        precision *= ((arms.peak[:, 0] + origin) ** 2).min(0, initial=1)
    return precision


def _components(arms: Likelihood, sd: Floats, skewed: bool) -> Components:
    return components(arms, sd, nodes=9 if skewed else 5)


def _scales(prior: Prior | None) -> tuple[Floats, Floats]:
    sd, weights = (prior.sd, prior.weights) if prior else ((_FLAT_SD,), (1.0,))
    return np.array(sd, np.float64)[:, None], np.log(np.maximum(weights, 1e-300))[:, None]


def _two_arms(arms: Likelihood, origin: Floats, question: Question, skewed: bool) -> Summary:
    pairs = Pairs(arms, *_scales(question.prior), [LOGISTIC] if question.prior else [])
    means = None if question.prior else (arms.x / arms.n)[:, 0]
    summary = _against_control(pairs, origin, question, skewed, means)
    loss = summary.loss[1]
    regret = np.stack([loss + question.sign * summary.diff[1], loss])
    return summary._replace(
        prob_best=np.stack([1 - summary.prob[1], summary.prob[1]]), regret=regret
    )


def _many_arms(arms: Likelihood, origin: Floats, question: Question, skewed: bool) -> Summary:
    sd, log_weights = _scales(question.prior)
    treatments = len(arms.x) - 1
    pairs = Pairs(arms.map(_beside_control), sd, log_weights, [])
    if question.prior is None:
        curve = Curve([arms.map(lambda values: values[:, None])], [np.zeros(())], [])
        integral = curve.expand(curve.arms[0].peak)
        curve.refine(integral, 17, 3e-5)
        integral = replace(integral, arm_means=[(arms.x / arms.n)[:, None]])
        weights = np.ones(integral.mode.shape[1:])
    else:
        parts = _components(arms, sd, skewed)
        of_scales, _ = normalised(log_weights + parts.log_evidence, axis=0)
        curve, integral, weights = parts.curve, parts.arms, parts.weights * of_scales
        baseline = [
            prior.map(lambda values: np.hstack([*values])) for prior in baseline_of_pairs(parts)
        ]
        pairs = Pairs(pairs.arms, sd, np.tile(np.log(of_scales), treatments), baseline, True)
    means = (weights * integral.arm_means[0]).sum((1, 2))
    summary = _against_control(pairs, origin, question, skewed, means)
    prob_best, regret = _best(curve, integral, weights, question.sign)
    gains = question.sign * summary.diff  # as with `loss`, the least regret gives the others
    return summary._replace(prob_best=prob_best, regret=regret.min(0) + (gains.max(0) - gains))


def _beside_control(values: Floats) -> Floats:
    """From (arms, 1, looks) to (2, 1, treatments × looks)."""
    return np.stack([np.tile(values[0], len(values) - 1), values[1:].reshape(1, -1)])


def _best(curve: Curve, arms: Integral, weights: Floats, sign: float) -> Floats:
    """`best_of`, averaged over the components that matter."""
    kept = weights > _NEGLIGIBLE

    def flat(values: Floats) -> Floats:
        leading = len(values) if values.ndim == 4 else 1
        return np.broadcast_to(values, (leading, *weights.shape))[:, kept]

    each = np.zeros((2, *arms.mode.shape))
    each[:, :, kept] = best_of(curve.map(flat), arms.map(flat), sign)
    averaged: Floats = (each * weights).sum((2, 3)) / (weights * kept).sum((0, 1))
    return averaged


def _against_control(
    pairs: Pairs, origin: Floats, question: Question, skewed: bool, means: Floats | None
) -> Summary:
    """All but `prob_best` and `regret`. `means` are the arms' expected means, where known."""
    columns = _pair_columns(pairs, np.resize(origin, pairs.arms.x.shape[-1]), question, skewed)
    columns = columns.reshape(len(columns), -1, len(origin))
    control, deviation, prob, down, up, *ends = np.hstack([columns[:, :1], columns])
    diff = (down + up) * [[0], [1]] if means is None else means - means[0]
    # The smaller side keeps its relative accuracy; the other follows from the difference.
    loss = np.maximum(np.minimum(-down, up), 0) + np.maximum(-question.sign * diff, 0)
    mean = control + diff if means is None else means
    return Summary._make([mean, deviation, diff, np.clip(prob, 0, 1), loss, *ends, prob, loss])


def _pair_columns(pairs: Pairs, origin: Floats, question: Question, skewed: bool) -> Floats:
    """The control's mean and deviation, `prob`, the two halves of `diff`, and the interval ends."""
    sign, margin = question.sign, question.margin
    with_plane = question.intervals or margin is not None
    step = 0.45 if pairs.among_others else 0.33 if skewed else 0.4
    columns = np.full((9, len(origin)), np.nan)
    planes, order = [], []
    for rows, table in tables(pairs, step, skewed=skewed, beta=with_plane or not pairs.arms.BENDS):
        columns[0, rows] = (table.mass * table.control).sum(0)
        columns[1, rows] = 0 if pairs.arms.BENDS else _control_deviation(table)
        columns[2, rows] = table.split_at_zero(1.0)[int(sign > 0)]
        columns[3:5, rows] = table.split_at_zero(table.diff)
        if with_plane:
            planes.append(Plane.of(table, pairs.arms, origin[rows]))
            order.append(rows)
    if question.intervals:
        rows = np.hstack(order)
        bent = _least_precision(pairs.arms, origin)[rows] < _NEARLY_LINEAR
        columns[5:, rows] = interval_ends(Plane.joined(planes), bent)
        if question.prior is None and len(rows := _few_of_both_outcomes(pairs.arms)):
            exact = BetaPlane(pairs.arms, origin).rows(rows)
            columns[5:, rows] = interval_ends(exact, np.ones(len(rows), bool))
    if margin is not None:
        above = share_above(Plane.joined(planes), -sign * margin)
        columns[2, np.hstack(order)] = above if sign > 0 else 1 - above
    return columns


def _few_of_both_outcomes(arms: Likelihood) -> Indices:
    """The rows where an arm has few converters, and an arm has few units that did not convert."""
    few = np.maximum(arms.x.min(0), (arms.n - arms.x).min(0))[0] < 4.7
    return np.flatnonzero(few & isinstance(arms, Binomial))


def _control_deviation(table: Table) -> Floats:
    _, variance, _ = table.beta
    apart = table.control - (table.mass * table.control).sum(0)
    deviation: Floats = np.sqrt((table.mass * (apart * apart + variance)).sum(0))
    return deviation
