"""The best of several independent arms."""

import numpy as np

from liftwatch.analysis.engine.curves import Curve, Integral
from liftwatch.analysis.engine.quadrature import (
    SIDES,
    Indices,
    Stretch,
    in_blocks,
    reach,
    rounded_up,
    running_integral,
)
from liftwatch.analysis.totals import Floats

_GENTLY = 2.5  # the grid widens this much more slowly, as contenders lie far from the leader
_DEPTH = 12.5  # five standard deviations of a normal


def best_of(curve: Curve, arms: Integral, sign: float) -> Floats:
    """Each arm's chance of being best, then its expected distance from the best.

    Arrays are shaped (arms, rows). `sign` is −1 where the lowest mean is best.

    With densities f and distributions F, arm i is best with chance ∫ fᵢ Πⱼ≠ᵢ Fⱼ, and the best mean
    exceeds the leader's by ∫ (F_leader − Π Fⱼ) dm. Tails beyond five standard deviations are cut.

    The leader is the arm whose lower end is highest, and the grid starts there. An arm much
    narrower than the leader can only lie at that end, where it cannot win, so a grid that
    resolves the leader and widens away from it resolves every contender.
    """
    lows, highs = _ends(curve, arms, sign)
    leader = lows.argmax(0), np.arange(lows.shape[1])
    low, high = lows[leader], highs.max(0)
    narrow, wide = np.minimum(arms.width[leader], 0.8), (high - low) / 9
    stretch = Stretch(sign * arms.mode[leader], _GENTLY * narrow, _GENTLY * wide)
    first, last = stretch.position(low), stretch.position(high)
    whole = lows > low - 0.1 * arms.width

    def work(count: int, rows: Indices) -> Floats:
        spacing = (last[rows] - first[rows]) / (count - 1)
        t, derivative = stretch.rows(rows).points(first[rows] + spacing * np.arange(count)[:, None])
        t, widths = sign * t[:, None], (derivative * spacing)[:, None]
        part = curve.map(lambda values: values[..., rows])
        mass = np.exp(np.clip(part.log(t) - arms.log_mass[:, rows], -100, 100))
        mass *= widths / np.sqrt(2 * np.pi)
        mass /= np.where(whole[:, rows], mass.sum(0), 1)  # makes their lower tails exact
        above = (running_integral(count).T @ mass.reshape(count, -1)).reshape(mass.shape)
        below = np.clip(1 - above, 1e-6, 1)
        all_below = below.prod(1, keepdims=True)
        wins = (mass * all_below / below).sum(0)
        leading = leader[0][rows], np.arange(len(rows))
        rate = part.arms[0].map(lambda values: values[:1]).at(t + part.offsets[0]).rate
        overtaken = below[:, *leading] - all_below[:, 0]
        means = sign * arms.arm_means[0][:, rows]
        behind = means[leading] - means + (overtaken * (rate * widths)[:, 0]).sum(0)
        return np.stack([wins / wins.sum(0), behind])

    step = 0.62 / _GENTLY / np.log(len(lows)) ** 0.5  # the highest of many is narrower than each
    return in_blocks(work, rounded_up((last - first) / step), lambda count: count * len(lows))


def _ends(curve: Curve, arms: Integral, sign: float) -> Floats:
    """Where each arm's density has all but vanished, below and above."""
    distance = np.repeat([arms.width * np.sqrt(2 * _DEPTH)], 2, axis=0)
    rows = np.flatnonzero(np.abs(arms.skew).max(0) + arms.width.max(0) / 4 > 0.1)
    curve, mode = curve.map(lambda values: values[..., rows]), arms.mode[:, rows]
    height = curve.log(mode)

    def drop_and_fall(distance: Floats) -> tuple[Floats, Floats]:
        t = mode + sign * SIDES * distance
        return height - curve.log(t), -sign * SIDES * sum(term.slope for term in curve.at(t))

    if len(rows):
        distance[..., rows] = reach(drop_and_fall, distance[..., rows], _DEPTH)
    ends: Floats = sign * arms.mode + SIDES * distance
    return ends
