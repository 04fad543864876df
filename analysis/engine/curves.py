"""One-dimensional log-concave densities, and their integrals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from liftwatch.analysis.engine.likelihoods import Likelihood, Local
from liftwatch.analysis.engine.quadrature import MAX_STEPS, damped, normalised, skewed_hermite
from liftwatch.analysis.totals import Floats


@dataclass(frozen=True)
class Integral:
    """What a curve integrates to, up to a factor √(2π), and its moments."""

    log_mass: Floats
    mode: Floats
    width: Floats
    """One over the root of the curvature at the mode."""
    mean: Floats
    variance: Floats
    skew: Floats
    arm_means: list[Floats]
    """The expected mean of each of the curve's arms."""

    def map(self, change: Callable[[Floats], Floats]) -> "Integral":
        moments = (self.log_mass, self.mode, self.width, self.mean, self.variance, self.skew)
        log_mass, mode, width, mean, variance, skew = map(change, moments)
        return Integral(log_mass, mode, width, mean, variance, skew, [*map(change, self.arm_means)])


@dataclass(frozen=True)
class Curve:
    """A density of t: the product of the arms' likelihoods at t + offset and the priors' at t."""

    arms: Sequence[Likelihood]
    offsets: Sequence[Floats]
    priors: Sequence[Likelihood]

    def log(self, t: Floats) -> Floats:
        return reduce(add, (term.log(theta) for term, theta in self._terms(t)))

    def at(self, t: Floats) -> list[Local]:
        return [term.at(theta) for term, theta in self._terms(t)]

    def map(self, change: Callable[[Floats], Floats]) -> "Curve":
        """The same curve with each array indexed or reshaped."""
        return Curve(
            [arm.map(change) for arm in self.arms],
            [change(offset) for offset in self.offsets],
            [prior.map(change) for prior in self.priors],
        )

    def climb(
        self, t: Floats, *, roughly: bool = False
    ) -> tuple[Floats, list[Local], Floats, Floats]:
        """A point just short of the mode; there, the terms, the step left and the variance."""
        for _ in range(MAX_STEPS):
            terms = self.at(t)
            variance = 1 / reduce(add, (term.curvature for term in terms))
            step = reduce(add, (term.slope for term in terms)) * variance
            far = step * step > (0.04 if roughly else np.minimum(1e-3 * variance, 1e-4))
            if not far.any():
                break
            t = t + far * step * damped(np.abs(step))
        return t, terms, step, np.broadcast_to(variance, step.shape)

    def expand(self, start: Floats) -> Integral:
        """Laplace's method with its first correction, for a log density f with v = −1/f″.

        At the mode, log mass = f + log √v + 5v³f‴²/24 + v²f⁗/8 and mean = mode + v²f‴/2. The
        error grows as v², and the series diverges past v = 1; `refine` mends the wide curves.
        """
        t, terms, step, variance = self.climb(start)
        bends = [
            kind.bends(term) for kind, term in zip([*self.arms, *self.priors], terms, strict=True)
        ]
        third, fourth = (
            variance
            * reduce(
                add, (term.curvature * bend[i] for term, bend in zip(terms, bends, strict=True))
            )
            for i in (0, 1)
        )
        small = np.minimum(variance, 1)  # past this the series diverges
        square, fourth = third * third * small, fourth * small
        curvature_gain = third * step
        correction = (step * step / variance - curvature_gain) / 2 + square * (5 / 24) - fourth / 8
        shift = step - third * small / 2
        width = np.sqrt(variance)
        return Integral(
            log_mass=self.log(t) + np.log(width) + correction,
            mode=t + step,
            width=width,
            mean=t + shift,
            variance=variance * (1 + square - fourth / 2 - curvature_gain),
            skew=-third * width,
            arm_means=[
                term.mean + term.rate * (shift + bend[0] / 2 * small)
                for term, bend in zip(terms[: len(self.arms)], bends, strict=False)
            ],
        )

    def refine(self, integral: Integral, nodes: int, tolerance: float) -> None:
        """Redoes by quadrature, in place, each curve whose expansion may be off by `tolerance`.

        The error grows as the variance squared, but all but vanishes for a log-gamma density.
        """
        like_gamma = np.minimum(np.abs(integral.skew) / integral.width, 1)
        where = np.nonzero(integral.width**4 * (1.02 - like_gamma) > 100 * tolerance)
        if not len(where[0]):
            return

        def chosen(values: Floats) -> Floats:
            return np.broadcast_to(values, integral.mode.shape)[where]

        curve = self.map(chosen)
        mode, width, skew = chosen(integral.mode), chosen(integral.width), chosen(integral.skew)
        z, log_widths = skewed_hermite(nodes, skew, curve._spread(mode, width))
        t = mode + width * z
        weights, log_mass = normalised(curve.log(t) + log_widths, axis=0)
        mean = (weights * z).sum(0)
        z -= mean
        squares = weights * z * z
        variance = np.maximum(squares.sum(0), 1e-6)
        integral.log_mass[where] = log_mass + np.log(width)
        integral.mean[where] = mode + width * mean
        integral.variance[where] = variance * width**2
        integral.skew[where] = (squares * z).sum(0) / variance**1.5
        for means, (arm, theta) in zip(integral.arm_means, curve._terms(t), strict=False):
            means[where] = (weights * arm.mean(theta)).sum(0)

    def _spread(self, mode: Floats, width: Floats) -> Floats:
        """How far from normal the curve is: only terms that bend give it exponential tails."""
        kinds = [*self.arms, *self.priors]
        bending = (t.curvature for k, t in zip(kinds, self.at(mode), strict=True) if k.BENDS)
        return np.sqrt(sum(bending, np.zeros(()))) * width**2

    def _terms(self, t: Floats) -> list[tuple[Likelihood, Floats]]:
        arms = [(arm, t + offset) for arm, offset in zip(self.arms, self.offsets, strict=True)]
        return arms + [(prior, t) for prior in self.priors]
