"""How well segments and the `fading` doubt tell real differences from noise, on simulated truth.

python benchmarks/segments.py [RUNS]
"""

import sys

import numpy as np
from numpy.random import Generator

from liftwatch.analysis.breakdown import SUMS, Parts
from liftwatch.analysis.decision.doubts.fading import faded
from liftwatch.analysis.decision.movement import HARMED
from liftwatch.analysis.decision.verdicts import Verdict, judge
from liftwatch.analysis.design import Design, Model
from liftwatch.analysis.estimates.naive import estimate_naive
from liftwatch.analysis.estimates.segments import estimate_segments
from liftwatch.analysis.metrics.conversion import Conversion
from liftwatch.analysis.totals import Enrolment, Totals

MODEL, RATE, UNITS, SEGMENTS, LOOKS = Model(), 0.05, 100_000, 20, 20
DESIGN = Design(("A", "B"), (0.5, 0.5), {"m": MODEL}, "m", {})


def draw(random: Generator, units: int, lifts: np.ndarray, steps: int) -> np.ndarray:
    """The units and the converters that each step adds, shaped (2, steps, parts, arms)."""
    n = random.multinomial(units // steps, [1 / (2 * len(lifts))] * 2 * len(lifts), steps)
    n = n.reshape(steps, len(lifts), 2)
    return np.stack([n, random.binomial(n, RATE * (1 + np.outer(lifts, [0, 1])))])


def has_alarm(random: Generator, lifts: np.ndarray, among: slice) -> bool:
    """Whether one of those segments is called harmed at any look."""
    n, x = draw(random, UNITS, lifts, LOOKS).cumsum(1)[:, ::-1]
    looks = (estimate_segments(Totals.from_counts(*look), MODEL) for look in zip(n, x, strict=True))
    return any(look.harmed[among].max() >= HARMED for look in looks)


def squared_errors(random: Generator, lifts: np.ndarray) -> list[float]:
    totals = Totals.from_counts(*draw(random, UNITS, lifts, 1)[:, 0])
    found = (estimate_segments(totals, MODEL).lift, estimate_naive(totals, MODEL).lift)
    return [float(np.mean((each[:, 0] - lifts) ** 2)) for each in found]


def held_as_fading(random: Generator, lifts: np.ndarray) -> list[bool]:
    """On each day on which the rule says `ship`. `lifts` are by day of enrolment."""
    n, x = draw(random, UNITS, lifts, 1)[:, 0]
    sums = np.zeros((len(lifts), 1, 2, len(SUMS)))
    sums[:, 0, :, 0], sums[:, 0, :, 1:5] = n, x[..., None]
    days = np.arange(1, len(lifts) + 1)
    enrolment = Enrolment(n.cumsum(0), 0 * days, 86_400.0 * days)
    verdicts = judge(DESIGN, enrolment, {"m": Totals.from_counts(n.cumsum(0), x.cumsum(0))})
    metric = Conversion(type="conversion")
    return [
        bool(faded(Parts(metric, list(map(str, range(day))), sums[:day]), MODEL, 0))
        for day in days[verdicts.verdict == Verdict.SHIP]
    ]


def main(runs: int) -> None:
    random, none = np.random.default_rng(1), np.zeros(SEGMENTS)
    broken = np.where(np.arange(SEGMENTS) == 0, -0.5, 0)
    false = np.mean([has_alarm(random, none, np.s_[:]) for _ in range(runs)])
    found = np.mean([has_alarm(random, broken, np.s_[:1]) for _ in range(runs)])
    print(f"A/A tests with an alarm: {false:.1%}. A halved segment is found: {found:.1%}.")
    for name, lifts in {
        "no effect": lambda: none,
        "+10% in all": lambda: none + 0.1,
        "one halved": lambda: broken,
        "all differ, sd 5%": lambda: random.normal(0.05, 0.05, SEGMENTS),
        "all differ, sd 10%": lambda: random.normal(0.05, 0.1, SEGMENTS),
        "all differ, sd 20%": lambda: random.normal(0.05, 0.2, SEGMENTS).clip(-0.9),
    }.items():
        ours, naive = np.mean([squared_errors(random, lifts()) for _ in range(runs)], axis=0)
        print(f"Squared error, {name}: {ours / naive:.2f} of the naive one.")
    for name, by_day in {
        "+10% throughout": np.full(28, 0.1),
        "+30% throughout": np.full(28, 0.3),
        "+80% for a week": np.where(np.arange(28) < 7, 0.8, 0),
    }.items():
        winners = list(filter(None, (held_as_fading(random, by_day) for _ in range(runs))))
        first, last, ever = np.mean([(each[0], each[-1], any(each)) for each in winners], axis=0)
        print(f"Fading, {name}: holds {first:.1%} at first, {last:.1%} at last, {ever:.1%} ever.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
