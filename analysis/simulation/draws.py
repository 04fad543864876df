"""Experiments with a known truth, drawn look by look as totals."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from liftwatch.analysis.design import Design, Kind
from liftwatch.analysis.errors import UsageError
from liftwatch.analysis.priors.prior import Prior
from liftwatch.analysis.totals import Enrolment, Floats, Totals

SECONDS_A_DAY = 86_400
MIN_CONVERTERS = 10
MAX_UNITS = 10**10
MAX_LOOKS = 100_000
MAX_RUNS_BY_ARMS = 200_000
MAX_WORK = 40_000_000
"""Runs × looks × arms × metrics: a hundred times the default plan."""
_LOOKS_A_BLOCK = 8_000
"""Over all runs: enough to keep the engine busy, few enough that little follows a decision."""


@dataclass(frozen=True)
class Baseline:
    """A metric in the control: who converts, and how much the converters' values vary."""

    rate: float
    variation: float = 0.0
    """Standard deviation over mean. The mean itself changes no relative result, so it is 1."""
    variance_left: float = 1.0
    """Under 1 where the metric varies less than its rate alone would make it, as once adjusted."""

    @classmethod
    def of_control(cls, totals: Totals, kind: Kind) -> "Baseline | None":
        """From the last look. None where the data is too thin, or unlike what can be drawn."""
        control = totals[-1, 0]
        if control.converters < MIN_CONVERTERS or control.total <= 0:
            return None
        rate = float(control.converters / control.n)
        if control.total >= control.n * kind.ceiling:
            return None
        # The prior of a mean with negative values is on another scale than its lift.
        if kind.is_signed and not np.isclose(control.absolute, control.total):
            return None
        squares = control.m2 + control.total**2 / control.n
        spread = float(squares * control.converters / control.total**2 - 1)
        if spread < -1e-9 or kind.ceiling < math.inf:
            left = control.m2 * control.n / control.total**2 * rate / (1 - rate)
            return cls(rate, 0.0, min(round(float(left), 9), 1))
        return cls(rate, math.sqrt(spread) if spread > 1e-9 else 0.0)

    def values(self) -> tuple[Floats, Floats]:
        """A log-normal on a grid, as values and their chances.

        Counting draws per grid value costs the same for ten orders as for a billion. The grid
        keeps the mean exactly, and the variation within 0.1%.
        """
        if not self.variation:
            return np.ones(1), np.ones(1)
        sigma = np.sqrt(np.log1p(self.variation**2))
        z = np.arange(-4.5, 4.6 + 2 * sigma, 0.75)
        values, chances = np.exp(sigma * z), np.exp(-(z**2) / 2)
        chances /= chances.sum()
        return values / (values @ chances), chances


@dataclass(frozen=True)
class Setting:
    """What is simulated. `baselines` covers the primary metric and every guardrail."""

    design: Design
    baselines: Mapping[str, Baseline]
    looks: int = 100
    look_every: int = 1000
    units_a_day: float | None = None
    """Without it there is no calendar, and so no `min_duration`."""
    runs: int = 2000
    notes: Sequence[str] = ()
    """Where it departs from the real experiment."""

    def __post_init__(self) -> None:
        arms, units = len(self.design.arms), self.looks * self.look_every
        work = self.runs * self.looks * arms * len(self.baselines)
        for size, limit, what, remedy in (
            (units, MAX_UNITS, "units an experiment", "Shorten the horizon"),
            (self.looks, MAX_LOOKS, "looks an experiment", "Look less often"),
            (self.runs * arms, MAX_RUNS_BY_ARMS, "runs × arms", "Use fewer runs"),
            (work, MAX_WORK, "runs × looks × arms × metrics", "Look less often or use fewer runs"),
        ):
            if size > limit:
                raise UsageError(f"{size:,} {what} is over the limit of {limit:,}. {remedy}.")


@dataclass(frozen=True)
class Block:
    """The next few looks of every run. Rows are ordered by run, then look."""

    enrolment: Enrolment
    totals: Mapping[str, Totals]
    looks: range


def means_with_lift(setting: Setting, lift: float) -> Floats:
    """True means shaped (runs, arms): the first treatment has `lift`, the others none."""
    design = setting.design
    means = np.full((setting.runs, len(design.arms)), setting.baselines[design.primary].rate)
    means[:, 1] *= 1 + lift
    if means[0, 1] > design.models[design.primary].kind.ceiling:
        raise UsageError(
            f"A lift of {lift:+.1%} takes a conversion rate of {means[0, 0]:.1%} past 100%. "
            "Choose a smaller lift."
        )
    return means


def means_from_prior(setting: Setting, prior: Prior, random: Generator) -> Floats:
    """True means shaped (runs, arms): one scale a run, and control at its baseline."""
    design = setting.design
    sd = random.choice(prior.sd, size=(setting.runs, 1), p=prior.weights)
    effects = random.normal(size=(setting.runs, len(design.arms))) * sd / np.sqrt(2)
    effects -= effects[:, :1]
    rate = setting.baselines[design.primary].rate
    return design.models[design.primary].kind.with_effects(rate, effects)


def draw_looks(
    setting: Setting, means: Floats, random: Generator, spacing: NDArray[np.int64] | None = None
) -> Iterator[Block]:
    """`means` are the primary metric's. Guardrails are independent of it, and equal in all arms.

    `spacing` gives the units that each look adds, in place of the setting's even steps.
    """
    if spacing is None:
        spacing = np.full(setting.looks, setting.look_every)
    design, arms = setting.design, means.shape[1]
    step = max(1, _LOOKS_A_BLOCK // setting.runs)
    units = np.zeros((setting.runs, 1, arms))
    sums = dict.fromkeys(setting.baselines, np.zeros((3, *units.shape)))
    for first in range(0, len(spacing), step):
        added = spacing[first : first + step]
        looks = range(first + 1, first + 1 + len(added))
        joining = random.multinomial(added, design.shares, (setting.runs, len(looks)))
        units = units[:, -1:] + joining.cumsum(axis=1)
        for metric, baseline in setting.baselines.items():
            mean = means[:, None] if metric == design.primary else np.array(baseline.rate)
            gained = _draw_sums(joining, mean, baseline, random)
            sums[metric] = sums[metric][:, :, -1:] + gained.cumsum(axis=2)
        n = units.reshape(-1, arms)
        pace = setting.units_a_day
        elapsed = None if pace is None else n.sum(axis=1) * SECONDS_A_DAY / pace
        totals = {
            metric: _totals(n, each.reshape(3, -1, arms), setting.baselines[metric].variance_left)
            for metric, each in sums.items()
        }
        yield Block(Enrolment(n, np.zeros(len(n)), elapsed), totals, looks)


def _draw_sums(
    units: NDArray[np.int64], mean: Floats, baseline: Baseline, random: Generator
) -> Floats:
    """Converters, sum and sum of squares. An effect moves the rate, or past 100% the values."""
    converters = random.binomial(units, np.minimum(mean, 1))
    values, chances = baseline.values()
    counts, scale = random.multinomial(converters, chances), np.maximum(mean, 1)
    sums = np.stack([converters, counts @ values * scale, counts @ values**2 * scale**2])
    if baseline.variance_left < 1:
        expected = units * mean
        sums[1] = expected + (sums[1] - expected) * math.sqrt(baseline.variance_left)
    return sums


def _totals(n: Floats, sums: Floats, variance_left: float) -> Totals:
    converters, total, squares = sums
    m2 = variance_left * np.maximum(squares - total**2 / np.maximum(n, 1), 0)
    return Totals(n=n, converters=converters, total=total, m2=m2, absolute=total)
