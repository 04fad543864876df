"""Grids and rules for one-dimensional integrals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev, hermite_e, legendre
from numpy.typing import NDArray

from liftwatch.analysis.totals import Floats

Indices = NDArray[np.intp]

MAX_STEPS = 2000  # of Newton's method, which usually takes two to five
_CELLS_AT_ONCE = 40_000  # keeps a block's arrays in the processor's cache
_STENCIL = 12
_NODE_COUNTS = np.array([19, 25, 33, 43, 57, 79, 113, 161, 257, 513, 1025])
SIDES = np.array([-1.0, 1.0])[:, None, None]


def blocks(
    kinds: NDArray[np.generic], cells: Callable[[int], int]
) -> Iterator[tuple[int, Indices]]:
    """Blocks of rows of one kind. `cells(kind)` is the size of a row's largest array."""
    # Once glibc has freed one large buffer it keeps the small ones for reuse. Until then it
    # returns each to the system, and page faults take a third of the time.
    np.empty(4_000_000)
    for kind in np.flatnonzero(np.bincount(kinds.astype(np.intp))).tolist():
        rows = np.flatnonzero(kinds == kind)
        count = min(len(rows), -(-len(rows) * cells(kind) // _CELLS_AT_ONCE))
        for block in np.array_split(rows, count):
            yield kind, block


def in_blocks(
    work: Callable[[int, Indices], Floats], kinds: NDArray[np.generic], cells: Callable[[int], int]
) -> Floats:
    """Runs `work(kind, rows)` on each block, and joins the results in the order of the rows."""
    rows, parts = zip(*((r, work(kind, r)) for kind, r in blocks(kinds, cells)), strict=True)
    result = np.empty((*parts[0].shape[:-1], len(kinds)))
    result[..., np.hstack(rows)] = np.concatenate(parts, axis=-1)
    return result


def damped(size: Floats) -> Floats:
    """2/(2 + size): the share of a Newton step that is sure to climb, given that |f‴| ≤ |f″|."""
    return 2 / (2 + size)


def reach(
    drop_and_fall: Callable[[Floats], tuple[Floats, Floats]],
    distance: Floats,
    target: Floats | float,
) -> Floats:
    """How far from its mode a log-concave density has dropped by `target`, from a first guess.

    `drop_and_fall` gives the drop at a distance, and its derivative. Each step is exact for a
    power law, which suits normal tails, exponential tails and walls alike.
    """
    for _ in range(2):
        drop, fall = drop_and_fall(distance)
        drop = np.maximum(drop, 1e-3)
        power = np.maximum(distance * fall / drop, 1)
        distance = distance * np.minimum((target / drop) ** (1 / power), 8)
    return distance


def skewed_hermite(count: int, skew: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """Gauss-Hermite nodes, bent to follow exponential tails, and the logs of their widths.

    Both are in standard deviations at the mode, along a new first axis. `spread` is 1/√a for
    a log-gamma density of shape a, whose `skew` is −1/√a; it is zero for a normal density.
    """
    nodes, log_widths = (each.reshape(-1, *[1] * skew.ndim) for each in _hermite(count))
    spread = np.maximum(spread, 1e-4)
    stretch = np.minimum(spread / 3, 0.8)
    right = 0.5 + 0.44 * np.clip(skew / spread, -1, 1)
    growth = np.exp(stretch * nodes)
    up, down = right * growth, (1 - right) / growth
    return (up - down + (1 - 2 * right)) / stretch, log_widths + np.log(up + down)


@cache
def _hermite(count: int) -> tuple[Floats, Floats]:
    nodes, weights = hermite_e.hermegauss(count)
    return nodes, np.log(weights / np.sqrt(2 * np.pi)) + nodes**2 / 2


@dataclass(frozen=True)
class Stretch:
    """The map u → pivot + wide · asinh(narrow/wide · sinh u).

    Even steps in u are `narrow` apart at the pivot and grow geometrically until they are `wide`
    apart. One grid thus resolves a spike, the slab around it, and every scale in between.
    """

    pivot: Floats
    narrow: Floats
    wide: Floats

    def points(self, u: Floats) -> tuple[Floats, Floats]:
        """The points at `u`, and their derivatives."""
        growth = np.exp(u)
        shrink = 1 / growth
        inner = self.narrow / self.wide / 2 * (growth - shrink)
        root = np.sqrt(1 + inner * inner)
        distance = np.copysign(np.log(np.abs(inner) + root), u)
        return self.pivot + self.wide * distance, self.narrow / 2 * (growth + shrink) / root

    def position(self, point: Floats) -> Floats:
        distance = np.clip((point - self.pivot) / self.wide, -50, 50)
        return np.arcsinh(self.wide / self.narrow * np.sinh(distance))

    def rows(self, index: Indices) -> "Stretch":
        return Stretch(self.pivot[index], self.narrow[index], self.wide[index])


def rounded_up(counts: Floats) -> Indices:
    """Node counts from a short list, so that many rows share each."""
    return _NODE_COUNTS[np.searchsorted(_NODE_COUNTS[:-1], counts)]


def chebyshev_nodes(count: int) -> Floats:
    return chebyshev.chebpts1(count)


def interpolate(samples: Floats, at: Floats) -> Floats:
    """From values at Chebyshev nodes, shaped (nodes, ..., rows), to (..., points, rows)."""
    count, *shape, rows = samples.shape
    level = samples[count // 2]
    coefficients = _to_coefficients(count) @ (samples - level).reshape(count, -1)
    coefficients[0] += level.ravel()
    basis = np.empty((count, rows, len(at)))
    basis[0], basis[1] = 1, at.T
    twice = 2 * basis[1]
    for degree in range(2, count):
        np.multiply(twice, basis[degree - 1], out=basis[degree])
        basis[degree] -= basis[degree - 2]
    by_row = np.ascontiguousarray(coefficients.reshape(count, -1, rows).T) @ basis.swapaxes(0, 1)
    return np.ascontiguousarray(by_row.transpose(1, 2, 0)).reshape(*shape, *at.shape)


@cache
def _to_coefficients(count: int) -> Floats:
    return np.linalg.inv(chebyshev.chebvander(chebyshev_nodes(count), count - 1)).astype(np.float64)


@cache
def running_integral(count: int) -> Floats:
    """The matrix that takes a function on `count` even nodes to its integral up to each node.

    Each cell integrates the polynomial through its nearest nodes, so that thin tails keep their
    relative accuracy. The function must vanish at both ends, and be smooth over 12 nodes.
    """
    offsets = np.arange(_STENCIL) - (_STENCIL - 1) / 2
    points, weights = legendre.leggauss(_STENCIL)
    moments = weights / 2 @ np.vander(points / 2, _STENCIL)
    stencil = np.linalg.solve(np.vander(offsets).T, moments)
    share = np.concatenate([[0], np.cumsum(stencil + stencil[::-1]) / 2])
    share[-1] = 1
    behind = np.subtract.outer(np.arange(count), np.arange(count))
    matrix: Floats = share[np.clip(behind + _STENCIL // 2, 0, _STENCIL)]
    return matrix


def normalised(log_weights: Floats, axis: int | tuple[int, ...]) -> tuple[Floats, Floats]:
    """Weights that sum to one along `axis`, and the log of what they summed to."""
    top = log_weights.max(axis, keepdims=True)
    weights = np.exp(np.maximum(log_weights - top, -100))  # underflow is slow
    total = weights.sum(axis, keepdims=True)
    return weights / total, (top + np.log(total)).squeeze(axis)
